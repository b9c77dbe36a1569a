package parse

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	kubectlyaml "sigs.k8s.io/yaml"
)

const header = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"

const twoObjects = header + `data:
  script: |
    grüß
    dich 🙂
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: b, namespace: shop}
`

func mustParse(t *testing.T, text string) []Object {
	t.Helper()
	objects, faults := File([]byte(text))
	if len(faults) > 0 {
		t.Fatalf("unexpected errors: %v", faults)
	}
	return objects
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(twoObjects, "\n", "\r\n")
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(crlf)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := mustParse(t, twoObjects)
	if len(want) != 2 || want[1].Key.String() != "Deployment.apps/shop/b" || want[1].Line != 10 {
		t.Fatalf("the clean file gives %+v", want)
	}
	for name, text := range map[string]string{
		"UTF-8 mark":        "\uFEFF" + twoObjects,
		"mark on each part": "\uFEFF" + strings.Replace(twoObjects, "---", "\uFEFF---", 1),
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(twoObjects, "\n", "\r"),
		"CRLF twice":        strings.ReplaceAll(twoObjects, "\n", "\r\r\n"),
		"no final newline":  strings.TrimSuffix(twoObjects, "\n"),
		"UTF-16 LE":         encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16 BE":         encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustParse(t, text); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestLayouts(t *testing.T) {
	object := func(name string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"}}`
	}
	for name, test := range map[string]struct{ text, want string }{
		"comments only":   {"# nothing\n\n---\n# here\n", ""},
		"empty documents": {"---\n---\n" + header + "---\nnull\n--- # end\n", "a:3"},
		"end markers":     {"%YAML 1.2\n---\n" + header + "...\n", "a:3"},
		"inline start":    {"--- " + object("a") + "\n--- " + object("b"), "a:1 b:2"},
		"flow style":      {"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", "a:1"},
		"JSON stream":     {object("a") + "\n\t" + object("b") + object("c"), "a:1 b:2 c:2"},
		"list":            {"apiVersion: v1\nkind: List\nitems:\n- " + object("a") + "\n- " + object("b"), "a:4 b:5"},
		"empty list":      {"apiVersion: v1\nkind: List\nitems: []\n", ""},
		"typed list":      {"apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n", "a:4"},
		"kind ends List":  {"apiVersion: x.io/v1\nkind: AllowList\nmetadata: {name: a}\nitems: [1]\n", "a:1"},
		"dashes in text":  {header + "data:\n  x: |\n    ---\n    y\n", "a:1"},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, o := range mustParse(t, test.text) {
				got = append(got, fmt.Sprintf("%s:%d", o.Key.Name, o.Line))
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %v, want %s", got, test.want)
			}
		})
	}
}

func TestValuesAreReadAsKubectlReadsThem(t *testing.T) {
	for _, value := range []string{
		"yes", "No", "on", "y", `"yes"`, "!!str yes", "true", "~", "", "0644", "0o644", "0x1F", "1_000", "1e3", "1.0", "1.10",
		"-0", "+5", "08", "9007199254740993", "18446744073709551615", "2024-01-02", "2024-01-02T03:04:05Z", "12:30:45",
		"!!binary aGk=", "!!float 1", "<<", "=", "'it''s'", `"\u00e9\t"`, ">-\n  a\n  b", "|+\n  a\n",
		"[&a {k: 1, l: 2}, *a, {<<: *a, l: 3}, {<<: [{k: 4}, *a]}]",
	} {
		text := header + "value: " + value + "\n"
		want, err := kubectlyaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		if got := mustParse(t, text)[0].JSON; string(got) != string(want) {
			t.Errorf("%s:\n got %s\nwant %s", value, got, want)
		}
	}
}

