package source

import (
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/lite/lite/pkg/manifest/device"
)

// IsKustomization reports whether a file of this name makes its folder one.
func IsKustomization(name string) bool { return isKustomization(filepath.Base(name)) }

// Inputs finds the files that kustomizations read. It builds one again only
// when one of those has changed. Its zero value is ready for use.
type Inputs struct {
	mu    sync.Mutex
	units map[string]*unit
}

// Of lists the real paths of all that the kustomization file at name reads,
// wherever that is. whole is false if the build fails, and so may not reach them all.
func (in *Inputs) Of(name string) (files []string, whole bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	u := in.units[name]
	if u == nil || !u.unchanged(hints{}) {
		u = buildUnit(name, access{device: &device.Device{}})
		u.content = &Content{Opaque: u.content.Opaque}
		if in.units == nil {
			in.units = map[string]*unit{}
		}
		in.units[name] = u
	}
	for input := range maps.Values(u.inputs) {
		if s, err := stat(input.real); err == nil && s.mode.IsRegular() {
			files = append(files, input.real)
		}
	}
	slices.Sort(files)
	return slices.Compact(files), !u.content.Opaque
}
