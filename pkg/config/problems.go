package config

import (
	"fmt"
	"strings"

	"github.com/xrash/smetrics"
)

// Problems collects everything that is wrong with a configuration, so that
// users can mend it in one go. As an error it means "wrong configuration".
type Problems struct {
	Errors   []string
	Warnings []string
}

// Errorf records something that stops the server from starting.
func (p *Problems) Errorf(format string, args ...any) {
	p.Errors = append(p.Errors, fmt.Sprintf(format, args...))
}

// Warnf records something that works but is probably not meant.
func (p *Problems) Warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// Add records err, if any, as coming from source: one error for each that it joins.
func (p *Problems) Add(source string, err error) {
	var parts []error
	switch joined := err.(type) {
	case nil:
	case interface{ Unwrap() []error }:
		parts = joined.Unwrap()
	case interface{ Errors() []error }:
		parts = joined.Errors()
	default:
		p.Errorf("%s: %v", source, err)
	}
	for _, part := range parts {
		p.Add(source, part)
	}
}

// Err returns p if it holds an error, else nil.
func (p *Problems) Err() error {
	if len(p.Errors) == 0 {
		return nil
	}
	return p
}

func (p *Problems) Error() string {
	if len(p.Errors) == 1 {
		return p.Errors[0]
	}
	return fmt.Sprintf("the configuration has %d errors:\n  %s", len(p.Errors), strings.Join(p.Errors, "\n  "))
}

// Nearest returns the known name that is most like name.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name)
	best, bestScore := "", -1.0
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		// Substitutions cost two, so this is the share of letters in common.
		score := 1 - float64(smetrics.WagnerFischer(name, lower, 1, 1, 2))/float64(len(name)+len(lower))
		if len(name) > 3 && strings.Contains(lower, name) {
			score++
		}
		if score > bestScore {
			best, bestScore = candidate, score
		}
	}
	return best
}

// Errorf returns Problems with one error.
func Errorf(format string, args ...any) error {
	return &Problems{Errors: []string{fmt.Sprintf(format, args...)}}
}
