package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/pki"
)

// CheckDir refuses settings that would leave a data directory's cluster behind, and start an empty one.
func CheckDir(cfg config.Config) error {
	dir := cfg.DataDir
	switch earlier := dir.SharedWith(); {
	case earlier != "" && !cfg.Datastore.Shared():
		return config.Errorf("datastore-endpoint: is not set, but the cluster of %s is in %s: set it, or give a new --data-dir",
			dir, earlier)
	case earlier == "" && cfg.Datastore.Shared() && sqlite.Exists(backup.StoreOptions(dir)):
		return config.Errorf("datastore-endpoint: %s holds a cluster in SQLite: "+
			"move it there with `lite backup` and `lite restore --datastore-endpoint`, or give a new --data-dir", dir)
	}
	return nil
}

func mark(cfg config.Config) error {
	return atomicfile.Write(cfg.DataDir.SharedMarker(), []byte(cfg.Datastore.Endpoint.String()+"\n"), 0o600)
}

// sharedFiles are the paths of all that must be the same on every server.
func sharedFiles(dir datadir.Dir) []string {
	return append(pki.In(dir.PKI()).Roots(), encryption.Path(dir))
}

func sealDir(cfg config.Config) (record, error) {
	files := map[string][]byte{}
	for _, path := range sharedFiles(cfg.DataDir) {
		if text, err := os.ReadFile(path); err == nil {
			files[filepath.Base(path)] = text
		} else if !errors.Is(err, fs.ErrNotExist) {
			return record{}, err
		}
	}
	return seal(files, cfg.Datastore.ClusterSecret)
}

// syncKeys has the first server to write its keys win, and every other take them.
func syncKeys(ctx context.Context, cfg config.Config, store datastore.Store, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	client := store.NewClient()
	defer func() { _ = client.Close() }()
	// In this order, as a server writes the record before any object.
	used, err := hasObjects(ctx, client)
	if err != nil {
		return explain(cfg.Datastore, err)
	}
	r, revision, err := get[record](ctx, client, recordKey)
	if err == nil && revision == 0 {
		r, err = createKeys(cfg, used, log)
		if err != nil {
			return err
		}
		if _, err = put(ctx, client, recordKey, r, 0); err == nil {
			r, _, err = get[record](ctx, client, recordKey)
		}
	}
	if err != nil {
		return explain(cfg.Datastore, err)
	}
	if r.Loading {
		return errors.New("a restore into the datastore has not finished: wait for it, or run it again")
	}
	files, err := r.unseal(cfg.Datastore.ClusterSecret)
	if err != nil {
		return err
	}
	if err := checkSettings(ctx, client, cfg); err != nil {
		return explain(cfg.Datastore, err)
	}
	if err := dropReplaced(ctx, client, cfg.DataDir, files); err != nil {
		return err
	}
	if err := adopt(cfg.DataDir, files); err != nil {
		return err
	}
	if cfg.Datastore.SecretsEncryption == config.EncryptAlways && files[encryption.FileName] == nil && cfg.OwnEncryption() == "" {
		if err := beginEncryption(ctx, cfg, store, client); err != nil {
			return err
		}
	}
	return mark(cfg)
}

// beginEncryption gives a cluster its first key for Secrets. The servers that run take it by themselves.
func beginEncryption(ctx context.Context, cfg config.Config, store datastore.Store, client *kubernetes.Client) error {
	path, secret := encryption.Path(cfg.DataDir), cfg.Datastore.ClusterSecret
	var ring []byte
	if err := updateRecord(ctx, client, secret, secret, func(files map[string][]byte) (err error) {
		if files[encryption.FileName] == nil {
			var status encryption.Status
			status, err = encryption.Inspect(ctx, path, store)
			if err == nil && status.Foreign > 0 {
				err = config.Errorf("secrets-encryption: %d Secrets are encrypted with keys that are not lite's: decrypt them first",
					status.Foreign)
			} else if err == nil {
				err = addSecretsKey(files)
			}
		}
		ring = files[encryption.FileName]
		return err
	}); err != nil {
		return err
	}
	return atomicfile.Write(path, ring, 0o600)
}

// createKeys makes the keys of a new cluster, but for those that the user has put in place.
func createKeys(cfg config.Config, used bool, log *slog.Logger) (record, error) {
	dir := cfg.DataDir
	switch earlier := dir.SharedWith(); {
	case used:
		return record{}, config.Errorf("datastore-endpoint: %s holds a cluster that is not lite's: give an empty database",
			cfg.Datastore.Endpoint)
	case earlier != "":
		return record{}, config.Errorf("datastore-endpoint: %s is empty, but the cluster of %s was in %s: "+
			"check the URL or restore that database; for a new cluster, give a new --data-dir", cfg.Datastore.Endpoint, dir, earlier)
	}
	if err := pki.In(dir.PKI()).EnsureRoots(time.Now(), log); err != nil {
		return record{}, config.Errorf("%v", err)
	}
	if cfg.EncryptsNewCluster() {
		if err := encryption.Create(encryption.Path(dir)); err != nil {
			return record{}, err
		}
	}
	return sealDir(cfg)
}

// adopt leaves a server's own certificate of an authority alone, to which the user may have added others.
func adopt(dir datadir.Dir, files map[string][]byte) error {
	if err := atomicfile.MkdirAll(dir.PKI(), 0o700); err != nil {
		return err
	}
	established := pki.In(dir.PKI()).Exist()
	for _, path := range sharedFiles(dir) {
		own, err := os.ReadFile(path)
		wanted := files[filepath.Base(path)]
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case bytes.Equal(own, wanted) || established && strings.HasSuffix(path, ".crt"):
			continue
		// The keyring changes, and comes last: by then the cluster is known to be the same.
		case established && path != encryption.Path(dir):
			return config.Errorf("datastore-endpoint: the cluster there has another %s than %s: check the URL, or give a new --data-dir",
				filepath.Base(path), dir)
		default:
			if err := os.Rename(path, path+".replaced"); err != nil {
				return err
			}
		}
		if wanted != nil {
			if err := atomicfile.Write(path, wanted, 0o600); err != nil {
				return fmt.Errorf("writing the cluster's keys: %w", err)
			}
		}
	}
	return nil
}

// settings are those on which servers must not disagree.
type settings struct {
	ServiceCIDR string `json:"serviceCIDR"`
	ClusterCIDR string `json:"clusterCIDR"`
	Domain      string `json:"clusterDomain"`
}

func checkSettings(ctx context.Context, client *kubernetes.Client, cfg config.Config) error {
	own := settings{config.JoinCIDRs(cfg.ServiceCIDRs), config.JoinCIDRs(cfg.ClusterCIDRs), cfg.ClusterDomain}
	if first, err := put(ctx, client, settingsKey, own, 0); first || err != nil {
		return err
	}
	theirs, _, err := get[settings](ctx, client, settingsKey)
	if err == nil && theirs != own {
		return config.Errorf("every server needs the ranges and the domain of the first: "+
			"pass --service-cidr=%s --cluster-cidr=%s --cluster-domain=%s", theirs.ServiceCIDR, theirs.ClusterCIDR, theirs.Domain)
	}
	return err
}
