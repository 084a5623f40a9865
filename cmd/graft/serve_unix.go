//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// receiveCalls hands on the descriptors of each call, until the socket on standard input
// or the context ends.
func receiveCalls(ctx context.Context, start func(files []*os.File)) error {
	connection, err := net.FileConn(os.Stdin)
	if err != nil {
		return err
	}
	socket, ok := connection.(*net.UnixConn)
	if !ok {
		return errors.New("standard input is no Unix socket")
	}
	// A call that comes while the last ones finish must find the socket shut, and go to a new server.
	defer func() { _ = syscall.Shutdown(syscall.Stdin, syscall.SHUT_RD) }()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	const descriptorBytes = 4
	rights := make([]byte, syscall.CmsgSpace(mostFiles*descriptorBytes))
	for {
		n, rightsBytes, flags, _, err := socket.ReadMsgUnix(make([]byte, 1), rights)
		switch {
		case n > 0:
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil || errors.Is(err, io.EOF):
			return nil
		default:
			return err
		}
		files, err := filesIn(rights[:rightsBytes])
		if err != nil || flags&syscall.MSG_CTRUNC != 0 || len(files) < leastFiles {
			return fmt.Errorf("a call came with only %d open files; raise the limit of ulimit -n", len(files))
		}
		start(files)
	}
}

func filesIn(rights []byte) (files []*os.File, err error) {
	messages, err := syscall.ParseSocketControlMessage(rights)
	if err != nil || len(messages) != 1 {
		return nil, err
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	for i, descriptor := range descriptors {
		if i == controlFile || i == stdinFile {
			// Then a read holds no thread, and closing the file ends it.
			err = errors.Join(err, syscall.SetNonblock(descriptor, true))
		}
		files = append(files, os.NewFile(uintptr(descriptor), "the caller's file"))
	}
	return files, err
}
