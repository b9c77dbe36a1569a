//go:build !core

package sops

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/manifest/parse"
)

// The files of testdata/encrypted are those of testdata/plain after `sops encrypt` 3.13.1, to the key in testdata/age.key.

func read(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(append([]string{"testdata"}, path...)...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

var testKey = WithKeyFile("testdata/age.key")

func sameValues(t *testing.T, name string, got, want []byte) {
	t.Helper()
	if ext := filepath.Ext(name); ext != ".yaml" && ext != ".json" {
		if !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		return
	} else if ext == ".json" && !json.Valid(got) {
		t.Errorf("not JSON: %s", got)
	}
	a, errA := parse.Values(got)
	b, errB := parse.Values(want)
	if errA != nil || errB != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("got %v (%v), want %v (%v)", a, errA, b, errB)
	}
}

func TestItReadsWhatSOPSWrites(t *testing.T) {
	for encrypted, plain := range map[string]string{
		"all.yaml": "a.yaml", "part.yaml": "a.yaml", "mac-only.yaml": "a.yaml", "a.json": "a.json", "a.env": "a.env", "a.bin": "a.bin",
	} {
		t.Run(encrypted, func(t *testing.T) {
			got, err := Decrypt(encrypted, read(t, "encrypted", encrypted), testKey)
			if err != nil {
				t.Fatal(err)
			}
			sameValues(t, plain, got, read(t, "plain", plain))
		})
	}
}

func TestFilesMayBeJoined(t *testing.T) {
	join := func(parts ...[]byte) []byte { return bytes.Join(parts, []byte("---\n")) }
	plain := read(t, "plain", "a.yaml")
	got, err := Decrypt("a.yaml", join(read(t, "encrypted", "all.yaml"), []byte("a: b\n"), read(t, "encrypted", "part.yaml")), testKey)
	if err != nil {
		t.Fatal(err)
	}
	sameValues(t, "a.yaml", got, join(plain, []byte("a: b\n"), plain))
}

func TestWhatCannotBeDecryptedIsNeverReturned(t *testing.T) {
	part := string(read(t, "encrypted", "part.yaml"))
	otherKey := filepath.Join(t.TempDir(), "age.key")
	recipients, err := Recipients(otherKey)
	if err != nil {
		t.Fatal(err)
	}
	first, _, _ := strings.Cut(part, "\n---")
	for name, c := range map[string]struct {
		text, want string
		unlock     Unlock
	}{
		"another key":          {part, "add the recipient " + recipients[0], WithKeyFile(otherKey)},
		"no key":               {part, "has no age key", WithKeyFile(otherKey + "-missing")},
		"not a key":            {part, "holds no age key", WithKeyFile("testdata/plain/a.env")},
		"a clear value edited": {strings.Replace(part, "name: db", "name: dc", 1), "was changed", testKey},
		"a value moved":        {strings.Replace(part, "password:", "passwort:", 1), "was changed", testKey},
		"a document lost":      {first, "was changed", testKey},
		"no metadata":          {part[:strings.Index(part, "sops:")], "lost the field sops", testKey},
		"cut in the metadata":  {part[:strings.Index(part, "lastmodified")], "lost the field sops", testKey},
		"not for age":          {strings.ReplaceAll(part, " age:", " pgp:"), "no age key", testKey},
		"not YAML":             {part + "\n}{", "cut off", testKey},
	} {
		if got, err := Decrypt("a.yaml", []byte(c.text), c.unlock); got != nil || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want an error with %q", name, got, err, c.want)
		}
	}
}

func TestAnEncryptedFileInsideATextStays(t *testing.T) {
	text := "kind: ConfigMap\ndata:\n  file: " + strconv.Quote(string(read(t, "encrypted", "all.yaml"))) + "\n"
	if got, err := Decrypt("a.yaml", []byte(text), testKey); err != nil || string(got) != text {
		t.Errorf("got %q, %v", got, err)
	}
}
