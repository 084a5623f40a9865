package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// DigestFunction names the function that gives the column.Digest of its arguments, which must
// be columns. A backfill builds calls of it. The parser gives no function a name in capitals.
const DigestFunction = "DIGEST"

func (b *binder) digest(n *sql.Node) (Expr, error) {
	args, err := bindAll(n.Args, func(arg *sql.Node) (Expr, error) { return b.bind(arg, nil) })
	if err != nil {
		return nil, err
	}
	return infallible(column.DigestType, func(c *call) (arrow.Array, error) {
		columns := make([]arrow.Array, len(c.in))
		for i, v := range c.in {
			columns[i] = v.Array
		}
		return column.Digests(columns, c.n), nil
	}, args...), nil
}
