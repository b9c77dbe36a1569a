//go:build linux

package ingress

import (
	"cmp"
	"strings"

	"github.com/lite/lite/pkg/ingress"
)

// table has the routes of each host, in the order of the plan. It is never changed.
type table struct {
	hosts    map[string][]route
	backends map[ingress.Backend]*backend
}

type route struct {
	ingress.Route
	backend *backend
}

// namesFor lists what may stand for a host in a rule, the closest first. A wildcard covers one label.
func namesFor(host string) [3]string {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if dot := strings.IndexByte(host, '.'); dot > 0 {
		return [...]string{host, "*" + host[dot:], ""}
	}
	return [...]string{host, "", ""}
}

func withoutPort(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		return host[:colon]
	}
	return host
}

// find tries the paths of all that may stand for the host, and only then their default backends.
func (t *table) find(host, path string) (found *route) {
	for _, name := range namesFor(withoutPort(host)) {
		routes := t.hosts[name]
		for i := range routes {
			if r := &routes[i]; r.matches(path) {
				return r
			} else if r.Match == ingress.MatchRest && found == nil {
				found = r
			}
		}
	}
	return found
}

func (r *route) matches(path string) bool {
	rest, hasPrefix := strings.CutPrefix(path, r.Path)
	switch r.Match {
	case ingress.MatchExact:
		return hasPrefix && rest == ""
	case ingress.MatchElements:
		return hasPrefix && (rest == "" || rest[0] == '/')
	}
	return hasPrefix && r.Match == ingress.MatchText
}

// plainPath returns a decoded path as the most lenient backend would read it, so that no spelling gets past a guarded rule.
// It refuses one that climbs, which clients never send.
func plainPath(path string) (_ string, ok bool) {
	if !strings.Contains(path, "//") && !strings.Contains(path, "/.") && !strings.ContainsAny(path, `;\`) {
		return cmp.Or(path, "/"), true
	}
	var plain strings.Builder
	for element := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '/' || c == '\\' }) {
		element, _, _ = strings.Cut(element, ";")
		if element == "." || element == ".." {
			return "", false
		}
		if element != "" {
			plain.WriteString("/" + element)
		}
	}
	if strings.HasSuffix(path, "/") || plain.Len() == 0 {
		plain.WriteByte('/')
	}
	return plain.String(), true
}
