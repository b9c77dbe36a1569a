package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/lite/lite/pkg/datadir"
)

func addData(t *testing.T, s Source, content string) {
	t.Helper()
	write(t, s.DataDir.Join("storage", volume, "dir", "table"), content)
	write(t, s.DataDir.Join("images", "app.tar"), content)
}

func createWithVolumes(t *testing.T, s Source) Entry {
	t.Helper()
	e, err := s.Create(t.Context(), Manual, WithVolumes, nil)
	must(t, err)
	return e
}

func TestOnlyWhatNeedsItHasTheNewerFormat(t *testing.T) {
	s := cluster(t, t.TempDir(), "site")
	addData(t, s, "rows")
	if plain, whole := create(t, s, Manual), createWithVolumes(t, s); plain.Format != 1 || whole.Format != 2 || len(whole.Volumes) != 1 {
		t.Errorf("%+v\n%+v", plain.Header, whole.Header)
	}
}

func TestATrialRestoreLeavesTheLiveVolumesAlone(t *testing.T) {
	s := cluster(t, t.TempDir(), "site")
	s.Storage = t.TempDir()
	table := write(t, filepath.Join(s.Storage, volume, "table"), "then")
	archive := createWithVolumes(t, s).Path
	write(t, table, "now")
	trial := datadir.Dir(t.TempDir())
	_, err := restoreFile(t.Context(), archive, trial)
	must(t, err)
	if live, copied := files(t, s.Storage, volume), files(t, trial.Storage(), volume); live[volume+"/table"] != "now" || copied[volume+"/table"] != "then" {
		t.Errorf("the site has %v, and the trial %v", live, copied)
	}
}

func TestDamageInAVolumeChangesNothing(t *testing.T) {
	s := cluster(t, t.TempDir(), "site")
	addData(t, s, "the rows of a table")
	var whole bytes.Buffer
	c, err := s.Capture(t.Context(), "", WithVolumes, nil)
	must(t, err)
	must(t, c.writeTar(t.Context(), &whole, nil))
	for want, damaged := range map[string][]byte{
		"checksum":  bytes.Replace(whole.Bytes(), []byte("the rows of"), []byte("the cows of"), 1),
		"truncated": whole.Bytes()[:bytes.LastIndex(whole.Bytes(), []byte(endName))],
	} {
		var archive bytes.Buffer
		must(t, pack(&archive, nil, copyOf(bytes.NewReader(damaged))))
		target := cluster(t, t.TempDir(), "present")
		addData(t, target, "present")
		before := state(t, target)
		must(t, target.db().Close())
		_, err := restoreFile(t.Context(), write(t, filepath.Join(t.TempDir(), "archive"), archive.String()), target.DataDir)
		left, _ := os.ReadDir(target.DataDir.Storage())
		if err == nil || !strings.Contains(err.Error(), want) || !maps.Equal(stoppedState(t, target.DataDir), before) || len(left) != 1 {
			t.Errorf("%s: %v, and the storage directory has %v", want, err, left)
		}
	}
}

// busyNode has a pod that writes whenever anything is read, unless it is quiesced.
type busyNode struct {
	skipped, quiet, missing, dumped []string
	quiesced                        bool
}

