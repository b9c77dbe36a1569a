// Package layout checks the shape of the source where no linter does.
package layout

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The composition reads from the roles downwards only if no file of it leads back to one that uses it.
func TestTheCompositionHasNoCycleOfFiles(t *testing.T) {
	for _, dir := range []string{"../../pkg/server", "../../pkg/agent"} {
		uses := fileGraph(t, dir)
		if len(uses) == 0 {
			t.Fatalf("%s: no file uses another", dir)
		}
		acyclic := map[string]bool{}
		var visit func(path []string)
		visit = func(path []string) {
			file := path[len(path)-1]
			for _, next := range slices.Sorted(maps.Keys(uses[file])) {
				if i := slices.Index(path, next); i >= 0 {
					t.Fatalf("%s: %s lead back to %s, by %s", dir, strings.Join(path[i:], " and "), next, uses[file][next])
				}
				if !acyclic[next] {
					visit(append(path, next))
				}
			}
			acyclic[file] = true
		}
		for file := range uses {
			visit([]string{file})
		}
	}
}

// fileGraph maps each file of the full build for Linux to those that it uses, and to one name that it takes from each.
func fileGraph(t *testing.T, dir string) map[string]map[string]string {
	linux := build.Default
	linux.GOOS = "linux"
	pkg, err := linux.ImportDir(dir, 0)
	if err != nil {
		t.Fatal(err)
	}
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(dir, name), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, file)
	}
	// With no importer the check fails, but it still resolves the package's own names, and takes no time.
	info := &types.Info{Uses: map[*ast.Ident]types.Object{}}
	_, _ = (&types.Config{Error: func(error) {}}).Check(pkg.Name, positions, files, info)

	uses := map[string]map[string]string{}
	for name, object := range info.Uses {
		from, to := filepath.Base(positions.Position(name.Pos()).Filename), filepath.Base(positions.Position(object.Pos()).Filename)
		if object.Pos().IsValid() && from != to {
			if uses[from] == nil {
				uses[from] = map[string]string{}
			}
			uses[from][to] = name.Name
		}
	}
	return uses
}
