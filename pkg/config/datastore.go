package config

import (
	"fmt"
	"time"

	"github.com/lite/lite/pkg/datadir"
)

// Datastore holds the settings of the datastore and its backups.
type Datastore struct {
	Sync    string
	History time.Duration

	BackupDir       string
	BackupInterval  time.Duration // zero means no scheduled backups
	BackupRetention int
	AutoRestore     bool

	SecretsEncryption bool
}

func defaultDatastore() Datastore {
	return Datastore{Sync: "full", History: 5 * time.Minute, BackupInterval: 6 * time.Hour, BackupRetention: 8}
}

func datastoreSettings() []Setting {
	return []Setting{
		scalar("datastore-sync", "`MODE` full syncs each write before it is acknowledged; after a power cut, normal can lose the latest writes and off the database",
			oneOf("full", "normal", "off"), func(c *Config) *string { return &c.Datastore.Sync }),
		scalar("datastore-history", "`DURATION` for which old revisions stay readable",
			period(false), func(c *Config) *time.Duration { return &c.Datastore.History }),
		scalar("backup-dir", "`DIR` that backups are kept in (default: <data-dir>/backups)",
			pathOf[string](), func(c *Config) *string { return &c.Datastore.BackupDir }),
		scalar("backup-interval", "`DURATION` between scheduled backups; 0 turns them off",
			period(true), func(c *Config) *time.Duration { return &c.Datastore.BackupInterval }),
		scalar("backup-retention", "keep the newest `N` scheduled backups",
			integer(1, 10_000), func(c *Config) *int { return &c.Datastore.BackupRetention }),
		scalar("auto-restore", "replace a damaged database with that of the newest good backup, instead of exiting",
			boolean, func(c *Config) *bool { return &c.Datastore.AutoRestore }),
		scalar("secrets-encryption", "encrypt Secrets in the database; once on, it stays on",
			boolean, func(c *Config) *bool { return &c.Datastore.SecretsEncryption }),
	}
}

// period is a duration of a second or more, or zero if that is allowed.
func period(zero bool) codec[time.Duration] {
	return codec[time.Duration]{
		parse: func(s, _ string) (time.Duration, error) {
			d, err := time.ParseDuration(s)
			if err != nil || d < time.Second && (d != 0 || !zero) {
				return 0, fmt.Errorf("is not a duration of at least %v, such as 90s or 12h", time.Second)
			}
			return d, nil
		},
		format: time.Duration.String,
	}
}

// complete fills in the paths that follow from the data directory.
func (d *Datastore) complete(dir datadir.Dir) {
	if d.BackupDir == "" {
		d.BackupDir = dir.Backups()
	}
}

func (d Datastore) validate(p *Problems) {
	if d.AutoRestore && d.BackupInterval == 0 {
		p.Warnf("auto-restore is on but backup-interval is 0, so it has only the backups that you make")
	}
}