func (n *busyNode) Skipped() []string          { return n.skipped }
func (n *busyNode) Quiet() []string            { return n.quiet }
func (n *busyNode) Missing() []string          { return n.missing }
func (n *busyNode) Ready(context.Context) bool { return true }
func (n *busyNode) Quiesce(context.Context) ([]string, func() error) {
	n.quiesced = true
	return n.dumped, func() error {
		n.quiesced = false
		return errors.New("the hook failed")
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestABackupSaysHowGoodItsCopyIs(t *testing.T) {
	s, node := cluster(t, t.TempDir(), "site"), &busyNode{skipped: []string{"shop_cache"}, quiet: []string{"shop_quiet"}}
	s.Node = node
	for _, claim := range []string{"busy", "cache", "idle", "quiet"} {
		write(t, s.DataDir.Join("storage", "pvc-1_shop_"+claim, "file"), "data of "+claim)
	}
	c, err := s.Capture(t.Context(), "", WithVolumes, nil)
	must(t, err)
	var read []string
	must(t, c.writeTar(t.Context(), writerFunc(func(p []byte) {
		if claim, ok := strings.CutPrefix(string(p), "data of "); ok {
			if read = append(read, claim); node.quiesced != (claim == "quiet") {
				t.Errorf("%s is read with quiesced = %t", claim, node.quiesced)
			}
			if claim == "busy" {
				write(t, s.DataDir.Join("storage", "pvc-1_shop_busy", "file"), "more data of busy")
			}
		}
	}), nil))
	if !slices.Equal(read, []string{"quiet", "busy", "idle"}) || !slices.Equal(c.Copy.Changed, []string{"the volume of shop/busy"}) ||
		!slices.Equal(c.Copy.Faults, []string{"the hook failed"}) {
		t.Errorf("read %v, with %+v", read, c.Copy)
	}
}

func TestOnlyAPodThatHasDumpedMayGoOnWriting(t *testing.T) {
	s := cluster(t, t.TempDir(), "site")
	s.Node = &busyNode{quiet: []string{"shop_dumped", "shop_shared"}, dumped: []string{"shop_dumped"}}
	for _, claim := range []string{"dumped", "shared"} {
		write(t, s.DataDir.Join("storage", "pvc-1_shop_"+claim, "file"), "data of "+claim)
	}
	c, err := s.Capture(t.Context(), "", WithVolumes, nil)
	must(t, err)
	must(t, c.writeTar(t.Context(), writerFunc(func(p []byte) {
		if claim, ok := strings.CutPrefix(string(p), "data of "); ok {
			write(t, s.DataDir.Join("storage", "pvc-1_shop_"+claim, "file"), "written while it was read")
		}
	}), nil))
	if !slices.Equal(c.Copy.Changed, []string{"the volume of shop/shared"}) {
		t.Errorf("%+v", c.Copy)
	}
}

func TestBackupsWithoutADeadDiskDoNotRotateOutTheLastWithIt(t *testing.T) {
	s, node := cluster(t, t.TempDir(), "site"), &busyNode{skipped: []string{"shop_cache"}, missing: []string{"shop_cache"}}
	s.Node = node
	round := func() Entry {
		e, err := s.Create(t.Context(), Scheduled, WithVolumes, nil)
		must(t, errors.Join(err, s.prune(Scheduled, 1)))
		return e
	}
	expect := func(want ...string) {
		t.Helper()
		if names, _ := entries(s.DataDir.Backups()); !slices.Equal(names, want) {
			t.Errorf("the backups are %v, not %v", names, want)
		}
	}
	round()
	round()
	node.missing = []string{"shop_db"}
	round()
	if warnings := round().Copy.Warnings(); !strings.Contains(strings.Join(warnings, ""), "shop/db is missing") {
		t.Errorf("the warnings are %q", warnings)
	}
	expect("lite-000002-scheduled.tar.gz", "lite-000004-partial.tar.gz")
	node.missing = nil
	round()
	expect("lite-000005-scheduled.tar.gz")
}

func TestWhatLeavesTheDataDirectoryIsEncrypted(t *testing.T) {
	key, err := age.GenerateHybridIdentity()
	must(t, err)
	classic, err := age.GenerateX25519Identity() //nolint:staticcheck // what older releases of age-keygen make
	must(t, err)
	s := cluster(t, t.TempDir(), "site")
	s.Recipients = []string{key.Recipient().String(), classic.Recipient().String()}
	if inside := create(t, s, Manual); inside.Encrypted {
		t.Errorf("%s is encrypted", inside.Path)
	}
	s.BackupDir = t.TempDir()
	outside := create(t, s, Scheduled).Path
	exported := filepath.Join(t.TempDir(), "site.tar.gz")
	c, err := s.Capture(t.Context(), filepath.Dir(exported), ClusterOnly, nil)
	must(t, err)
	must(t, WriteFile(exported, func(w io.Writer) error { return c.Write(t.Context(), w, nil) }))
	for _, archive := range []string{outside, exported} {
		if _, err := restoreFile(t.Context(), archive, datadir.Dir(t.TempDir())); !errors.Is(err, errEncrypted) {
			t.Errorf("%s, with no key: %v", archive, err)
		}
		for _, identity := range []age.Identity{key, classic} {
			dir := datadir.Dir(t.TempDir())
			_, err := restoreFile(t.Context(), archive, dir, identity)
			if must(t, err); !maps.Equal(stoppedState(t, dir), state(t, s)) {
				t.Errorf("%s restores another state with a %T", archive, identity)
			}
		}
	}
	// The device still reads its backup directory, to rotate it and to recover from damage, and nothing that it has sent away.
	if own, err := s.Own(s.DataDir); err != nil || len(own) != 1 || s.newestGood(t.Context(), s.DataDir) == nil {
		t.Errorf("its own backups are %v: %v", own, err)
	}
	if err := verifyOwn(t.Context(), exported, s.DataDir); !errors.Is(err, errEncrypted) {
		t.Errorf("the device reads an export: %v", err)
	}
}
