package bundle

import (
	"path/filepath"

	"github.com/lite/lite/pkg/manifest/source"
	"github.com/lite/lite/pkg/oci"
)

// CheckContents refuses an unpacked bundle that has nothing to apply, or a module that no node could import.
func CheckContents(dir string) error {
	modules, names := oci.Modules(dir), map[string]string{}
	for _, module := range modules {
		contents, err := oci.Inspect(filepath.Join(dir, module))
		if err != nil {
			return Refusef("%s: %w", module, err)
		} else if other := names[contents.Names[0]]; other != "" {
			return Refusef("%s and %s would both be the image %s: rename one", other, module, contents.Names[0])
		}
		names[contents.Names[0]] = module
	}
	if len(modules) == 0 && !source.HasManifests(dir) {
		return Refusef("it holds no manifest, chart or module: to remove everything, publish a .yaml file with just a comment")
	}
	return nil
}
