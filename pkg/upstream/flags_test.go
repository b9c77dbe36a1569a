package upstream

import (
	"fmt"
	"strings"
	"testing"

	cliflag "k8s.io/component-base/cli/flag"

	"github.com/lite/lite/pkg/config"
)

func TestApply(t *testing.T) {
	component := Component{
		Defaults: []Default{{Name: "modes", Value: "a,b", Unless: []string{"file"}}, {Name: "plugins", Value: "p", Keep: true}},
		Refused:  map[string]string{"etcd-*": "no etcd", "[ports]": "no port"},
	}
	for given, want := range map[string]string{
		"":                 "[a b] [p] false",
		"modes=c":          "[c] [p] false",
		"plugins=q switch": "[a b] [p q] true",
		"file=x":           "[] [p] false",
		"file":             "file needs a value: write file=VALUE",
		"etcd-x=1 port=1":  "etcd-x cannot be honoured: no etcd\nport cannot be honoured: no port",
		"plugin=q":         `there is no flag "plugin": did you mean "plugins"?`,
	} {
		var sections cliflag.NamedFlagSets
		flags := sections.FlagSet("main")
		modes, plugins, on := flags.StringSlice("modes", nil, ""), flags.StringSlice("plugins", nil, ""), flags.Bool("switch", false, "")
		flags.String("file", "", "")
		sections.FlagSet("ports").Int("port", 0, "")
		var args []config.Arg
		for _, arg := range strings.Fields(given) {
			name, value, hasValue := strings.Cut(arg, "=")
			args = append(args, config.Arg{Name: name, Value: value, Bare: !hasValue})
		}
		err := component.Apply(sections, args)
		got := fmt.Sprint(*modes, *plugins, *on)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", given, got, want)
		}
	}
}

func TestOneValueForEachGate(t *testing.T) {
	gates := func(value string) []config.Arg { return []config.Arg{{Name: "feature-gates", Value: value}} }
	if err := SetFeatureGates(gates("A=true,B=false"), gates("A=true")); err != nil {
		t.Error(err)
	}
	if err := SetFeatureGates(gates("A=true,B=false"), gates("B=true")); err == nil || !strings.Contains(err.Error(), "B is both") {
		t.Errorf("got %v", err)
	}
}
