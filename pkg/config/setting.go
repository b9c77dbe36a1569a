package config

import (
	"errors"
	"fmt"
	"strings"
)

// Setting is one name that is at once a flag, a file key and a variable.
type Setting struct {
	Name   string
	Usage  string // a `QUOTED` word is the flag's placeholder
	List   bool
	Switch bool // a boolean
	// Fills is the secret setting whose value is in the file that this one names, if any.
	Fills string

	erasable bool // that file may be empty or gone
	bare     bool // printed without quotes
	// set parses values, whose relative paths start at base. A list keeps its
	// earlier values if extend is set.
	set  func(c *Config, values []string, base string, extend bool) error
	get  func(c *Config) []string
	hide func(string) string
}

// EnvVar is the name of the setting's variable.
func (s Setting) EnvVar() string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

// Values returns the setting's value in c as text: one element, unless it is a list.
func (s Setting) Values(c Config) []string { return s.get(&c) }

// Parse checks values, and returns them as Values would.
func (s Setting) Parse(values []string) ([]string, error) {
	var c Config
	err := s.set(&c, values, "", false)
	return s.get(&c), err
}

// Shown is Values without any secret.
func (s Setting) Shown(c Config) []string {
	values := s.get(&c)
	if s.hide != nil {
		for i, value := range values {
			values[i] = s.hide(value)
		}
	}
	return values
}

// A codec turns one value's text into a T and back.
type codec[T any] struct {
	parse  func(text, base string) (T, error)
	format func(T) string
	bare   bool
	// hide, if set, takes the secret out of a text.
	hide func(string) string
}

func (k codec[T]) decode(text, base string) (T, error) {
	value, err := k.parse(text, base)
	if err != nil {
		if k.hide != nil {
			text = k.hide(text)
		}
		err = fmt.Errorf("%q %w", text, err)
	}
	return value, err
}

func scalar[T any](name, usage string, k codec[T], field func(*Config) *T) Setting {
	_, isSwitch := any(field).(func(*Config) *bool)
	return Setting{
		Name: name, Usage: usage, Switch: isSwitch, bare: k.bare, hide: k.hide,
		set: func(c *Config, values []string, base string, extend bool) error {
			if extend || len(values) != 1 {
				return errors.New("takes one value, not a list")
			}
			value, err := k.decode(values[0], base)
			if err == nil {
				*field(c) = value
			}
			return err
		},
		get: func(c *Config) []string { return []string{k.format(*field(c))} },
	}
}

func list[T any](name, usage string, k codec[T], field func(*Config) *[]T) Setting {
	return Setting{
		Name: name, Usage: usage, List: true, bare: k.bare,
		set: func(c *Config, texts []string, base string, extend bool) error {
			var values []T
			if extend {
				values = *field(c)
			}
			var errs []error
			for _, text := range texts {
				value, err := k.decode(text, base)
				values, errs = append(values, value), append(errs, err)
			}
			if err := errors.Join(errs...); err != nil {
				return err
			}
			*field(c) = values
			return nil
		},
		get: func(c *Config) []string {
			var texts []string
			for _, value := range *field(c) {
				texts = append(texts, k.format(value))
			}
			return texts
		},
	}
}

// commaList is a list whose values never hold a comma, so commas separate them.
func commaList[T any](name, usage string, k codec[T], field func(*Config) *[]T) Setting {
	s := list(name, usage, k, field)
	set := s.set
	s.set = func(c *Config, texts []string, base string, extend bool) error {
		var values []string
		for value := range strings.SplitSeq(strings.Join(texts, ","), ",") {
			value = strings.TrimSpace(value)
			if value != "" {
				values = append(values, value)
			}
		}
		return set(c, values, base, extend)
	}
	return s
}
