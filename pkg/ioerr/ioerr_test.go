package ioerr

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func failed(errno syscall.Errno) error {
	return fmt.Errorf("loading the key: %w", &fs.PathError{Op: "open", Path: "pki/server-ca.key", Err: errno})
}

// A wrong "no" here has lite replace a key or a database that is whole.
func TestOnlyTheSystemsFailuresAreUnread(t *testing.T) {
	for _, err := range []error{failed(syscall.EIO), failed(syscall.EMFILE), failed(syscall.EACCES), failed(syscall.ENOMEM)} {
		if !Unread(err) {
			t.Errorf("%v counts as damage", err)
		}
	}
	for _, err := range []error{nil, failed(syscall.ENOENT), io.ErrUnexpectedEOF, json.Unmarshal([]byte("{"), new(struct{}))} {
		if Unread(err) {
			t.Errorf("%v counts as a failure to read", err)
		}
	}
}

func TestEachCauseGetsItsRemedy(t *testing.T) {
	for errno, remedy := range map[syscall.Errno]string{
		syscall.EMFILE: "LimitNOFILE", syscall.ENFILE: "fs.file-max", syscall.EIO: "another disk", syscall.EACCES: "permission denied",
	} {
		err := Explain(failed(errno))
		if !errors.Is(err, errno) || !strings.Contains(err.Error(), "pki/server-ca.key") || !strings.Contains(err.Error(), remedy) {
			t.Errorf("%q lacks its cause, its file or %q", err, remedy)
		}
	}
}
