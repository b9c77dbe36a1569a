package component

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/samyfodil/wazy/component/wit"

	h "github.com/lite/lite/test/harness"
)

func bindWorld(t *testing.T, files fstest.MapFS, world string) error {
	t.Helper()
	files["wit/world.wit"] = &fstest.MapFile{Data: []byte("package lite:test;\n" + world)}
	described, err := wit.ParseFS(files, "wit")
	if err != nil {
		t.Fatal(err)
	}
	return (&Program{tags: wit.Tags{}, byName: map[string]uint32{}}).bindImports(described.Worlds[0].Imports)
}

func TestEveryStableFunctionOfWASIIsThere(t *testing.T) {
	published, files := os.DirFS(filepath.Join(h.ComponentTools(t), "lib/wit/builtin/0.2.12")), fstest.MapFS{}
	for _, name := range h.Must(fs.Glob(published, "*/*.wit")) {
		files["wit/deps/"+name] = &fstest.MapFile{Data: h.Must(fs.ReadFile(published, name))}
	}
	if err := bindWorld(t, files, "world all { include wasi:cli/imports@0.2.12; include wasi:http/imports@0.2.12; }"); err != nil {
		t.Error(err)
	}
}

func TestAnImportThatLiteLacksIsNamed(t *testing.T) {
	random := func(version, function string) string {
		return "world w { import wasi:random/random@" + version + "; } package wasi:random@" + version + " { interface random { " + function + "; } }"
	}
	for world, want := range map[string]string{
		random("0.2.0", "get-random-u64: func() -> u64"):                                    "",
		random("0.2.99", "get-random-u64: func() -> u64"):                                   "",
		random("0.3.0", "get-random-u64: func() -> u64"):                                    "wasi:random/random@0.3.0:",
		random("0.2.99", "get-random-u128: func() -> u64"):                                  "wasi:random/random@0.2.99#get-random-u128",
		random("0.2.0", "get-random-u64: func() -> string"):                                 "#get-random-u64 in that form",
		random("0.2.0", "get-random-u64: func(seed: u64) -> u64"):                           "#get-random-u64 in that form",
		"world w { import gpio: func(); import pins: interface { read: func() -> bool; } }": "gpio, pins",
		`world w { import wasi:config/store@0.2.0-rc.1; } package wasi:config@0.2.0-rc.1 { interface store {
			variant error { upstream(string), io(string) }
			get: func(key: string) -> result<option<string>, error>;
			get-all: func() -> result<list<tuple<string, string>>, error>; } }`: "",
	} {
		if err := bindWorld(t, fstest.MapFS{}, world); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", world, err, want)
		}
	}
}
