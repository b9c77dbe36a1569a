package registration

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lite/lite/pkg/atomicfile"
)

// Identity returns the node's ID, and its name: the chosen one, or else that in
// file, or else the host's. It records both in file, each on a line.
func Identity(chosen, file string) (name, id string, err error) {
	recorded, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	}
	lines := append(strings.Fields(string(recorded)), "", "")
	host, _ := os.Hostname() // legal has a name for a host with none
	name, id = cmp.Or(chosen, legal(cmp.Or(lines[0], host))), legal(cmp.Or(lines[1], rand.Text()[:12]))
	return name, id, atomicfile.Write(file, []byte(name+"\n"+id+"\n"), 0o600)
}

var illegal = regexp.MustCompile(`[^a-z0-9]+`)

// legal makes both an object's name and a label's value of a host name.
func legal(name string) string {
	name = strings.ToLower(name)
	if len(validation.IsDNS1123Subdomain(name))+len(validation.IsValidLabelValue(name)) == 0 {
		return name
	}
	name = illegal.ReplaceAllString(name, "-")
	return cmp.Or(strings.Trim(name[:min(len(name), validation.LabelValueMaxLength)], "-"), "lite")
}

// RecordedID returns the ID that Identity has put in file, or "".
func RecordedID(file string) string {
	recorded, _ := os.ReadFile(file) // Identity reports what is wrong with it
	return append(strings.Fields(string(recorded)), "", "")[1]
}

// Name returns the name that Identity would, and records nothing.
func Name(chosen, file string) string {
	recorded, _ := os.ReadFile(file) // Identity reports what is wrong with it
	host, _ := os.Hostname()
	return cmp.Or(chosen, legal(cmp.Or(append(strings.Fields(string(recorded)), "")[0], host)))
}

// NameCopy gives the copy of a card a name of its own, as all of them have the same host name.
func NameCopy(file string) error {
	const random = 6
	host, _ := os.Hostname() // legal has a name for a host with none
	host = legal(host)
	name := legal(host[:min(len(host), validation.LabelValueMaxLength-random-1)] + "-" + rand.Text()[:random])
	if _, err := os.Stat(file); err == nil {
		return nil
	}
	if err := atomicfile.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	_, _, err := Identity(name, file)
	return err
}
