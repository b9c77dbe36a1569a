// Package upstream merges lite's defaults for a Kubernetes component with the
// user's --kube-*-arg values, and hands them to the component's own flags.
package upstream

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/lite/lite/pkg/config"
)

// Default is one departure from an upstream default. The user's value
// replaces it, unless Keep is set.
type Default struct {
	Name, Value string
	Keep        bool     // a list: the user's values are added to this one
	Unless      []string // other flags of the user's that replace it
}

// Component says how lite sets one upstream component's flags.
type Component struct {
	Defaults []Default
	// Refused says why lite cannot honour a flag. A key is a flag's name, a
	// prefix that ends in "*", or a section of upstream's help in brackets.
	Refused map[string]string
}

// refusedEverywhere holds the flags that all components have.
var refusedEverywhere = map[string]string{
	"[logs]": "lite has one log: use --log-level and --log-format",
}

// Apply sets the flags, and reports every argument that is wrong.
func (c Component) Apply(sections cliflag.NamedFlagSets, args []config.Arg) error {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	sectionOf := map[string]string{}
	for section, flags := range sections.FlagSets {
		flags.VisitAll(func(f *pflag.Flag) {
			all.AddFlag(f)
			sectionOf[f.Name] = section
		})
	}
	var errs []error
	for _, d := range c.Defaults {
		replaced := slices.ContainsFunc(args, func(arg config.Arg) bool {
			return (arg.Name == d.Name && !d.Keep) || slices.Contains(d.Unless, arg.Name)
		})
		if !replaced {
			errs = append(errs, set(all, config.Arg{Name: d.Name, Value: d.Value}))
		}
	}
	for _, arg := range args {
		if why := c.refusal(arg.Name, sectionOf[arg.Name]); why != "" {
			errs = append(errs, fmt.Errorf("%s cannot be honoured: %s", arg.Name, why))
		} else {
			errs = append(errs, set(all, arg))
		}
	}
	return errors.Join(errs...)
}

func (c Component) refusal(name, section string) string {
	for _, refused := range []map[string]string{c.Refused, refusedEverywhere} {
		if why, ok := refused[name]; ok {
			return why
		}
		for pattern, why := range refused {
			if prefix, ok := strings.CutSuffix(pattern, "*"); ok && strings.HasPrefix(name, prefix) {
				return why
			}
		}
		if why, ok := refused["["+section+"]"]; ok {
			return why
		}
	}
	return ""
}

func set(flags *pflag.FlagSet, arg config.Arg) error {
	flag := flags.Lookup(arg.Name)
	if flag == nil {
		var known []string
		flags.VisitAll(func(f *pflag.Flag) { known = append(known, f.Name) })
		return fmt.Errorf("there is no flag %q: did you mean %q?", arg.Name, config.Nearest(arg.Name, known))
	}
	if arg.Bare {
		arg.Value = flag.NoOptDefVal
		if arg.Value == "" {
			return fmt.Errorf("%s needs a value: write %[1]s=VALUE", arg.Name)
		}
	}
	// FlagSet.Set would print deprecation notices outside the log.
	if err := flag.Value.Set(arg.Value); err != nil {
		return fmt.Errorf("%s: %w", arg, err)
	}
	flag.Changed = true
	return nil
}

// Has reports whether the user gave the flag.
func Has(args []config.Arg, name string) bool {
	return slices.ContainsFunc(args, func(arg config.Arg) bool { return arg.Name == name })
}
