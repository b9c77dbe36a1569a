package parse

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Redacted stands in for a secret value.
const Redacted = "[redacted]"

// SecretValues returns the values of a decoded Secret, both encoded and plain.
// For any other value it returns nothing.
func SecretValues(object any) []string {
	if text(object, "kind") != Secret.Kind {
		return nil
	}
	var values []string
	for _, name := range []string{"data", "stringData"} {
		entries, _ := lookup(object, name).(map[string]any)
		for key := range entries {
			value := text(entries, key)
			values = append(values, value, base64.StdEncoding.EncodeToString([]byte(value)))
			if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
				values = append(values, string(plain))
			}
		}
	}
	return values
}

// Redact removes secrets from a message that other software wrote.
func Redact(message string, secrets []string) string {
	var forms []string
	for _, secret := range secrets {
		quoted := strconv.Quote(secret)
		forms = append(forms, strings.TrimSpace(secret), quoted[1:len(quoted)-1])
	}
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, form := range forms {
		if form == "" || !strings.Contains(message, form) {
			continue
		}
		// A value such as "a" is hidden only where it stands alone: blanking it
		// inside every word would garble the message and spell the value out.
		const short = 4
		if word, err := regexp.Compile(`(^|\W)` + regexp.QuoteMeta(form[:min(len(form), short)]) + `($|\W)`); len(form) < short &&
			err == nil {
			message = word.ReplaceAllString(message, "${1}"+Redacted+"${2}")
		} else {
			message = strings.ReplaceAll(message, form, Redacted)
		}
	}
	return message
}
