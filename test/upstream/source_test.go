package upstream

import (
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A name is an import path and a declaration, as in k8s.io/kubernetes/pkg/kubelet.Kubelet.Run.
type name string

func (n name) importPath() string {
	last := strings.LastIndexByte(string(n), '/') + 1
	base, _, _ := strings.Cut(string(n[last:]), ".")
	return string(n[:last]) + base
}

// A declaration is all that a package declares under one name, for whichever platform.
type declaration struct {
	place string
	code  string // its tokens, without comments and layout
}

func (d declaration) hash() string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(d.code))) }

// readDeclarations looks the names up in the module versions that go.mod selects. It leaves out those that do not exist.
func readDeclarations(t *testing.T, names []name) map[name]declaration {
	var paths []string
	for _, n := range names {
		paths = append(paths, n.importPath())
	}
	list := exec.Command("go", append([]string{"list", "-e", "-find", "-f", "{{.ImportPath}} {{.Dir}}"}, paths...)...)
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	found := map[name]declaration{}
	for line := range strings.Lines(string(out)) {
		path, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		entries, _ := os.ReadDir(dir) // a package that is gone declares nothing
		for _, entry := range entries {
			if !strings.HasSuffix(entry.Name(), ".go") || strings.HasSuffix(entry.Name(), "_test.go") {
				continue
			}
			file := filepath.Join(dir, entry.Name())
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			positions := token.NewFileSet()
			parsed, err := parser.ParseFile(positions, file, text, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			eachDeclaration(parsed, func(declared string, node ast.Node) {
				if n := name(path + "." + declared); slices.Contains(names, n) {
					start, end := positions.Position(node.Pos()), positions.Position(node.End())
					found[n] = declaration{fmt.Sprint(file, ":", start.Line), found[n].code + tokens(text[start.Offset:end.Offset])}
				}
			})
		}
	}
	return found
}

// eachDeclaration visits the functions, methods, variables and constants.
func eachDeclaration(file *ast.File, visit func(string, ast.Node)) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			visit(receiver(node)+node.Name.Name, node)
			return false
		case *ast.ValueSpec:
			for _, declared := range node.Names {
				visit(declared.Name, node)
			}
			return false
		}
		return true
	})
}

// receiver is "T." for a method of T, *T or T[P].
func receiver(f *ast.FuncDecl) string {
	if f.Recv != nil {
		for node := range ast.Preorder(f.Recv.List[0].Type) {
			if ident, ok := node.(*ast.Ident); ok {
				return ident.Name + "."
			}
		}
	}
	return ""
}

// tokens drops the commas and semicolons too, as line breaks add some.
func tokens(code []byte) string {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(code)), code, nil, 0)
	var text strings.Builder
	for {
		switch _, kind, literal := s.Scan(); {
		case kind == token.EOF:
			return text.String()
		case kind == token.COMMA, kind == token.SEMICOLON:
		case literal != "":
			text.WriteString(literal + " ")
		default:
			text.WriteString(kind.String() + " ")
		}
	}
}

func TestOnlyCodeCounts(t *testing.T) {
	const original = `func f() { g(a, "// b") }`
	for other, same := range map[string]bool{
		"func f() {\n\t// why\n\tg(\n\t\ta, /* how */\n\t\t\"// b\",\n\t)\n}": true,
		`func f() { g(a, "// c") }`:    false,
		`func f() { g(&a, "// b") }`:   false,
		`func f() { go g(a, "// b") }`: false,
	} {
		if (tokens([]byte(other)) == tokens([]byte(original))) != same {
			t.Errorf("%s counts as the same: %t, want %t", other, !same, same)
		}
	}
}
