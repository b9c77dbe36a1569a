package config

import (
	"fmt"
	"strings"
	"time"
)

// Datastore holds the settings of the datastore and its backups.
type Datastore struct {
	// Endpoint is empty for SQLite.
	Endpoint                  Endpoint
	CAFile, CertFile, KeyFile string
	ClusterSecret             string
	ClusterSecretFile         string

	Sync    string
	History time.Duration

	BackupDir       string
	BackupInterval  time.Duration // zero means no scheduled backups
	BackupRetention int
	AutoRestore     bool

	SecretsEncryption Encryption
}

// Encryption is a value of secrets-encryption.
type Encryption string

// None of them takes encryption from a cluster that has it.
const (
	EncryptNew    Encryption = "auto"
	EncryptAlways Encryption = "true"
	EncryptNever  Encryption = "false"
)

// OwnEncryption is the file of upstream's own configuration for it, if the user has given one.
func (c Config) OwnEncryption() (file string) {
	for _, arg := range c.APIServerArgs {
		if arg.Name == "encryption-provider-config" {
			file = arg.Value
		}
	}
	return file
}

// EncryptsNewCluster reports whether a cluster that is made now gets lite's key for Secrets.
func (c Config) EncryptsNewCluster() bool {
	return c.Datastore.SecretsEncryption != EncryptNever && c.OwnEncryption() == ""
}

func encryptionSetting() Setting {
	choice := codec[Encryption]{
		parse: func(s, base string) (Encryption, error) {
			if Encryption(s) == EncryptNew {
				return EncryptNew, nil
			}
			on, err := boolean.parse(s, base)
			return Encryption(boolean.format(on)), err
		},
		format: func(e Encryption) string { return string(e) }, bare: true,
	}
	s := scalar("secrets-encryption", "encrypt Secrets in the database, as auto does for a new cluster; once on, it stays on",
		choice, func(c *Config) *Encryption { return &c.Datastore.SecretsEncryption })
	s.Switch = true
	return s
}

// Shared reports whether other servers may use the datastore too.
func (d Datastore) Shared() bool { return d.Endpoint != "" }

// ShortestSecret is in characters. Whoever has a copy of the database can try secrets at leisure.
const ShortestSecret = 16

func defaultDatastore() Datastore {
	return Datastore{
		Sync: "full", History: 5 * time.Minute, BackupInterval: 6 * time.Hour, BackupRetention: 8, SecretsEncryption: EncryptNew,
	}
}

func datastoreSettings() []Setting {
	return []Setting{
		scalar("datastore-endpoint", "postgres:// `URL`, or etcd's URLs with commas between them (default: SQLite in <data-dir>/db)",
			endpoint, func(c *Config) *Endpoint { return &c.Datastore.Endpoint }),
		scalar("datastore-cafile", "`FILE` of the authority that vouches for that datastore",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Datastore.CAFile }),
		scalar("datastore-certfile", "`FILE` of a client certificate for it",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Datastore.CertFile }),
		scalar("datastore-keyfile", "`FILE` of that certificate's key",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Datastore.KeyFile }),
		scalar("cluster-secret", "`TEXT` that encrypts the keys which servers share through that datastore",
			secretly(text), func(c *Config) *string { return &c.Datastore.ClusterSecret }),
		fileFor("cluster-secret", func(c *Config) *string { return &c.Datastore.ClusterSecretFile }),
		scalar("datastore-sync", "`MODE` full syncs each write before it is acknowledged; after a power cut, "+
			"normal can lose the latest writes and off the database",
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
		encryptionSetting(),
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

func (d Datastore) validate(p *Problems) {
	hasFiles := d.CAFile+d.CertFile+d.KeyFile != ""
	switch {
	case !d.Shared() && (hasFiles || d.ClusterSecret != ""):
		p.Warnf("cluster-secret and the datastore's certificates have no effect without datastore-endpoint")
	case d.Shared() && len(d.ClusterSecret) < ShortestSecret:
		p.Errorf("cluster-secret: datastore-endpoint needs one of at least %d characters, the same on every server: "+
			"`openssl rand -hex 16` makes one", ShortestSecret)
	case (d.CertFile == "") != (d.KeyFile == ""):
		p.Errorf("datastore-certfile and datastore-keyfile go together: give both")
	case hasFiles && strings.HasPrefix(string(d.Endpoint), "http:"):
		p.Errorf("datastore-endpoint: http:// uses no certificates: write https://")
	}
	d.Endpoint.validate(p)
	if d.Shared() && d.Sync != defaultDatastore().Sync {
		p.Warnf("datastore-sync is for SQLite, and has no effect with datastore-endpoint")
	}
	if d.Shared() && d.AutoRestore {
		p.Errorf("auto-restore: is for SQLite, as other servers may be using PostgreSQL or etcd: leave this out")
	}
	if d.AutoRestore && d.BackupInterval == 0 {
		p.Warnf("auto-restore is on but backup-interval is 0, so it has only the backups that you make")
	}
}
