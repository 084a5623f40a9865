package plan

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// isBlob says whether the value is a blob itself, which is always assigned as a whole.
func (v *Value) isBlob() bool { return v.blobs != nil && blob.Version(v.field) > 0 }

// holdsBlobs says whether the value is a blob or has one in it.
func (v *Value) holdsBlobs() bool { return v.blobs != nil && blob.In(v.field) }

// parts is the type that the value's children make.
func (v *Value) parts() arrow.DataType {
	if v.isBlob() {
		return blob.Parts(v.field)
	}
	return v.field.Type
}

// each visits a value and all its children.
func (v *Value) each(visit func(*Value)) {
	visit(v)
	for _, child := range v.children {
		child.each(visit)
	}
}

func (p *Plan) eachValue(visit func(*Value)) {
	for _, c := range p.Clauses {
		for _, v := range c.Values {
			v.each(visit)
		}
	}
}

// noteUses adds what the value reads, without its children, to a usage.
func (v *Value) noteUses(u *blob.Usage) {
	stored := v.field
	if !v.holdsBlobs() {
		stored = arrow.Field{Type: arrow.Null}
	}
	if v.children != nil {
		u.TestForNull(v.from)
	} else {
		u.Store(v.from, stored)
	}
	if v.absent != nil {
		u.Test(v.absent.mask)
		u.Store(v.absent.old, stored)
	}
	if v.byDefault != nil {
		u.Test(v.byDefault.lacking)
	}
	if r := v.embedding; r != nil {
		u.Test(r.noVector, r.noInput, r.inserted)
	}
}

// referToBlobs has the plan read blobs by reference wherever it does not look at their
// payloads. It must be the last step of binding, since the others look into expressions.
func (b *binder) referToBlobs() {
	// A source column is stored once for all its uses, so one look at it decides for all.
	source := &blob.Usage{Side: expr.Source, Fields: b.Source}
	source.Test(slices.Concat(b.keyInputs(), b.Tests())...)
	b.eachValue(func(v *Value) { v.noteUses(source) })
	b.ByReference = source.ByReference()
	if !slices.ContainsFunc(b.Target, blob.In) {
		return
	}

	// A table column is read anew for each use.
	redirect := func(e *expr.Expr, note func(*blob.Usage)) {
		usage := &blob.Usage{Side: expr.Target, Fields: b.Target}
		note(usage)
		if *e != nil {
			*e = expr.Redirect(*e, expr.Target, table.Redirections(usage))
		}
	}
	for i, term := range b.Residual {
		redirect(&b.Residual[i], func(u *blob.Usage) { u.Test(term) })
	}
	for i, c := range b.Clauses {
		redirect(&b.Clauses[i].Condition, func(u *blob.Usage) { u.Test(c.Condition) })
	}
	b.eachValue(func(v *Value) {
		before := *v // a redirected expression hides its uses
		if v.absent != nil {
			v.absent = new(*v.absent)
			redirect(&v.absent.old, before.noteUses)
		}
		redirect(&v.from, before.noteUses)
	})
}

// gapsInBlobs lists the gaps that lie inside a value that becomes a blob. A blob is one
// value, so a row that lacks its uri must not get that of another row.
func (p *Plan) gapsInBlobs() (gaps []int) {
	p.eachValue(func(v *Value) {
		if !v.holdsBlobs() || len(p.Gaps) == 0 {
			return
		}
		for _, path := range expr.Paths(expr.Source, v.from) {
			if path[0] >= len(p.Source) {
				continue
			}
			for _, inner := range blob.Paths(p.typeAt(path), v.field) {
				whole := feed.Gap(slices.Concat(path, inner))
				for i, gap := range p.Gaps {
					if len(gap) > len(whole) && gap.Within(whole) {
						gaps = append(gaps, i)
					}
				}
			}
		}
	})
	return gaps
}

// ReadLimit adds to a limit what the plan asks of the source's blobs.
func (p *Plan) ReadLimit(limit feed.ReadLimit) feed.ReadLimit {
	if p.blobs != nil {
		limit.Blobs = blob.Request{Access: p.blobs.Access, Columns: p.ByReference}
	}
	return limit
}
