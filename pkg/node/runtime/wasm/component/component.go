//go:build linux

// Package component runs components on wazy, and is the only package that knows that engine. It binds their imports to the package wasi.
package component

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samyfodil/wazy"
	engine "github.com/samyfodil/wazy/component"
	"github.com/samyfodil/wazy/component/wit"

	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// Engine is the path of the engine's module.
const Engine = "github.com/samyfodil/wazy"

const (
	commandExport = "wasi:cli/run@0.2."
	handlerExport = "wasi:http/incoming-handler@0.2."
)

// Offer names all that a component may import, in a fixed order.
func Offer() (names []string) {
	for name, offered := range wasi.Interfaces() {
		names = append(names, name)
		for function := range offered {
			names = append(names, name+"#"+function)
		}
	}
	slices.Sort(names)
	return names
}

// Refusal continues a sentence about a component, and says why it can never run.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Abilities say what a component can be used for.
type Abilities struct {
	// Runs is set for a command, and Serves for a handler of HTTP.
	Runs   bool `json:"runs,omitempty"`
	Serves bool `json:"serves,omitempty"`
	// Fetches is set if it may make HTTP requests.
	Fetches bool `json:"fetches,omitempty"`
}

// Program is a component whose imports are bound. It may have many instances at once.
type Program struct {
	Abilities
	code             []byte
	runtime          wazy.Runtime
	options          []engine.Option
	command, handler string
	// tags has a number for each imported resource, and byName has the same without versions: a component may import several.
	tags   wit.Tags
	byName map[string]uint32
}

// Load refuses a component with any import that lite lacks.
// Its instances take their machine code from the directory cache, or put it there.
func Load(code []byte, cache string) (*Program, error) {
	described, err := wit.FromComponent(code, wit.WithAllFeatures())
	if err != nil {
		return nil, Refusal("is damaged, or uses a part of the component model that lite lacks: " + err.Error())
	}
	p, world := &Program{code: code, tags: wit.Tags{}, byName: map[string]uint32{}}, described.Worlds[0]
	if err := p.bindImports(world.Imports); err != nil {
		return nil, err
	}
	for _, export := range world.Exports {
		if strings.HasPrefix(export.Name, commandExport) {
			p.Runs, p.command = true, export.Name
		} else if strings.HasPrefix(export.Name, handlerExport) {
			p.Serves, p.handler = true, export.Name
		}
	}
	if !p.Runs && !p.Serves {
		return nil, Refusal("exports neither wasi:cli/run nor wasi:http/incoming-handler of WASI 0.2: " +
			"build it for the world wasi:cli/command or wasi:http/proxy")
	}
	p.runtime, err = newRuntime(cache)
	p.options = append(p.options, engine.WithCompileCache(engine.NewCompileCache()))
	return p, err
}

func (p *Program) bindImports(imports []wit.WorldItem) error {
	for _, item := range imports {
		if item.Interface == nil {
			continue
		}
		for _, resource := range item.Interface.Resources {
			name, _, _ := strings.Cut(resource.Interface, "@")
			name += "#" + resource.Name
			tag := cmp.Or(p.byName[name], firstTag+uint32(len(p.byName)))
			p.byName[name] = tag
			p.tags[wit.ResourceKey{Interface: resource.Interface, Name: resource.Name}] = tag
			p.options = append(p.options, engine.WithResourceTag(item.Name, resource.Name, tag), engine.WithHostResourceDtor(tag, drop))
		}
	}
	offered := wasi.Interfaces()
	var missing []string
	for _, item := range imports {
		name, version, _ := strings.Cut(item.Name, "@")
		functions, isOffered := offered[name]
		if item.Interface == nil || len(item.Interface.Funcs) > 0 && (!isOffered || !strings.HasPrefix(version, "0.2.")) {
			missing = append(missing, item.Name)
			continue
		}
		p.Fetches = p.Fetches || name == "wasi:http/outgoing-handler"
		for _, f := range item.Interface.Funcs {
			if functions[f.Name] == nil {
				missing = append(missing, item.Name+"#"+f.Name)
			} else if option, err := bind(item.Name, f, p.tags, functions[f.Name]); err != nil {
				missing = append(missing, fmt.Sprintf("%s#%s in that form (%v)", item.Name, f.Name, err))
			} else {
				p.options = append(p.options, option)
			}
		}
	}
	if missing != nil {
		return Refusal("imports what lite does not have: " + strings.Join(missing, ", ") + ": build it for WASI 0.2, without them")
	}
	return nil
}

// firstTag is above the index of any type in a component, which the engine also uses as a tag.
const firstTag = 1 << 24
