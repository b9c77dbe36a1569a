package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/bootstrap"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/ioerr"
	"github.com/lite/lite/pkg/lastrun"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/status"
)

// dataDir is one that this process has locked.
type dataDir struct {
	// serverID tells this server from its peers. It is empty if there can be none.
	serverID string
	// backups is nil for a role with no datastore.
	backups *backup.Scheduler
}

func openDataDir(ctx context.Context, m *lifecycle.Manager, cfg config.Config) (d dataDir, err error) {
	m.Begin("data-dir")
	dir := cfg.DataDir
	lock, err := dir.Lock()
	if err != nil {
		return d, err
	}
	m.Defer(lock.Unlock)
	m.OnFailure(func(cause error) {
		// `lite status` finds it there. The cause may be that nothing can be written.
		_ = atomicfile.Write(dir.LastError(), []byte(strings.TrimSpace(cause.Error())+"\n"), 0o600)
	})
	sqlite.MakeRoom(backup.StoreOptions(dir))
	recordRun(m, cfg)
	if _, err := os.Lstat(dir.Cloned()); err == nil {
		if err := registration.NameCopy(dir.NodeIdentity()); err != nil {
			return d, err
		}
		_ = os.Remove(dir.Cloned()) // the name stays in any case
	}
	if cfg.Elects() {
		d.serverID, err = loadServerID(cfg)
		if err != nil {
			return d, err
		}
	}
	if !cfg.Role.ServesAPI() {
		return d, dir.Stamp()
	}
	// A restore that was interrupted brings its own keys.
	if finished, err := backup.Resume(dir); err != nil {
		return d, err
	} else if finished {
		m.Log.Warn("finished a restore that was interrupted")
	}
	if err := bootstrap.CheckDir(cfg); err != nil {
		return d, err
	}
	d.backups, err = backup.NewScheduler(ctx, cfg, m.Log)
	return d, err
}

// recordRun notes this run for the next, and reports on the last one and on the machine.
func recordRun(m *lifecycle.Manager, cfg config.Config) {
	dir := cfg.DataDir
	lastEnd := lastrun.OutOfMemory(dir)
	if lastEnd != "" {
		m.Log.Warn(lastEnd)
	}
	if err := lastrun.Begin(dir); err != nil {
		m.Log.Debug("cannot record this run", "err", err)
	}
	m.Defer(func() error {
		lastrun.End(dir)
		return nil
	})
	m.AddCheck(func(_ context.Context, r *status.Report) (problems []string) {
		if lastEnd != "" {
			r.Warnings = append(r.Warnings, lastEnd)
		}
		if problem := ioerr.DescriptorsProblem(os.Getpid()); problem != "" {
			problems = append(problems, problem)
		}
		pki.ReportClock(r)
		lastrun.ReportUpgrade(r, dir)
		if cfg.Role.ServesAPI() {
			backup.Report(r, dir)
		}
		return problems
	})
}

// loadServerID returns one that lasts for good, and that no backup holds. It must come before any certificate is renewed.
func loadServerID(cfg config.Config) (string, error) {
	dir := cfg.DataDir
	text, err := os.ReadFile(dir.ServerID())
	if id := strings.TrimSpace(string(text)); id != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	keys := pki.In(dir.PKI())
	if cfg.Role == config.RoleControllers {
		keys = adminPortKeys(cfg)
	}
	// A server that has run without the file is in the manifests' ledger under the hash of its certificate.
	seed, err := os.ReadFile(keys.Serving)
	if _, absent := os.Lstat(dir.RestoredMarker()); err != nil || absent == nil {
		seed = []byte(rand.Text())
	}
	id := fmt.Sprintf("%.10x", sha256.Sum256(seed))
	return id, atomicfile.Write(dir.ServerID(), []byte(id+"\n"), 0o600)
}
