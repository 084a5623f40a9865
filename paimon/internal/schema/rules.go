package schema

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/lazy"
	"github.com/lakegraft/graft/internal/table"
)

// withRules returns the field with its limits and its default, for a merge to follow.
func (f Field) withRules() arrow.Field {
	d := f.Type.rules()
	if f.Default != nil && (f.Type.isText() || !strings.EqualFold(*f.Default, "NULL")) {
		d.Default = &table.Default{Written: *f.Default, Text: f.Type.defaultText(*f.Default)}
	}
	return table.WithRules(f.Arrow(), d)
}

func (t *Type) isText() bool { return t.Arrow != nil && t.Arrow.ID() == arrow.STRING }

func (t *Type) rules() (d table.Rules) {
	if t.Arrow == nil {
		return d
	}
	for _, child := range t.Children {
		d.Children = append(d.Children, child.Type.rules())
	}
	if !slices.ContainsFunc(d.Children, table.Rules.Limits) {
		d.Children = nil
	} else if t.Arrow.ID() == arrow.MAP { // whose one child in Arrow is a struct of key and value
		d.Children = []table.Rules{{Children: d.Children}}
	}
	if t.Length < math.MaxInt32 {
		d.Length = t.Length
	}
	d.Variant = t.Name == "VARIANT"
	d.Padded = t.Name == "CHAR"
	// Arrow's units have 0, 3, 6 or 9 digits. TIME(0) is left alone: pypaimon declares
	// that for every time, and stores milliseconds in it.
	if spare := (3 - t.Precision%3) % 3; spare > 0 && (t.Name != "TIME" || t.Precision < 3) {
		d.Step = int64(math.Pow10(spare))
	}
	if d.Length > 0 || d.Step > 0 {
		d.Type = t.Text
	}
	return d
}

// Paimon's Java library strips a default's quotes and casts the rest, while Spark
// evaluates it as SQL. These are the spellings on which both agree with graft.
var (
	plainNumber    = lazy.Regexp(`^-?\d+(\.\d+)?$`)
	plainBoolean   = lazy.Regexp(`^(?i:true|false)$`)
	plainDate      = lazy.Regexp(`^\d{4}-\d\d-\d\d$`)
	plainTime      = lazy.Regexp(`^\d\d:\d\d:\d\d(\.\d+)?$`)
	plainTimestamp = lazy.Regexp(`^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?$`)
	quotedText     = lazy.Regexp(`^[^'\\]*$`)
	bareText       = lazy.Regexp(`^[\pL\d_ .-]*$`)
	keyword        = lazy.Regexp(`^(?i:null|user|session_user|current_\w+)$`)
)

// defaultText returns the value that a default stands for, or nil if that is not sure.
func (t *Type) defaultText(written string) *string {
	text := written
	quoted := len(text) >= 2 && text[0] == '\'' && text[len(text)-1] == '\''
	if quoted {
		text = text[1 : len(text)-1]
	}
	var spelling *regexp.Regexp
	switch a := t.Arrow.(type) {
	case *arrow.StringType:
		if quoted {
			spelling = quotedText()
		} else if !keyword().MatchString(text) {
			spelling = bareText()
		}
	case *arrow.BooleanType:
		spelling = plainBoolean()
	case *arrow.Date32Type:
		spelling = plainDate()
	case *arrow.Time32Type:
		spelling = plainTime()
	case *arrow.TimestampType:
		if a.TimeZone == "" { // else the value depends on the writer's time zone
			spelling = plainTimestamp()
		}
	case nil:
	default:
		if arrow.IsInteger(a.ID()) || arrow.IsFloating(a.ID()) || arrow.IsDecimal(a.ID()) {
			spelling = plainNumber()
		}
	}
	if spelling == nil || !spelling.MatchString(text) {
		return nil
	}
	// Java would cut what is too long or too fine.
	_, fraction, _ := strings.Cut(text, ".")
	isTime := spelling == plainTime() || spelling == plainTimestamp()
	if t.Length > 0 && utf8.RuneCountInString(text) > t.Length || isTime && len(strings.TrimRight(fraction, "0")) > t.Precision {
		return nil
	}
	return &text
}
