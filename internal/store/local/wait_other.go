//go:build !linux || !(amd64 || arm64)

package local

import "os"

func syncFile(f *os.File) error { return f.Sync() }

func writeAt(f *os.File, data []byte, offset int64) error {
	_, err := f.WriteAt(data, offset)
	return err
}
