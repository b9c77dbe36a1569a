package config

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lite/lite/pkg/agekey"
)

// Backup holds the settings of what goes into backups, and of those that leave the device.
type Backup struct {
	// Recipients are age's public keys.
	Recipients []string
	Volumes    bool
	S3         S3
}

// S3 holds the settings of off-device backups, which have k3s's names.
type S3 struct {
	Enabled                  bool
	Endpoint, Bucket, Folder string
	Region, Lookup           string
	CAFile, Proxy            string
	SkipVerify, Insecure     bool
	AccessKey, SessionToken  string
	SecretKey, SecretKeyFile string
	Timeout                  time.Duration
	Retention                int
	Volumes                  bool
}

// S3Settings names those that say how to reach the storage.
var S3Settings = []string{
	"etcd-s3-endpoint", "etcd-s3-endpoint-ca", "etcd-s3-skip-ssl-verify", "etcd-s3-insecure", "etcd-s3-access-key", "etcd-s3-secret-key",
	"etcd-s3-session-token", "etcd-s3-region", "etcd-s3-bucket-lookup-type", "etcd-s3-proxy", "etcd-s3-timeout",
}

func defaultBackup() Backup {
	return Backup{S3: S3{
		Endpoint: "s3.amazonaws.com", Region: "us-east-1", Lookup: "auto", Timeout: 5 * time.Minute, Retention: 5, Volumes: true,
	}}
}

func backupSettings() []Setting {
	return []Setting{
		commaList("backup-recipient", "age public `KEY` to which every backup that leaves the data directory is encrypted; repeatable",
			secretIfPrivate(recipient), func(c *Config) *[]string { return &c.Backup.Recipients }),
		scalar("backup-volumes", "put volumes, images and the configuration into the scheduled backups in backup-dir too",
			boolean, func(c *Config) *bool { return &c.Backup.Volumes }),
		scalar("etcd-s3", "also send scheduled backups to S3; etcd-s3-bucket turns this on",
			boolean, func(c *Config) *bool { return &c.Backup.S3.Enabled }),
		scalar("etcd-s3-bucket", "`NAME` of the bucket", text, func(c *Config) *string { return &c.Backup.S3.Bucket }),
		scalar("etcd-s3-folder", "`FOLDER` in that bucket", text, func(c *Config) *string { return &c.Backup.S3.Folder }),
		scalar("etcd-s3-endpoint", "`HOST` of the storage, with a port if it needs one",
			s3Endpoint, func(c *Config) *string { return &c.Backup.S3.Endpoint }),
		scalar("etcd-s3-endpoint-ca", "`FILE` of the authority that vouches for it",
			orEmpty(pathOf[string]()), func(c *Config) *string { return &c.Backup.S3.CAFile }),
		scalar("etcd-s3-skip-ssl-verify", "accept any certificate from it",
			boolean, func(c *Config) *bool { return &c.Backup.S3.SkipVerify }),
		scalar("etcd-s3-insecure", "reach it over plain HTTP", boolean, func(c *Config) *bool { return &c.Backup.S3.Insecure }),
		scalar("etcd-s3-access-key", "access key `ID` (default: AWS_ACCESS_KEY_ID)",
			secretly(text), func(c *Config) *string { return &c.Backup.S3.AccessKey }),
		scalar("etcd-s3-secret-key", "secret `KEY` (default: AWS_SECRET_ACCESS_KEY)",
			secretly(text), func(c *Config) *string { return &c.Backup.S3.SecretKey }),
		fileFor("etcd-s3-secret-key", func(c *Config) *string { return &c.Backup.S3.SecretKeyFile }),
		scalar("etcd-s3-session-token", "session `TOKEN` (default: AWS_SESSION_TOKEN)",
			secretly(text), func(c *Config) *string { return &c.Backup.S3.SessionToken }),
		scalar("etcd-s3-region", "`REGION` of the bucket", text, func(c *Config) *string { return &c.Backup.S3.Region }),
		scalar("etcd-s3-bucket-lookup-type", "`TYPE` of the bucket's address is auto, dns or path",
			oneOf("auto", "dns", "path"), func(c *Config) *string { return &c.Backup.S3.Lookup }),
		scalar("etcd-s3-proxy", "`URL` of a proxy for the storage (default: HTTPS_PROXY)",
			secretly(orEmpty(proxyURL)), func(c *Config) *string { return &c.Backup.S3.Proxy }),
		scalar("etcd-s3-timeout", "`DURATION` that one request may take, which carries up to 4 MiB",
			period(false), func(c *Config) *time.Duration { return &c.Backup.S3.Timeout }),
		scalar("etcd-s3-retention", "keep the newest `N` backups there; 0 deletes none",
			integer(0, 10_000), func(c *Config) *int { return &c.Backup.S3.Retention }),
		scalar("etcd-s3-volumes", "put volumes and images into those backups",
			boolean, func(c *Config) *bool { return &c.Backup.S3.Volumes }),
	}
}

