package upgrade

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/status"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// device has real files and a real database. Its service is the word in its program, and stores a key at each start.
type device struct {
	t             *testing.T
	work          workDir
	dir           datadir.Dir
	program, unit string
	running       bool
	// acknowledged are the keys that the old program has stored.
	acknowledged []string
}

func newDevice(t *testing.T, next string) *device {
	root := t.TempDir()
	d := &device{t: t, work: workDir(root + "/lib"), dir: datadir.Dir(root + "/data"), program: root + "/bin/lite", unit: root + "/unit"}
	for path, content := range map[string]string{
		d.program: "old", d.work.previous(): "old", d.work.next(): next, d.unit: "old", d.dir.Join("pki", "server-ca.key"): "key",
		d.dir.Join("format"): "1\n",
	} {
		write(t, path, content)
	}
	must(t, d.start())
	units, _ := readAll(d.unit)
	must(t, d.work.save(plan{Stage: prepared, DataDir: d.dir, Timeout: time.Minute, Units: units, Healthy: []string{"node"}}))
	return d
}

func (d *device) withStore(use func(clientv3.KV)) {
	_, err := backup.Resume(d.dir)
	must(d.t, err)
	options := backup.StoreOptions(d.dir)
	options.Log = slog.New(slog.DiscardHandler)
	store, err := sqlite.Open(d.t.Context(), options)
	must(d.t, err)
	client := store.NewClient()
	use(client.KV)
	_ = client.Close()
	must(d.t, store.Close())
}

func (d *device) start() error {
	program := read(d.program)
	if program == "dead" {
		return errors.New("it cannot start")
	} else if program == "old" && read(d.dir.Join("format")) != "1\n" {
		d.t.Error("the old program meets the new one's data")
	}
	key := fmt.Sprint("/registry/", program, len(d.acknowledged))
	d.withStore(func(kv clientv3.KV) {
		_, err := kv.Put(d.t.Context(), key, "")
		must(d.t, err)
	})
	if d.running = true; program == "old" {
		d.acknowledged = append(d.acknowledged, key)
	} else {
		write(d.t, d.dir.Join("format"), "2\n")
	}
	return nil
}

func (d *device) install(context.Context) error {
	write(d.t, d.unit, "new")
	return d.start()
}

func (d *device) release()           {}
func (d *device) shuttingDown() bool { return false }
func (d *device) stop() error        { d.running = false; return nil }

func (d *device) state() (bool, string) {
	if read(d.program) == "crashing" {
		return false, "it has crashed"
	}
	return d.running, ""
}

func (d *device) status(context.Context) (r status.Report) {
	r.State = status.Ready
	if read(d.program) == "nodeless" {
		r.AddPart("node", []string{"the kubelet does not run"})
	}
	return r
}

// guard runs one, and cuts the power after so many steps.
func (d *device) guard(steps int) (cut bool) {
	type powerCut struct{}
	step = func() {
		if steps--; steps == -1 {
			panic(powerCut{})
		}
	}
	defer func() {
		step = func() {}
		if cause := recover(); cause != nil {
			if _, cut = cause.(powerCut); !cut {
				panic(cause)
			}
			d.running = false
		}
	}()
	p, _, err := d.work.load()
	must(d.t, err)
	must(d.t, (&guard{plan: p, work: d.work, program: d.program, service: d, log: slog.New(slog.DiscardHandler)}).run(d.t.Context()))
	return false
}

func TestAnUpgradeEndsWellWhereverThePowerFails(t *testing.T) {
	watchEvery = time.Millisecond
	for next, reason := range map[string]string{"good": "", "dead": "cannot start", "crashing": "has crashed", "nodeless": "kubelet"} {
		steps := 0
		for cut := true; cut; steps++ {
			d := newDevice(t, next)
			if cut = d.guard(steps); cut {
				// At the boot, the guard comes first, and then systemd starts whatever is in place.
				if d.guard(-1); !d.running {
					must(t, d.start())
				}
			}
			var keys []string
			d.withStore(func(kv clientv3.KV) {
				all, err := kv.Get(t.Context(), "/registry/", clientv3.WithPrefix())
				must(t, err)
				for _, kv := range all.Kvs {
					keys = append(keys, string(kv.Key))
				}
			})
			got, note := []string{read(d.program), read(d.unit)}, read(d.dir.Upgrade())
			good := slices.Equal(got, []string{"old", "old"}) && slices.Equal(keys, d.acknowledged) && strings.Contains(note, reason)
			if next == "good" {
				good = slices.Equal(got, []string{"good", "new"}) && slices.Contains(keys, d.acknowledged[0]) && strings.Contains(note, `"done"`)
			}
			if !good || !d.running {
				t.Fatalf("%s, cut after %d steps: %v with %v, running: %t, %s", next, steps, got, keys, d.running, note)
			}
		}
		if steps < 8 {
			t.Errorf("%s has only %d steps", next, steps)
		}
	}
}

func TestABinaryThatTakesTheMachineDownIsGivenUp(t *testing.T) {
	d := newDevice(t, "good")
	for boots, steps := 0, 5; d.guard(steps) && boots < 10; boots++ {
		if steps = 3; boots == mostStarts-1 {
			steps = -1
		}
	}
	if read(d.program) != "old" || !strings.Contains(read(d.dir.Upgrade()), "took the machine down") {
		t.Errorf("%s: %s", read(d.program), read(d.dir.Upgrade()))
	}
}

func TestTheDataStaysWhileTheBinaryCannotGoBack(t *testing.T) {
	d := newDevice(t, "crashing")
	must(t, os.Remove(d.work.previous()))
	p, _, err := d.work.load()
	must(t, err)
	g := guard{plan: p, work: d.work, program: d.program, service: d, log: slog.New(slog.DiscardHandler)}
	if err := g.run(t.Context()); !errors.Is(err, os.ErrNotExist) {
		t.Fatal(err)
	}
	if changes, err := backup.Changes(t.Context(), g.Backup, d.dir); len(changes) != 1 || read(d.dir.Join("format")) != "2\n" {
		t.Errorf("the data has gone back under the new binary: %v, %v", changes, err)
	}
	var r status.Report
	if lastrun.ReportUpgrade(&r, d.dir); r.Upgrade.State != status.UpgradeStuck || !strings.Contains(r.Warnings[0], d.work.previous()) {
		t.Errorf("status has %+v, and warns %q", r.Upgrade, r.Warnings)
	}
}

func TestAPreviousBinaryThatDoesNotStartIsRecorded(t *testing.T) {
	for previous, down := range map[string]bool{"old": false, "dead": true} {
		d := newDevice(t, "crashing")
		write(t, d.work.previous(), previous)
		d.guard(-1)
		if p, _, err := d.work.load(); p.Stage != undone || p.Down != down {
			t.Errorf("%s: %+v, %v", previous, p, err)
		}
	}
}

func TestVersionsGoForwardOneMinorAtATime(t *testing.T) {
	from := release{"v1.4.0", "v1.37.2"}
	for to, want := range map[release]string{
		{"v1.4.0", "v1.37.2"}: "", {"v1.10.0", "v1.38.0"}: "", {"1234abc", "v1.37.0"}: "",
		{"v1.3.9", "v1.37.2"}: "older", {"v2.0.0", "v1.36.9"}: "older", {"v2.0.0", "v1.39.0"}: "1.38",
	} {
		if err := checkStep(from, to); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: %v", to, err)
		}
	}
}
