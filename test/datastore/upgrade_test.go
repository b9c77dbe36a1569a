package datastore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/test/harness"
)

func TestUpgradeWhoseBackupFails(t *testing.T) {
	s := harness.Start(t)
	create(t, s, "earlier")
	s.Stop(t)
	obstacle := harness.WriteFile(t, filepath.Join(t.TempDir(), "unmounted"), "")
	flag := "--backup-dir=" + filepath.Join(obstacle, "backups")

	t.Log("with a migration ahead, it does not touch the database")
	harness.WriteFile(t, s.Dir.Join("last-run.json"), `{"version": "v0.0.1", "kubernetes": "v1.20.0"}`)
	before := listing(t, s.Dir.DB())
	refused := harness.Launch(t, s.Dir, harness.ServerCommand(t, s.Dir, flag))
	if refused.Wait(t).Success() || !strings.Contains(refused.Log(), "does not without a backup") || listing(t, s.Dir.DB()) != before {
		t.Errorf("the database was\n%s\nand is\n%s", before, listing(t, s.Dir.DB()))
	}

	t.Log("with none, it is degraded, also after a restart, until it has the backup")
	harness.WriteFile(t, s.Dir.Join("last-run.json"), `{"version": "v0.0.1"}`)
	harness.StartIn(t, s.Dir, flag).Stop(t)
	s = harness.StartIn(t, s.Dir, flag)
	s.Lite(t, "status").Expect(t, 3, "no backup of the data of lite v0.0.1")
	must(t, os.Remove(obstacle))
	harness.Eventually(t, "the backup", func() error { return s.Healthy(t) })
	if list := listBackups(t, s.Dir); len(list) != 1 || list[0].Kind != backup.Upgrade || list[0].Version != "v0.0.1" {
		t.Errorf("got %+v", list)
	}
}

func TestLostWritesKeepLiteDegradedUntilAcknowledged(t *testing.T) {
	s := harness.Start(t)
	create(t, s, "lost")
	s.Kill()
	must(t, os.Remove(s.Dir.Join("db", "state.db-wal")))
	notice := []string{"writes were lost", "write-ahead log is missing", "lite datastore acknowledge"}
	for range 2 {
		s = harness.StartIn(t, s.Dir)
		s.Lite(t, "status").Expect(t, 3, notice...)
		if s.Metric(t, "lite_datastore_unacknowledged_loss") != 1 {
			t.Error("the metric does not show it")
		}
		s.Stop(t)
	}
	s.Lite(t, "status").Expect(t, 1, notice...)
	s.Lite(t, "datastore", "acknowledge").Expect(t, 0, "Acknowledged: the write-ahead log")
	s = harness.StartIn(t, s.Dir)
	s.Lite(t, "status").Expect(t, 0)
	s.Lite(t, "datastore", "acknowledge").Expect(t, 0, "No loss")
}

func TestChangedServiceCIDRIsRefused(t *testing.T) {
	s := harness.Start(t, "--service-cidr=10.50.0.0/16")
	const remedy = "pass --service-cidr=10.50.0.0/16"
	s.Lite(t, "config", "validate").Expect(t, 2, remedy)
	archive := takeBackup(t, s.Dir)
	s.Stop(t)
	before := listing(t, string(s.Dir))
	for _, ranges := range []string{"10.43.0.0/16", "10.50.0.0/24", "fd00::/112,10.50.0.0/16"} {
		harness.Run(t, harness.ServerCommand(t, s.Dir, "--service-cidr="+ranges)).Expect(t, 2, remedy)
	}
	// All that it leaves is its cause, for `lite status`.
	s.Lite(t, "status").Expect(t, 1, remedy)
	if err := os.Remove(s.Dir.LastError()); err != nil {
		t.Fatal(err)
	}
	if after := listing(t, string(s.Dir)); after != before {
		t.Errorf("a refused start turns\n%s\ninto\n%s", before, after)
	}

	t.Log("the range comes with a backup")
	other := harness.NewDir(t)
	restore(t, other, archive).Expect(t, 0)
	in(t, other, "config", "validate").Expect(t, 2, remedy)

	t.Log("a second family can be added, and not be dropped")
	s = harness.StartIn(t, s.Dir, "--service-cidr=10.50.0.0/16,fd00::/112")
	s.KubectlShows(t, "fd00::/112", "get", "servicecidr", "kubernetes")
	s.Lite(t, "config", "validate", "--service-cidr=10.50.0.0/16").Expect(t, 2, remedy+",fd00::/112")
}
