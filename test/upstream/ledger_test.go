// Package upstream holds the ledger of the places where lite depends on how upstream works inside.
package upstream

import (
	"bytes"
	"flag"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

const (
	root       = "../.."
	ledgerFile = "ledger.yaml"
)

var update = flag.Bool("update", false, "record the current hashes in "+ledgerFile)

// An entry is one file of ours. The ledger's header explains the fields.
type entry struct {
	Why     string
	Follows map[name]string
	Matches map[string]name
	Unsafe  bool
}

func readLedger(t *testing.T) (ledger map[string]entry, text []byte) {
	text, err := os.ReadFile(ledgerFile)
	if err != nil {
		t.Fatal(err)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&ledger); err != nil {
		t.Fatalf("%s: %v", ledgerFile, err)
	}
	return ledger, text
}

func TestUpstreamIsAsRecorded(t *testing.T) {
	ledger, text := readLedger(t)
	var names []name
	for _, e := range ledger {
		names = slices.AppendSeq(slices.AppendSeq(names, maps.Keys(e.Follows)), maps.Values(e.Matches))
	}
	source := readDeclarations(t, names)

	for _, file := range slices.Sorted(maps.Keys(ledger)) {
		e := ledger[file]
		revisit := "\nRevisit " + file + ": " + e.Why + "\n"
		for _, n := range slices.Sorted(maps.Keys(e.Follows)) {
			switch now, found := source[n]; {
			case !found:
				t.Errorf("%s is gone.%sThen name its successor in test/upstream/%s.", n, revisit, ledgerFile)
			case now.hash() == e.Follows[n]:
			case *update:
				line := regexp.MustCompile(`(?m)^( +` + regexp.QuoteMeta(string(n)) + `:).*$`)
				text = line.ReplaceAll(text, []byte("$1 "+now.hash()))
			default:
				t.Errorf("%s has changed, at %s.%sThen record the new hash: go test ./test/upstream -update", n, now.place, revisit)
			}
		}
		for _, phrase := range slices.Sorted(maps.Keys(e.Matches)) {
			if n := e.Matches[phrase]; !strings.Contains(source[n].code, phrase) {
				t.Errorf("%s no longer says %q.%sThen correct test/upstream/%s.", n, phrase, revisit, ledgerFile)
			}
		}
	}
	if *update {
		if err := os.WriteFile(ledgerFile, text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEntriesDescribeOurFiles(t *testing.T) {
	ledger, _ := readLedger(t)
	for file, e := range ledger {
		ours, err := os.ReadFile(filepath.Join(root, file))
		if err != nil {
			t.Errorf("%s is listed but missing: rename or remove its entry in test/upstream/%s", file, ledgerFile)
			continue
		}
		if e.Why == "" || len(e.Follows)+len(e.Matches) == 0 && !e.Unsafe {
			t.Errorf("the entry of %s needs a why, and one of follows, matches and unsafe", file)
		}
		if e.Unsafe && !importsUnsafe(t, filepath.Join(root, file)) {
			t.Errorf("%s no longer imports unsafe: correct its entry in test/upstream/%s", file, ledgerFile)
		}
		for phrase := range e.Matches {
			if !bytes.Contains(ours, []byte(phrase)) {
				t.Errorf("%s no longer matches %q: correct its entry in test/upstream/%s", file, phrase, ledgerFile)
			}
		}
	}
}

// The compiler accepts go:linkname only in a file that imports unsafe, so this finds both.
func TestEveryUseOfUnsafeIsListed(t *testing.T) {
	ledger, _ := readLedger(t)
	err := fs.WalkDir(os.DirFS(root), ".", func(file string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && (file == "bin" || file != "." && strings.HasPrefix(file, ".")):
			return fs.SkipDir
		case strings.HasSuffix(file, ".go") && !ledger[file].Unsafe && importsUnsafe(t, filepath.Join(root, file)):
			t.Errorf("%s uses unsafe or go:linkname: list it in test/upstream/%s, with `unsafe: true`", file, ledgerFile)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func importsUnsafe(t *testing.T, path string) bool {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, imported := range file.Imports {
		if imported.Path.Value == `"unsafe"` {
			return true
		}
	}
	return false
}
