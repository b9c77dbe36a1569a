// Package device makes of a file what it is on one device: it decrypts it, or fills in the device's values.
package device

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/lite/lite/pkg/manifest/sops"
	"github.com/lite/lite/pkg/yamltext"
)

// maxSize bounds a file that is decoded, as its whole syntax tree is in memory then.
const maxSize = 4 << 20

// Device is what files may depend on. The zero value is no device in particular: it puts in samples, for a check.
type Device struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	// ValuesFile and KeyFile need not exist.
	ValuesFile string `json:"valuesFile"`
	KeyFile    string `json:"ageKeyFile"`
}

// Inputs lists the files on which Decode depends.
func (d *Device) Inputs() []string {
	if d.Name == "" {
		return nil
	}
	return []string{d.ValuesFile, d.KeyFile}
}

// Percentile is the lowest rollout, from 1 to 100, that includes the device. It follows from the name alone.
func (d *Device) Percentile() int {
	sum := sha256.Sum256([]byte(d.Name))
	return int(binary.BigEndian.Uint32(sum[:])%100) + 1
}

// optIn is a comment before the first object.
var optIn = regexp.MustCompile(`^\x{feff}?(?:(?:#.*|---)?\s*\n)*#[ \t]*lite\.internal/fill[ \t]*(?:\r?\n|$)`)

// MayDecode reports whether Decode could change a file, in bounded memory.
func MayDecode(r io.Reader) bool {
	r = yamltext.NewReader(r)
	window := make([]byte, 16<<10)
	for kept := 0; ; {
		n, err := io.ReadFull(r, window[kept:])
		text := window[:kept+n]
		if bytes.Contains(text, []byte(sops.Mark)) || kept == 0 && optsIn(text) {
			return true
		} else if err != nil {
			return false
		}
		kept = copy(window, text[len(text)-len(sops.Mark):])
	}
}

func optsIn(text []byte) bool {
	return bytes.Contains(text, []byte("lite.internal/fill")) && optIn.Match(text)
}

// Decode returns what a file holds for this device, and whether it was encrypted.
func (d *Device) Decode(name string, r io.Reader) (data []byte, encrypted bool, err error) {
	if data, err = io.ReadAll(io.LimitReader(yamltext.NewReader(r), maxSize+1)); err != nil {
		return nil, false, err
	} else if len(data) > maxSize {
		return nil, false, fmt.Errorf("a file with encrypted or per-device values may have %d MiB at most: split it", maxSize>>20)
	}
	fills, mayHaveOptedIn := optsIn(data), sealedComment.Match(data)
	if encrypted = bytes.Contains(data, []byte(sops.Mark)); encrypted {
		if data, err = d.decrypt(name, data); err != nil {
			return nil, true, err
		}
	}
	if fills {
		data, err = d.fill(name, data)
	} else if mayHaveOptedIn && placeholder.Match(data) {
		return nil, true, errors.New("SOPS has encrypted its comments, so it takes no per-device values: " +
			"add the first line `# lite.internal/fill`, or encrypt it with --encrypted-regex")
	}
	return data, encrypted, err
}

// sealedComment is where optIn may have been.
var sealedComment = regexp.MustCompile(`^\s*#ENC\[`)

var sampledKind = regexp.MustCompile(`(?m)(^|[{,])"?kind"?: ?"` + sops.Sample + `"`)

func (d *Device) decrypt(name string, data []byte) ([]byte, error) {
	if d.Name != "" {
		return sops.Decrypt(name, data, sops.WithKeyFile(d.KeyFile))
	}
	data, err := sops.Decrypt(name, data, func([]sops.Stanza) ([]byte, error) { return nil, nil })
	if sampledKind.Match(data) {
		return []byte("# even its kind is encrypted\n"), nil
	}
	return data, err
}

// RefuseEncrypted is for a file that is not read through Decode, and would be applied as it is.
func RefuseEncrypted(name string, r io.Reader) error {
	data, _ := io.ReadAll(io.LimitReader(yamltext.NewReader(r), maxSize)) // whoever reads it says why it cannot
	if !bytes.Contains(data, []byte(sops.Mark)) {
		return nil
	}
	if _, err := sops.Decrypt(name, data, func([]sops.Stanza) ([]byte, error) { return nil, errors.ErrUnsupported }); err == nil {
		return nil
	}
	return fmt.Errorf("%s is encrypted, and Helm would read it as it is: move it out of the chart", name)
}
