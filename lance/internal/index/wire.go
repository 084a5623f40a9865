package index

import (
	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/lance/internal/fulltext"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// Plans and segments encode themselves for other processes. Left to gob, a protobuf message would
// lose its unknown fields, and the difference between a zero and no value.

func init() { cluster.Register(fulltext.Spec{}, scalar.ZoneSpec{}, vector.Spec{}) }

type sentSegment struct {
	Metadata []byte
	Covered  *roaring.Bitmap
	Rows     int64
}

// GobEncode implements gob.GobEncoder.
func (c Segment) GobEncode() ([]byte, error) {
	metadata, err := proto.Marshal(c.IndexMetadata)
	if err != nil {
		return nil, err
	}
	return cluster.Encode(sentSegment{metadata, c.Covered, c.rows})
}

// GobDecode implements gob.GobDecoder.
func (c *Segment) GobDecode(data []byte) error {
	var sent sentSegment
	if err := cluster.Decode(data, &sent); err != nil {
		return err
	}
	*c = Segment{&pb.IndexMetadata{}, sent.Covered, sent.Rows}
	return proto.Unmarshal(sent.Metadata, c.IndexMetadata)
}

type sentPlan struct {
	Template  Segment
	Old       []Segment
	Fragments *roaring.Bitmap
	Settings  any
}

// GobEncode implements gob.GobEncoder.
func (p Plan) GobEncode() ([]byte, error) {
	return cluster.Encode(sentPlan{Segment{IndexMetadata: p.Template}, p.Old, p.Fragments, p.settings})
}

// GobDecode implements gob.GobDecoder.
func (p *Plan) GobDecode(data []byte) error {
	var sent sentPlan
	err := cluster.Decode(data, &sent)
	*p = Plan{sent.Template.IndexMetadata, sent.Old, sent.Fragments, sent.Settings}
	return err
}
