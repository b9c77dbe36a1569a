package config

import (
	"errors"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// hidden stands in for a secret. It is too short to be taken for one.
const hidden = "xxxxx"

// Endpoint is a value of --datastore-endpoint. It may hold a password, which String hides.
type Endpoint string

// IsPostgres is false for etcd.
func (e Endpoint) IsPostgres() bool {
	return strings.HasPrefix(string(e), "postgres://") || strings.HasPrefix(string(e), "postgresql://")
}

// URLs are those of etcd's members.
func (e Endpoint) URLs() []string { return strings.Split(strings.ReplaceAll(string(e), " ", ""), ",") }

// OnThisMachine reports whether a host, or the directory of a socket, is reached with no network.
func OnThisMachine(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost") || strings.HasPrefix(host, "/")
}

// validate keeps the cluster off the network in plain text. Whoever can change that traffic is its administrator.
func (e Endpoint) validate(p *Problems) {
	if e.IsPostgres() {
		if u, err := url.Parse(string(e)); err == nil && u.Host != "" && !OnThisMachine(u.Hostname()) {
			if mode := u.Query().Get("sslmode"); mode != "" && !strings.HasPrefix(mode, "verify-") {
				p.Warnf("datastore-endpoint: with sslmode=%s, another host on the network can pass for PostgreSQL: leave it out", mode)
			}
		}
		return
	}
	for _, member := range e.URLs() {
		if u, err := url.Parse(member); err == nil && u.Scheme == "http" && !OnThisMachine(u.Hostname()) {
			p.Errorf("datastore-endpoint: %s is plain text to another machine: write https://, and give datastore-cafile", member)
		}
	}
}

// These go by the text, as a password with a slash in it makes another URL, or none.
var (
	userPassword  = regexp.MustCompile(`(?s)^(\w+://)?([^:]*):.*@`)
	queryPassword = regexp.MustCompile(`(?is)(password\s*=).*`)
)

func (e Endpoint) String() string {
	text := queryPassword.ReplaceAllString(string(e), "${1}"+hidden)
	if _, rest, _ := strings.Cut(text, "://"); rest != "" && !strings.Contains(rest[:max(0, strings.LastIndexByte(rest, '@'))], ":") {
		return text
	}
	return userPassword.ReplaceAllString(text, "$1$2:"+hidden+"@")
}

var endpoint = codec[Endpoint]{
	parse: func(s, _ string) (Endpoint, error) {
		e := Endpoint(strings.TrimSpace(s))
		if e.IsPostgres() {
			if u, err := url.Parse(string(e)); err != nil || strings.Contains(u.Path+u.Fragment, "@") ||
				u.User == nil && strings.Contains(u.Host+u.RawQuery, "@") && u.Port() != "" {
				return "", errors.New("is not a URL such as postgres://user:password@host:5432/database: " +
					"write / ? # and % in a password as %2F, %3F, %23 and %25")
			}
			return e, nil
		}
		for _, member := range e.URLs() {
			if u, err := url.Parse(member); e != "" &&
				(err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || u.User != nil) {
				return "", errors.New("is neither postgres://... nor a list of etcd's URLs, such as https://host:2379, " +
					"which take certificates and no password: for SQLite, leave it out")
			}
		}
		return e, nil
	},
	format: func(e Endpoint) string { return string(e) },
	hide:   func(s string) string { return Endpoint(s).String() },
}

// secretly keeps all of a value out of errors and `lite config print`.
func secretly[T any](k codec[T]) codec[T] {
	k.hide = func(s string) string {
		if s == "" {
			return ""
		}
		return hidden
	}
	return k
}
