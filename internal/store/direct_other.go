//go:build !linux

package store

import "os"

func bypassCache(*os.File, bool) {}
