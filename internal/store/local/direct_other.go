//go:build !linux

package local

import "os"

func bypassCache(*os.File, bool) {}

func startWriteBack(*os.File) {}