var recipient = codec[string]{
	parse: func(s, _ string) (string, error) {
		if _, err := agekey.ParseRecipients(s); err != nil {
			return "", errors.New("is not an age public key: give the age1... that `age-keygen` prints, and keep its file off the device")
		}
		return s, nil
	},
	format: same,
}

// secretIfPrivate keeps the wrong half of a key out of the error.
func secretIfPrivate(k codec[string]) codec[string] {
	k.hide = func(s string) string {
		if strings.Contains(strings.ToUpper(s), "AGE-SECRET-KEY-") {
			return "AGE-SECRET-KEY-..."
		}
		return s
	}
	return k
}

var s3Endpoint = codec[string]{
	parse: func(s, _ string) (string, error) {
		host := strings.TrimSuffix(strings.TrimPrefix(s, "https://"), "/")
		if strings.HasPrefix(host, "http://") {
			return "", errors.New("is plain HTTP: give the host alone, and set etcd-s3-insecure")
		} else if u, err := url.Parse("//" + host); err != nil || u.Host != host || host == "" {
			return "", errors.New("is not a host such as s3.example.com:9000: the bucket goes in etcd-s3-bucket")
		}
		return host, nil
	},
	format: same,
}

var proxyURL = codec[string]{
	parse: func(s, _ string) (string, error) {
		if u, err := url.Parse(s); err != nil || u.Host == "" {
			return "", errors.New("is not a URL such as http://proxy.example.com:3128")
		}
		return s, nil
	},
	format: same,
}

func (c Config) validateBackup(p *Problems) {
	switch s3 := c.Backup.S3; {
	case !s3.Enabled && s3.Bucket != "":
		p.Warnf("etcd-s3 is false, so no backup goes to the bucket %s", s3.Bucket)
	case !s3.Enabled:
	case !c.Role.ServesAPI():
		p.Errorf("etcd-s3: the role %s takes no backups: set this on a server", c.Role)
	case s3.Bucket == "" || strings.ContainsAny(s3.Bucket, "/:"):
		p.Errorf("etcd-s3-bucket: give the bucket's name alone, and any folder in etcd-s3-folder")
	case len(c.Backup.Recipients) == 0:
		p.Errorf("backup-recipient: a backup holds every key of the cluster, so one that goes to S3 is encrypted: " +
			"run `age-keygen -o key.txt` on another machine, and give the public key that it prints")
	case (s3.AccessKey == "") != (s3.SecretKey == ""):
		p.Errorf("etcd-s3-access-key and etcd-s3-secret-key go together: give both")
	case c.Datastore.BackupInterval == 0:
		p.Warnf("etcd-s3 is on but backup-interval is 0, so only `lite backup create --s3` sends anything")
	}
}

// Files lists what a replacement for this machine needs outside the data directory:
// the configuration file, its drop-ins, and the files that settings name.
func (c Config) Files() (files []string) {
	candidates, _ := DropIns(c.File) // Load has the error
	candidates = append(candidates, c.File)
	if c.File == DefaultFile {
		// That directory is lite's alone, and has registries.yaml and the certificates which that names.
		_ = filepath.WalkDir(filepath.Dir(DefaultFile), func(path string, _ fs.DirEntry, _ error) error {
			candidates = append(candidates, path)
			return nil
		})
	}
	for _, s := range Settings() {
		for _, value := range s.Values(c) {
			_, ofFlag, _ := strings.Cut(value, "=")
			// A source is no configuration, and a restore must not write where a stick is mounted.
			if s.Name != "write-kubeconfig" && s.Name != "manifests-source" && !strings.HasPrefix(value, "audit-log-path=") {
				candidates = append(candidates, cmp.Or(ofFlag, value))
			}
		}
	}
	for _, file := range candidates {
		if !filepath.IsAbs(file) || strings.HasPrefix(file, string(c.DataDir)+"/") || slices.Contains(files, file) {
			continue
		}
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			files = append(files, file)
		}
	}
	return files
}
