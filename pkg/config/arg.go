package config

import (
	"errors"
	"regexp"
	"strings"
)

// Arg is one flag for an upstream component.
type Arg struct {
	Name  string
	Value string
	Bare  bool // given without "=", as boolean flags may be
}

func (a Arg) String() string {
	if a.Bare {
		return a.Name
	}
	return a.Name + "=" + a.Value
}

// pathArg matches the upstream flags whose value is a path.
var pathArg = regexp.MustCompile(
	`-(file|path|dir)$|^(config|(authentication|authorization|encryption-provider)-config|` +
		`kubelet-(client-key|client-certificate|certificate-authority))$`)

var upstreamArg = codec[Arg]{
	parse: func(s, base string) (Arg, error) {
		name, value, hasValue := strings.Cut(strings.TrimLeft(s, "-"), "=")
		if name == "" || strings.ContainsAny(name, " \t") {
			return Arg{}, errors.New("is not of the form name=value")
		}
		var err error
		// To the audit log, "-" is standard output.
		if pathArg.MatchString(name) && value != "" && value != "-" {
			value, err = absolute(value, base)
		}
		return Arg{Name: name, Value: value, Bare: !hasValue}, err
	},
	format: Arg.String,
}
