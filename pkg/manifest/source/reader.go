package source

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/device"
	"github.com/lite/lite/pkg/manifest/parse"
)

// Reader says how directories are read. Its zero value takes every file as it is.
type Reader struct {
	Device *device.Device
	// Bundles are the directories that were unpacked from an archive. Their files are whole, and may use no other.
	Bundles []string
	// Swap, if set, is held for a scan, so that no bundle is replaced in the middle of one.
	Swap sync.Locker
}

// access is how the files of one unit are read.
type access struct {
	// writers may be nil.
	writers *writers
	device  *device.Device
	// bundle is the real path of the bundle that they are in, or "".
	bundle string
}

// again is for a second read of what a scan has seen.
func (a access) again() access { return access{device: a.device, bundle: a.bundle} }

var errOutside = errors.New("it is outside the bundle: move it in")

func (a access) allows(name string) bool {
	return a.bundle == "" || hostfs.Within(hostfs.Resolve(name), a.bundle)
}

// mayDecode reports whether the file may be encrypted, or take the device's values.
func (a access) mayDecode(name string) bool {
	if a.device == nil {
		return false
	}
	file, _, err := open(name)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return device.MayDecode(file)
}

// decodeError is a fault in what a file holds, not in reading it.
type decodeError struct{ error }

func (e decodeError) Unwrap() error { return e.error }

func (e decodeError) content() *Content {
	if at, ok := errors.AsType[*parse.Error](e.error); ok {
		return &Content{Errors: []*parse.Error{at}, Opaque: true}
	}
	return fault(true, "%v", e.error)
}

// decoded is stream for what the file holds on this device. It reports whether that may differ from its text.
func (u *unit) decoded(name string, use func(io.Reader)) (bool, error) {
	before, _ := stat(name)
	if !u.mayDecode(name) {
		err := u.stream(name, use)
		if err == nil && u.inputs[name].stamp != before {
			// It may be encrypted by now.
			u.writing, err = true, errWriting
		}
		return false, err
	}
	for _, input := range u.device.Inputs() {
		u.note(input).digest = digestOf(input)
	}
	var (
		data      []byte
		encrypted bool
		decodeErr error
	)
	if err := u.stream(name, func(r io.Reader) { data, encrypted, decodeErr = u.device.Decode(name, r) }); err != nil {
		return true, err
	} else if decodeErr != nil {
		return true, decodeError{decodeErr}
	}
	u.content.Encrypted = u.content.Encrypted || encrypted
	use(bytes.NewReader(data))
	return true, nil
}

// withoutLines is for objects whose lines would mean nothing to the reader of the file.
func withoutLines(objects []parse.Object, faults []*parse.Error) {
	for i := range objects {
		objects[i].Line = 0
	}
	for i, f := range faults {
		faults[i] = &parse.Error{Message: f.Message}
	}
}
