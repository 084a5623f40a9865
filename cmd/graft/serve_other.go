//go:build !unix

package main

import (
	"context"
	"os"

	"github.com/lakegraft/graft/internal/base/fault"
)

func receiveCalls(context.Context, func([]*os.File)) error {
	return fault.Unsupported("an open table needs Linux or macOS")
}
