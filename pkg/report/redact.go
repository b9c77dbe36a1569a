package report

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/lite/lite/pkg/config"
)

const (
	redacted = "REDACTED"
	// A shorter value would match ordinary words and numbers. A longer one is a file, whose keys the patterns find.
	shortestSecret, longestSecret = 6, 1024
)

// redactor hides the values that it knows, and whatever has the form of a credential.
type redactor struct {
	values         *strings.Replacer
	forms, userURL *regexp.Regexp
}

func (r redactor) redact(text string) string {
	return r.values.Replace(r.userURL.ReplaceAllString(r.forms.ReplaceAllString(text, redacted), "${1}"+redacted+"@"))
}

// newRedactor's error says why it does not know the cluster's Secrets.
func (r Report) newRedactor(ctx context.Context) (redactor, error) {
	known := map[string]bool{}
	add := func(value string) {
		if value = strings.TrimSpace(value); len(value) < shortestSecret || len(value) > longestSecret {
			return
		}
		inJSON, _ := json.Marshal(value) // a string always encodes
		for _, quoted := range []string{`"` + value + `"`, strconv.Quote(value), string(inJSON)} {
			known[quoted[1:len(quoted)-1]] = true
		}
		known[base64.StdEncoding.EncodeToString([]byte(value))] = true
	}
	for _, s := range config.Settings() {
		shown := s.Shown(r.Config)
		for i, value := range s.Values(r.Config) {
			if value != shown[i] {
				add(value)
			}
		}
	}
	err := errors.New("there is no cluster here to read")
	if r.Cluster != nil {
		err = r.Cluster.Each(ctx, "secrets", func(object runtime.Object) {
			secret := object.(*corev1.Secret)
			for _, value := range secret.Data {
				if string(value) != secret.Namespace {
					add(string(value))
				}
			}
		})
		if err != nil {
			err = fmt.Errorf("this is left out, as the Secrets to hide in it cannot be read: %w", err)
		}
	}
	var pairs []string
	// The longer first, as one may start with another.
	for _, value := range slices.SortedFunc(maps.Keys(known), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, value, redacted)
	}
	return redactor{
		values: strings.NewReplacer(pairs...), userURL: regexp.MustCompile(`(\w://[^\s/:@]*:)[^\s/]+@`),
		forms: regexp.MustCompile(`(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$))|AGE-SECRET-KEY-[\w-]+|` +
			`eyJ[\w-]+\.[\w-]+\.[\w-]+|lite1-[0-9a-f]{64}-\S+|\b[a-z0-9]{6}\.[a-z0-9]{16}\b|(?i:bearer) [\w.~+/=-]{16,}`),
	}, err
}