func TestNamesStayText(t *testing.T) {
	got := string(mustParse(t, header+"data: {on: a, 010: b, 1.10: c}")[0].JSON)
	if want := `"data":{"010":"b","1.10":"c","on":"a"}`; !strings.Contains(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestJSONEscapes(t *testing.T) {
	got := mustParse(t, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"x":"\ud83d\ude42\/","y":"no"},"z":null}`)
	if want := mustParse(t, header+"data: {x: 🙂/, y: 'no'}\nz:"); got[0].Hash != want[0].Hash {
		t.Errorf("got %s, want %s", got[0].JSON, want[0].JSON)
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
	for _, test := range []struct {
		text string
		line int
		want string
	}{
		{header + "data:\n\tx: y\n", 6, "indent with spaces"},
		{header + "---\n" + header + "data:\n  x: a: b\n", 11, "mapping values"},
		{header + "---\n@x\n", 6, "cannot start any token"},
		{header + "data:\n  x: [a\n  y: b\n", 6, "brackets"},
		{header + "data:\n  x: 'a\n", 6, "end of stream"},
		{header + "data:\n  x: a\n  x: b\n", 7, `duplicate field "x", first set on line 6`},
		{"```yaml\n" + header + "```\n", 1, "Markdown"},
		{"// mine\n{\n\"kind\": \"X\"\n}", 3, "JSON has none"},
		{strings.Replace(header, "kind: ", "kind:\u00a0", 1), 2, "no-break space"},
		{strings.Replace(header, "  ", "\u00a0\u00a0", 1), 4, "no-break space"},
		{header + header, 5, "put a line with ---"},
		{header + "data:\n  x: {{ .Values.x }}\n", 6, "template"},
		{header + "data:\n  x: caf\xe9\n", 6, "UTF-8"},
		{header + "\x00\x00\x00", 5, "NUL"},
		{"a\x00:\x00 \x00b\x00\n\x00", 1, "not text"},
		{"\xff\xfe\x00\x00a\x00\x00\x00", 1, "not text"},
		{header + "  annotations:\n    lite.internal/ignore-fields: 'spec.[a'\n", 6, "must list fields"},
		{header + "x: .inf\n", 5, "infinite"},
		{header + "  labels:\n    version: 1.0\n", 6, "metadata.labels.version must be text"},
		{header + "  annotations:\n    lite.internal/prune: false\n", 6, "put it in quotes"},
		{header + "  annotations:\n    lite.internal/prune: never\n", 6, `must be "true" or "false"`},
		{header + "  annotations:\n    lite.internal/prnue: 'false'\n", 6, "did you mean lite.internal/prune"},
		{header + "  labels:\n    lite.internal/prune: 'false'\n", 6, "move it out of labels"},
		{header + "  namespace: 2024\n", 5, "metadata.namespace must be text"},
		{"kind: ConfigMap\nmetadata: {name: a}\n", 1, "apiVersion is missing"},
		{"apiVersion: a/b/c\nkind: X\nmetadata: {name: a}\n", 1, "apiVersion must be like"},
		{"apiVersion: v1\nkind: X\nmetadata: {name: ../a}\n", 3, "metadata.name may not"},
		{"apiVersion: batch/v1\nkind: Job\nmetadata:\n  generateName: a-\n", 4, "set metadata.name"},
		{"# notes\njust text\n", 2, "not an object"},
		{"{\n\"kind\": \"X\",\n\"kind\": \"Y\"\n}", 3, `duplicate field "kind"`},
		{"{\n\"kind\": \"X\"\n\"a\": 1\n}", 3, "invalid JSON"},
		{"{\n\"kind\": \"X\",", 2, "ends too early"},
		{secret + "data:\n  password: hunter2!\n", 5, "data.password is not base64"},
		{secret + "stringData:\n  password: *hunter2\n", 5, "put it in quotes"},
		{secret + "stringData:\n  password: !hunter2\n", 5, "put it in quotes"},
		{secret + "stringData:\n  password: !!int hunter2\n", 5, "does not fit"},
		{secret + "type:\n  password: hunter2\n", 4, "type must be text"},
		{secret + "stringData:\n  password: [hunter2]\n", 5, "stringData.password must be text"},
	} {
		objects, faults := File([]byte(test.text))
		if len(objects) > 0 || len(faults) != 1 {
			t.Errorf("%q gives %d objects and errors %v, want one error", test.text, len(objects), faults)
		} else if f := faults[0]; f.Line != test.line || !strings.Contains(f.Message, test.want) || strings.Contains(f.Message, "hunter2") {
			t.Errorf("%q gives %q, want line %d and %q", test.text, f, test.line, test.want)
		}
	}
}

func TestEveryBadDocumentIsReported(t *testing.T) {
	if _, faults := File([]byte("a: b: c\n---\n" + header + "---\nkind: X\n")); len(faults) != 2 {
		t.Errorf("got %v, want two errors", faults)
	}
}

// The race detector makes these tests take minutes, and multiplies allocations. `make test-others` runs them without it.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads large files")
	}
}

func TestLimits(t *testing.T) {
	skipIfShort(t)
	laughs := header + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for name, text := range map[string]string{
		"size":          strings.Repeat("#", MaxFileSize+1),
		"one value":     header + "data:\n  x: " + strings.Repeat("x", 30<<20),
		"one block":     header + "data:\n  x: |\n" + strings.Repeat("    "+strings.Repeat("x", 1000)+"\n", 30<<10),
		"one object":    header + "data:\n  x: " + strings.Repeat("x", 3<<20),
		"aliases":       laughs,
		"long aliases":  header + "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]",
		"alias cycle":   header + "a: &a [*a]\n",
		"merge cycle":   header + "a: &a {<<: *a}\n",
		"nesting":       header + "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300),
		"deep nesting":  header + "a: " + strings.Repeat("[", 150_000),
		"deep JSON":     strings.Repeat(`{"a":`, 150_000),
		"many entries":  header + "a: [" + strings.Repeat("x,", 15<<20) + "]",
		"many objects":  strings.Repeat(header+"---\n", maxObjects+1),
		"many dashes":   strings.Repeat("- ", 15<<20),
		"many newlines": header + strings.Repeat("a:\n", 10<<20),
	} {
		t.Run(name, func(t *testing.T) {
			data := []byte(text)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, faults := File(data)
			runtime.ReadMemStats(&after)
			if len(faults) != 1 || !IsLimit(faults[0]) {
				t.Fatalf("got %v, want a limit", faults)
			}
			// The total ever allocated bounds the peak, and does not depend on timing.
			if total := (after.TotalAlloc - before.TotalAlloc) >> 20; total > 64 && name != "many objects" {
				t.Errorf("refusing it allocated %d MiB", total)
			}
		})
	}
}

func TestNormalForm(t *testing.T) {
	for name, test := range map[string]struct{ text, same string }{
		"exported object": {
			header + "  uid: x\n  resourceVersion: '7'\n  creationTimestamp: null\n  managedFields: []\n" +
				"  labels: {app: a, lite.internal/managed: 'true'}\n  annotations: {k: v, lite.internal/created: ConfigMap/default/a}\n",
			header + "  labels: {app: a}\n  annotations: {k: v}\n",
		},
		"other parts' annotations": {
			header + "  annotations: {lite.internal/simulate: fail, lite.internal/hash: x}\n",
			header + "  annotations: {lite.internal/simulate: fail}\n",
		},
		"stringData": {
			"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: eA==, b: eA==}, stringData: {b: hi}}",
			"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: eA==, b: aGk=}}",
		},
		"aggregated role": {
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r}, aggregationRule: {}, rules: []}",
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r}, aggregationRule: {}}",
		},
	} {
		if got, want := mustParse(t, test.text)[0], mustParse(t, test.same)[0]; got.Hash != want.Hash {
			t.Errorf("%s:\n got %s\nwant %s", name, got.JSON, want.JSON)
		}
	}
}

func TestLocate(t *testing.T) {
	text := header + `---
apiVersion: v1
kind: Pod
metadata:
  name: p
  labels:
    app: a
    app.kubernetes.io/name: b
spec:
  containers:
  - name: one
  - name: two
    ports:
    - containerPort: 80
      hostPrt: 1
`
	for path, want := range map[string]int{
		"":                                       6,
		"metadata.labels.app.kubernetes.io/name": 12,
		"metadata.labels[app]":                   11,
		"spec.containers[1].image":               16,
		"spec.containers[7].image":               14,
		`spec.containers[name="two"].ports[containerPort=80,protocol="TCP"].hostPrt`: 19,
	} {
		if got := Locate(strings.NewReader(text), 6, path); got != want {
			t.Errorf("%s is on line %d, want %d", path, got, want)
		}
	}
}

func TestRedact(t *testing.T) {
	secrets := SecretValues(map[string]any{"kind": "Secret", "data": map[string]any{"a": "aHVudGVyMgo=", "b": "YQ=="}})
	got := Redact(`data "hunter2\n", hunter2, aHVudGVyMgo= and "a" are invalid`, secrets)
	if want := `data "[redacted]", [redacted], [redacted] and "[redacted]" are invalid`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// FuzzFile checks that any input gives either errors or objects, and that an
// object's JSON reads back as the same object.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		twoObjects, "\xff\xfea\x00:\x00", header + "data: &a {<<: {k: v}, l: yes}\nx: *a\n",
		`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},"stringData":{"a":"b"}}]}`,
	} {
		f.Add([]byte(seed), "spec.a[0].b")
	}
	f.Fuzz(func(t *testing.T, data []byte, path string) {
		objects, faults := File(data)
		if len(objects) > 0 && len(faults) > 0 {
			t.Fatalf("both objects and errors: %v", faults)
		}
		for _, o := range objects {
			if o.Key.Name == "" || o.Key.Kind.Kind == "" || Locate(bytes.NewReader(data), o.Line, path) < 1 {
				t.Fatalf("incomplete object %+v", o)
			}
			again, faults := File(o.JSON)
			if len(again) != 1 {
				t.Fatalf("%s does not read back: %v", o.JSON, faults)
			}
			var first, second any
			if json.Unmarshal(o.JSON, &first) != nil || json.Unmarshal(again[0].JSON, &second) != nil || !reflect.DeepEqual(first, second) {
				t.Fatalf("%s reads back as %s", o.JSON, again[0].JSON)
			}
		}
	})
}

func TestLargeFilesAreStreamed(t *testing.T) {
	skipIfShort(t)
	const count, budget = 12, 2 << 20
	var documents []string
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": []any{}}
	for i := range count {
		object := map[string]any{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": fmt.Sprint("c", i)},
			"data": map[string]any{"text": strings.Repeat("- "+strings.Repeat("x", 900)+"\n\n", 1000)},
		}
		text, _ := kubectlyaml.Marshal(object)
		documents, list["items"] = append(documents, string(text)), append(list["items"].([]any), object)
	}
	asYAML, _ := kubectlyaml.Marshal(list)
	asJSON, _ := json.MarshalIndent(list, "", "    ")
	want := mustParse(t, strings.Join(documents, "---\n"))
	for name, text := range map[string]string{
		"documents": strings.Join(documents, "---\n"), "List": string(asYAML), "JSON": string(asJSON),
	} {
		objects, faults := Stream(strings.NewReader(text), budget)
		if len(objects) != count {
			t.Fatalf("%s: %d objects and errors %v", name, len(objects), faults)
		}
		kept := 0
		for i, o := range objects {
			kept += len(o.JSON)
			if o.Hash != want[i].Hash || kept > budget {
				t.Fatalf("%s: object %d differs, or %d bytes are kept", name, i, kept)
			}
		}
		again := Reread(strings.NewReader(text), objects[count-4].Line, budget)
		if len(again) != 3 || !bytes.Equal(again[0].JSON, want[count-4].JSON) {
			t.Errorf("%s: reading it again gives %d objects", name, len(again))
		}
	}
	if _, faults := File(asYAML[:len(asYAML)*3/4]); len(faults) == 0 {
		t.Error("a List that is cut off is accepted")
	}
}

func TestAListOfManySmallObjectsIsStreamed(t *testing.T) {
	skipIfShort(t)
	item := "- apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: a}\n  x: [" + strings.Repeat("1,", 200) + "]\n"
	if objects := mustParse(t, "apiVersion: v1\nitems:\n"+strings.Repeat(item, 1100)+"kind: List\n"); len(objects) != 1100 {
		t.Errorf("got %d objects", len(objects))
	}
}

func TestAnExportLosesWhatIsStale(t *testing.T) {
	for exported, want := range map[string]string{
		`{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {claimRef: {name: c, uid: u, resourceVersion: "1"}}}`:           `"claimRef":{"name":"c"}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, uid: u, ownerReferences: [{uid: o, controller: true}]}}`:                      `"metadata":{"name":"c"}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, ownerReferences: [{uid: written}]}}`:                                          `"uid":"written"`,
		`{apiVersion: v1, kind: Pod, metadata: {name: p, uid: u}, spec: {nodeName: old}}`:                                                    `"spec":{}`,
		`{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {manualSelector: true, selector: {matchLabels: {controller-uid: u}}}}`: `"controller-uid":"u"`,
	} {
		if got := string(mustParse(t, exported)[0].JSON); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s in it", exported, got, want)
		}
	}
}
