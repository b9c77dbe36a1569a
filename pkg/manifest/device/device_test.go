package device

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/sops"
)

const header = "# lite.internal/fill\n"

func TestValuesStayText(t *testing.T) {
	d := &Device{Name: "shop-7", Labels: map[string]string{"example.com/zone": "no"}, ValuesFile: filepath.Join(t.TempDir(), "v.yaml")}
	if err := os.WriteFile(d.ValuesFile, []byte("pin: 007\nodd: \"x\\n---\\nkind: [\\\"$(device.name)\"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	got, _, err := d.Decode("a.yaml", strings.NewReader(header+`{$(device.name): $(device.labels.example.com/zone), pin: $(device.values.pin),
  odd: $(device.values.odd), default: "a$(device.values.none:-b c)", others: '$(HOME) ${X} $$(device.name)', number: 1, flag: yes}`))
	if err != nil {
		t.Fatal(err)
	}
	want := []any{map[string]any{
		"shop-7": "no", "pin": "007", "odd": "x\n---\nkind: [\"$(device.name)", "default": "ab c",
		"others": "$(HOME) ${X} $(device.name)", "number": 1, "flag": true,
	}}
	if values, err := parse.Values(got); err != nil || !reflect.DeepEqual(values, want) {
		t.Errorf("got %v, %v", values, err)
	}

	for text, want := range map[string]string{
		"a: 1\nb: $(device.values.none)": "line 3: $(device.values.none): this device has none: add none to " + d.ValuesFile,
		"a: $(device.labels.none)":       "--node-label none=VALUE",
		"a: $(device.nmae)":              "write device.name",
		"a: [":                           "invalid YAML",
	} {
		if _, _, err := d.Decode("a.yaml", strings.NewReader(header+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestMayDecode(t *testing.T) {
	for text, want := range map[string]bool{
		header + "a: b": true, "# about\r\n\r\n---\r\n# lite.internal/fill\r\na: b": true,
		"a: $(device.name)\n": false, "a: |\n  x\n" + header: false,
	} {
		if MayDecode(strings.NewReader(text)) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
	for before := 16<<10 - 30; before < 16<<10+5; before++ {
		if !MayDecode(strings.NewReader(strings.Repeat(" ", before) + sops.Mark)) {
			t.Errorf("the mark is missed after %d bytes", before)
		}
	}
}

func TestPercentilesAreEvenAndFixed(t *testing.T) {
	within := 0
	for i := range 10_000 {
		if p := (&Device{Name: fmt.Sprint("shop-", i)}).Percentile(); p < 1 || p > 100 {
			t.Fatal(p)
		} else if p <= 10 {
			within++
		}
	}
	if within < 900 || within > 1100 {
		t.Errorf("a rollout of 10%% has %d of 10,000 devices", within)
	}
	// A release must not reshuffle the canaries.
	if p := (&Device{Name: "dev1"}).Percentile(); p != 80 {
		t.Error(p)
	}
}

// PowerShell's > writes UTF-16.
func TestFilesInUTF16(t *testing.T) {
	d := &Device{Name: "shop-7", KeyFile: "../sops/testdata/age.key"}
	secret, _ := os.ReadFile("../sops/testdata/encrypted/part.yaml")
	for text, want := range map[string]string{header + "a: $(device.name)\n": "shop-7", string(secret): "hunter2"} {
		saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		got, encrypted, err := d.Decode("a.yaml", strings.NewReader(saved))
		if !MayDecode(strings.NewReader(saved)) || !strings.Contains(string(got), want) || encrypted != (want == "hunter2") {
			t.Errorf("want %s, got %q, %v, %v", want, got, encrypted, err)
		}
	}
}

func TestAnEncryptedOptInIsNotOverlooked(t *testing.T) {
	d := &Device{Name: "shop-7", KeyFile: "../sops/testdata/age.key"}
	sealed, _ := os.ReadFile("testdata/sealed.yaml")
	got, _, err := d.Decode("a.yaml", strings.NewReader(string(sealed)))
	if err == nil || !strings.Contains(err.Error(), "add the first line") {
		t.Errorf("got %q, %v", got, err)
	}
	if got, _, err := d.Decode("a.yaml", strings.NewReader(header+string(sealed))); !strings.Contains(string(got), "shop-7") {
		t.Errorf("got %q, %v", got, err)
	}
}
