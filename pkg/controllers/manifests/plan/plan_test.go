package plan

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

var (
	configMapKind = parse.Kind{Kind: "ConfigMap"}
	claimKind     = parse.Kind{Kind: "PersistentVolumeClaim"}
	widgetKind    = parse.Kind{Group: "x.io", Kind: "Widget"}
)

func scope(kind parse.Kind) (namespaced, known bool) {
	return kind != parse.Namespace && kind != parse.CRD, kind != widgetKind
}

func cm(name string) parse.Key {
	return parse.Key{Kind: configMapKind, Namespace: "default", Name: name}
}

func file(path string, keys ...parse.Key) source.File {
	content := &source.Content{}
	for i, key := range keys {
		content.Objects = append(content.Objects, parse.Object{Key: key, Line: i + 1})
	}
	return source.File{Path: path, Content: content}
}

func broken(path string) source.File {
	return source.File{Path: path, Content: source.FromBytes([]byte("a: b: c"))}
}

func skipped(f source.File) source.File {
	f.Skipped = true
	return f
}

func dir(path string, files ...source.File) source.Dir { return source.Dir{Path: path, Files: files} }

func created(dir, file string) Live { return Live{Origin: Origin{dir, file}, Created: true} }

func marked(live Live, prune string) Live {
	live.Prune = prune
	return live
}

// show renders a plan as "verb name" pairs.
func show(p Plan) string {
	var parts []string
	for _, t := range p.Apply {
		parts = append(parts, "apply "+t.Key.Name+" from "+t.Origin.String())
	}
	for _, key := range p.Delete {
		parts = append(parts, "delete "+key.Name)
	}
	for _, key := range p.Release {
		parts = append(parts, "release "+key.Name)
	}
	for _, h := range p.Held {
		parts = append(parts, string(h.Reason)+" "+h.Key.Name)
	}
	if p.Wait > 0 {
		parts = append(parts, "wait "+p.Wait.String())
	}
	return strings.Join(parts, ", ")
}

