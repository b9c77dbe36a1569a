package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"

	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// Shared is the Store of a cluster in PostgreSQL or etcd. Its archives are like SQLite's, and restore into any of the three.
type Shared struct{ datastore.Store }

// Age goes by the wall clock, which servers that share a datastore need anyway.
func (Shared) Age() time.Duration { return time.Since(time.Unix(0, 0)) }

// each visits the objects as of one revision, and returns that. It leaves out Events, which alone have a time to live.
func (s Shared) each(ctx context.Context, visit func(*mvccpb.KeyValue) error) (revision int64, err error) {
	client := s.NewClient()
	defer func() { _ = client.Close() }()
	for options := (kubernetes.ListOptions{Limit: datastore.PageSize}); ; {
		listing, cancel := context.WithTimeout(ctx, time.Minute) // etcd's client waits for ever for a connection
		page, err := client.List(listing, "/registry/", options)
		cancel()
		if err != nil || len(page.Kvs) == 0 {
			return options.Revision, err
		}
		for _, kv := range page.Kvs {
			if kv.Lease == 0 && string(kv.Key) != "/registry/health" {
				if err := visit(kv); err != nil {
					return 0, err
				}
			}
		}
		options.Continue = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
		if options.Revision == 0 {
			options.Revision = page.Revision
		}
	}
}

// UsedBytes allows for SQLite's pages and index.
func (s Shared) UsedBytes(ctx context.Context) (bytes int64, err error) {
	_, err = s.each(ctx, func(kv *mvccpb.KeyValue) error {
		bytes += 2 * int64(len(kv.Key)+len(kv.Value))
		return nil
	})
	return bytes, err
}

// Snapshot tells no progress.
func (s Shared) Snapshot(ctx context.Context, path string, _ func(float64)) (revision int64, err error) {
	err = sqlite.Fill(ctx, path, func(add func(sqlite.Entry) error) (int64, error) {
		revision, err = s.each(ctx, func(kv *mvccpb.KeyValue) error {
			return add(sqlite.Entry{Key: string(kv.Key), Revision: kv.ModRevision, Value: kv.Value})
		})
		return revision, err
	})
	return revision, err
}

// Fingerprint changes whenever a key outside the ignored prefixes is written or deleted.
func (s Shared) Fingerprint(ctx context.Context, ignored ...string) (string, error) {
	digest := sha256.New()
	_, err := s.each(ctx, func(kv *mvccpb.KeyValue) error {
		if !slices.ContainsFunc(ignored, func(prefix string) bool { return strings.HasPrefix(string(kv.Key), prefix) }) {
			_, _ = fmt.Fprintln(digest, string(kv.Key), kv.ModRevision)
		}
		return nil
	})
	return hex.EncodeToString(digest.Sum(nil)[:16]), err
}
