package device

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/sops"
)

// placeholder has the form of Kubernetes' own references, which unlike ${...} may stand unquoted anywhere in YAML.
var placeholder = regexp.MustCompile(`\$?\$\(device\.([^)]*)\)`)

// fill changes the texts of the syntax tree, so no value can add a field or change a type.
func (d *Device) fill(name string, data []byte) ([]byte, error) {
	if !slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(name))) {
		return nil, errors.New("only a .yaml or .yml file takes per-device values: move them into one")
	}
	// This has the better errors, and bounds the tree.
	if _, err := parse.Values(data); err != nil {
		return nil, err
	}
	roots, err := sops.ReadYAML(data)
	if err != nil {
		return nil, err
	}
	f := filler{Device: d}
	for _, root := range roots {
		f.walk(root)
	}
	if f.fault != nil {
		return nil, f.fault
	}
	return sops.WriteYAML(roots)
}

type filler struct {
	*Device
	// values is nil until one is needed.
	values map[string]string
	fault  *parse.Error
}

func (f *filler) walk(node *yaml.Node) {
	for _, child := range node.Content {
		f.walk(child)
	}
	if node.Kind != yaml.ScalarNode || !placeholder.MatchString(node.Value) {
		return
	}
	node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	node.Value = placeholder.ReplaceAllStringFunc(node.Value, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		value, err := f.lookUp(placeholder.FindStringSubmatch(match)[1])
		if err != nil {
			f.fault = cmp.Or(f.fault, &parse.Error{Line: node.Line, Message: match + ": " + err.Error()})
		}
		return value
	})
}

func (f *filler) lookUp(reference string) (string, error) {
	reference, fallback, hasFallback := strings.Cut(reference, ":-")
	var (
		value, remedy string
		found         bool
	)
	switch group, key, _ := strings.Cut(reference, "."); {
	case reference != "name" && (key == "" || group != "labels" && group != "values"):
		return "", errors.New("write device.name, device.labels.KEY or device.values.KEY")
	case f.Name == "":
		// Digits are base64, a name and a quantity alike.
		return fmt.Sprint(10_000_000 + crc32.ChecksumIEEE([]byte(reference))%10_000_000), nil
	case group == "name":
		return f.Name, nil
	case group == "labels":
		value, found = f.Labels[key]
		remedy = "set --node-label " + key + "=VALUE"
	default:
		if err := f.readValues(); err != nil {
			return "", err
		}
		value, found = f.values[key]
		remedy = "add " + key + " to " + f.ValuesFile
	}
	if found {
		return value, nil
	} else if hasFallback {
		return fallback, nil
	}
	return "", fmt.Errorf("this device has none: %s, or give a default, as in $(device.%s:-TEXT)", remedy, reference)
}

func (f *filler) readValues() error {
	if f.values != nil {
		return nil
	}
	text, err := os.ReadFile(f.ValuesFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	values := map[string]string{}
	if yaml.Unmarshal(text, &values) != nil { // which would quote a value
		return fmt.Errorf("%s must have one `KEY: VALUE` on each line, with no key twice and nothing nested", f.ValuesFile)
	}
	f.values = values
	return nil
}