func TestDecide(t *testing.T) {
	type lives = map[parse.Key]Live
	var (
		other     = file("other.yaml")
		a         = lives{cm("a"): created("/m", "a.yaml")}
		namespace = parse.Key{Kind: parse.Namespace, Name: "default"}
		claim     = parse.Key{Kind: claimKind, Namespace: "default", Name: "claim"}
		crd       = parse.Key{Kind: parse.CRD, Name: "widgets.x.io"}
		widget    = parse.Key{Kind: widgetKind, Namespace: "x", Name: "w"}
		one       = func(files ...source.File) []source.Dir { return []source.Dir{dir("/m", files...)} }
	)
	for _, test := range []struct {
		name string
		dirs []source.Dir
		in   Input
		want string
	}{
		{"left", one(other), Input{Live: a}, "delete a"},
		{"not quiet", one(other), Input{Live: a, Quiet: time.Second}, "wait 4s"},
		{"last file", one(), Input{Live: a, Quiet: 10 * time.Second}, "wait 20s"},
		{"moved", one(file("b.yaml", cm("a"))), Input{Live: a}, "apply a from /m/b.yaml"},
		{"adopted", one(other), Input{Live: lives{cm("a"): {Origin: Origin{"/m", "a.yaml"}}}}, "release a"},
		{"declared twice", one(file("a.yaml", cm("a")), file("b.yaml", cm("a"))), Input{Live: a}, ""},
		{"own file broken", one(broken("a.yaml")), Input{Live: a, Confirmed: true}, "FileUnreadable a"},
		{"other file broken", one(broken("b.yaml")), Input{Live: a}, "MayHaveMoved a"},
		{"other file broken, confirmed", one(broken("b.yaml")), Input{Live: a, Confirmed: true}, "delete a"},
		{"folder unreadable", one(broken("sub")), Input{Live: lives{cm("a"): created("/m", "sub/a.yaml")}}, "FileUnreadable a"},
		{"own file skipped", one(skipped(file("a.yaml"))), Input{Live: a}, "FileSkipped a"},
		{"moved into a skipped file", one(skipped(file("b.yaml", cm("a")))), Input{Live: a}, "FileSkipped a"},
		{"unrelated file skipped", one(skipped(file("b.yaml", cm("b")))), Input{Live: a}, "delete a"},
		{"copied out of a skipped file", one(skipped(file("a.yaml", cm("a"))), file("b.yaml", cm("a"))), Input{Live: a}, "FileSkipped a"},
		{
			"successor is refused", one(file("a.yaml", cm("b"))), Input{Live: a, Unapplied: map[parse.Key]bool{cm("b"): true}},
			"apply b from /m/a.yaml, FileFailing a",
		},
		{"directory missing", []source.Dir{{Path: "/m", Err: fs.ErrNotExist}}, Input{Live: a}, "DirectoryMissing a"},
		{"directory not configured", []source.Dir{dir("/n", other)}, Input{Live: a}, "DirectoryNotConfigured a"},
		{"hold outlasts its cause", one(other), Input{Live: a, Holds: map[string]Reason{"/m": DirEmpty}}, "DirectoryEmpty a"},
		{
			"seen since the hold", one(other),
			Input{Live: a, Holds: map[string]Reason{"/m": DirEmpty}, Vouched: map[parse.Key]bool{cm("a"): true}}, "delete a",
		},
		{
			"left the bundle", []source.Dir{dir(source.Bundled)}, Input{
				Live: lives{cm("a"): created(source.Bundled, "a.yaml")}, Quiet: QuietPeriod,
			}, "delete a",
		},
		{
			"marked to keep", one(other),
			Input{Live: lives{cm("a"): marked(a[cm("a")], "false")}, Confirmed: true, ConfirmedProtected: true}, "MarkedKeep a",
		},
		{"protected", one(other), Input{Live: lives{claim: created("/m", "a.yaml")}, Confirmed: true}, "ProtectedKind claim"},
		{
			"protected but marked, contents first", one(other),
			Input{Live: lives{namespace: marked(a[cm("a")], "true"), cm("a"): a[cm("a")]}}, "delete a, delete default",
		},
		{
			"namespace holds a claim", one(other),
			Input{Live: lives{namespace: marked(a[cm("a")], "true"), claim: a[cm("a")]}}, "ProtectedKind claim, InUse default",
		},
		{
			"CRD has a declared object", one(file("w.yaml", widget)),
			Input{Live: lives{crd: marked(a[cm("a")], "true")}, Defined: map[string]parse.Kind{crd.Name: widgetKind}},
			"apply w from /m/w.yaml, InUse widgets.x.io",
		},
		{
			"later directory wins", []source.Dir{dir("/l", file("a.yaml", cm("a"))), dir("/m", file("a.yaml", cm("a")))},
			Input{}, "apply a from /m/a.yaml",
		},
		{"override removed", []source.Dir{dir("/l", file("a.yaml", cm("a"))), dir("/m", other)}, Input{Live: a}, "apply a from /l/a.yaml"},
		{
			"override just removed", []source.Dir{dir("/l", file("a.yaml", cm("a"))), dir("/m", other)},
			Input{Live: a, Quiet: time.Second}, "wait 4s",
		},
		{
			"override broken", []source.Dir{dir("/l", file("a.yaml", cm("a"))), dir("/m", broken("a.yaml"))},
			Input{Live: a}, "FileUnreadable a",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			test.in.Declared = Declare(test.dirs, scope)
			if test.in.Quiet == 0 {
				test.in.Quiet = time.Hour
			}
			if got := show(Decide(test.in)); got != test.want {
				t.Errorf(" got %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestDeclareOrdersAndNames(t *testing.T) {
	f := file("a.yaml",
		parse.Key{Kind: parse.Kind{Group: admission, Kind: "ValidatingWebhookConfiguration"}, Name: "hook"},
		parse.Key{Kind: widgetKind, Namespace: "x", Name: "w"},
		parse.Key{Kind: configMapKind, Name: "c"},
		parse.Key{Kind: parse.CRD, Namespace: "x", Name: "widgets.x.io"})
	f.Objects[3].Defines = &parse.Definition{Kind: widgetKind}
	var got []string
	for _, target := range Declare([]source.Dir{dir("/m", f)}, scope).Targets {
		got = append(got, target.Key.Namespace+"/"+target.Key.Name)
	}
	if want := []string{"/widgets.x.io", "default/c", "/w", "default/hook"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDuplicatesNameEachOther(t *testing.T) {
	bare := parse.Key{Kind: configMapKind, Name: "a"}
	var got []string
	Declare([]source.Dir{dir("/m", file("a.yaml", cm("a")), file("b.yaml", cm("b"), bare))}, scope).
		DuplicateErrors(func(t *Target, message string) { got = append(got, t.Place()+" "+strings.Split(message, ",")[0]) })
	if want := []string{"/m/a.yaml:1 also declared in /m/b.yaml:2", "/m/b.yaml:2 also declared in /m/a.yaml:1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSuspect(t *testing.T) {
	at := func(device, inode uint64, files ...source.File) *source.Dir {
		return &source.Dir{Path: "/m", ID: source.ID{Device: device, Inode: inode}, Files: files}
	}
	f := file("a.yaml")
	for name, test := range map[string]struct {
		before, now *source.Dir
		want        Reason
	}{
		"filled at start":         {nil, at(1, 1, f), ""},
		"empty at start":          {nil, at(1, 1), DirEmpty},
		"last file deleted":       {at(1, 1, f), at(1, 1), ""},
		"replaced by a full one":  {at(1, 1, f), at(1, 2, f), ""},
		"replaced by an empty":    {at(1, 1, f), at(1, 2), DirEmpty},
		"unmounted, files remain": {at(1, 1, f), at(2, 1, f), DirUnmounted},
		"missing":                 {at(1, 1, f), &source.Dir{Err: fs.ErrNotExist}, DirMissing},
		"unreadable":              {at(1, 1, f), &source.Dir{Err: fs.ErrPermission}, DirUnreadable},
	} {
		if got := Suspect(test.before, *test.now); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// BenchmarkPlan measures what any change to a file costs beyond that file.
func BenchmarkPlan(b *testing.B) {
	for _, count := range []int{100, 1000} {
		d, live := dir("/m"), map[parse.Key]Live{}
		for i := range count {
			path := fmt.Sprint(i, ".yaml")
			var keys []parse.Key
			for j := range 10 {
				keys = append(keys, cm(fmt.Sprint(i, "-", j)))
				live[keys[j]] = created("/m", path)
			}
			d.Files = append(d.Files, file(path, keys...))
		}
		b.Run(fmt.Sprintf("objects=%d", len(live)), func(b *testing.B) {
			for b.Loop() {
				Decide(Input{Declared: Declare([]source.Dir{d}, scope), Live: live})
			}
		})
	}
}

func TestAChartComesAfterItsConfigAndOutlivesCustomObjects(t *testing.T) {
	var (
		release = parse.Key{Kind: parse.HelmChart, Namespace: "x", Name: "chart"}
		config  = parse.Kind{Group: parse.HelmChart.Group, Kind: "HelmChartConfig"}
		widget  = parse.Key{Kind: widgetKind, Namespace: "x", Name: "w"}
		guarded = created("/m", "a.yaml")
	)
	if Rank(config) >= Rank(release.Kind) {
		t.Error("a HelmChart is applied before its HelmChartConfig")
	}
	guarded.Finalizers = "x.io/cleanup"
	in := Input{
		Declared: Declare([]source.Dir{dir("/m", file("other.yaml"))}, scope), Quiet: time.Minute,
		Live: map[parse.Key]Live{release: guarded, widget: guarded, cm("a"): created("/m", "a.yaml")},
	}
	if got := show(Decide(in)); got != "delete w, AwaitsFinalizers chart, AwaitsFinalizers a" {
		t.Errorf("got %s", got)
	}
	delete(in.Live, widget)
	if got := show(Decide(in)); got != "delete chart, AwaitsFinalizers a" {
		t.Errorf("got %s", got)
	}
}
