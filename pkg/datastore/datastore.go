// Package datastore says what a server needs of any store. The packages below it are the stores.
package datastore

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/lite/lite/pkg/status"
)

// AcknowledgePath is where a running server is told that a loss of writes has been seen.
const AcknowledgePath = "/lite/datastore/acknowledge"

// Store is SQLite, PostgreSQL or etcd.
type Store interface {
	NewClient() *kubernetes.Client
	// Connect sets how upstream's own etcd clients reach the store.
	Connect(*storagebackend.TransportConfig)
	CompactRevision() int64
	Stats() status.Datastore
	Run(context.Context) error
	Close() error
}

// PageSize is small, as each key may hold a megabyte.
const PageSize = 32

// EachPage visits the keys under a prefix, a few at a time.
func EachPage(ctx context.Context, client *kubernetes.Client, prefix string, visit func([]*mvccpb.KeyValue) error) error {
	for options := (kubernetes.ListOptions{Limit: PageSize}); ctx.Err() == nil; {
		listing, cancel := context.WithTimeout(ctx, time.Minute) // etcd's client waits for ever for a connection
		page, err := client.List(listing, prefix, options)
		cancel()
		if err != nil || len(page.Kvs) == 0 {
			return err
		}
		if err := visit(page.Kvs); err != nil {
			return err
		}
		options.Continue = string(page.Kvs[len(page.Kvs)-1].Key) + "\x00"
	}
	return ctx.Err()
}
