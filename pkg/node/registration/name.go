package registration

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/lite/lite/pkg/atomicfile"
)

// Name returns the chosen name, or else the one in file, or else the host's.
// It records that in file: volumes and pods are bound to the node by its name.
func Name(chosen, file string) (string, error) {
	recorded, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	host, _ := os.Hostname() // legal has a name for a host with none
	name := cmp.Or(chosen, legal(cmp.Or(strings.TrimSpace(string(recorded)), host)))
	return name, atomicfile.Write(file, []byte(name+"\n"), 0o600)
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
