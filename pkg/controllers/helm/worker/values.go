package worker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
)

// values merges the files as `helm -f` does, and then the single values.
func (w *worker) values() (common.Values, error) {
	merged := common.Values{}
	for _, file := range w.Values {
		values, err := loader.LoadValues(strings.NewReader(file.Text))
		switch {
		case err != nil && file.Secret:
			return nil, fmt.Errorf("%s does not hold a YAML map of values", file.From)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", file.From, err)
		case file.Secret:
			w.hide(values)
		}
		merged = loader.MergeMaps(merged, values)
	}
	for _, key := range slices.Sorted(maps.Keys(w.Spec.Set)) {
		if err := set(merged, key, w.Spec.Set[key]); err != nil {
			return nil, fmt.Errorf("set: %s: %w", key, err)
		}
	}
	return merged, nil
}

func (w *worker) hide(value any) {
	switch value := value.(type) {
	case string:
		w.secrets = append(w.secrets, value)
	case []any:
		for _, item := range value {
			w.hide(item)
		}
	case map[string]any:
		for _, item := range value {
			w.hide(item)
		}
	}
}

var (
	integer = regexp.MustCompile(`^-?\d+$`)
	// list is Helm's {a,b}, and not JSON.
	list = regexp.MustCompile(`^\{[^{}"]+\}$`)
)

// set keeps the type that a value has in the HelmChart. As on k3s, the texts true, false and null are not texts.
func set(values common.Values, key string, value json.RawMessage) error {
	var text string
	switch isText := bytes.HasPrefix(value, []byte(`"`)) && json.Unmarshal(value, &text) == nil; {
	case integer.Match(value):
		// From JSON it would be a float, and a million would be written as 1e+06.
		return strvals.ParseInto(key+"="+string(value), values)
	case !isText:
	case slices.Contains([]string{"true", "false", "null"}, strings.ToLower(text)):
		return strvals.ParseInto(key+"="+text, values)
	case list.MatchString(text):
		return strvals.ParseIntoString(key+"="+text, values)
	default:
		value, _ = json.Marshal(strings.ReplaceAll(text, `\,`, ",")) // every string has JSON
	}
	return strvals.ParseJSON(key+"="+string(value), values)
}

// sameValues compares values as they are stored.
func sameValues(a, b common.Values) bool {
	x, errX := json.Marshal(a)
	y, errY := json.Marshal(b)
	return len(a)+len(b) == 0 || errX == nil && errY == nil && bytes.Equal(x, y)
}
