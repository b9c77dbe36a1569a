// Package bootstrap opens a datastore that several servers may use, gives them
// the same keys through it, and moves a cluster into it.
package bootstrap

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/etcd"
)

const (
	retryEvery = time.Second
	// stepTimeout bounds a few small requests.
	stepTimeout = 20 * time.Second
)

// open tries once. It moves a revision that is below floor past it.
func open(ctx context.Context, d config.Datastore, floor int64, log *slog.Logger) (store datastore.Store, err error) {
	if d.Endpoint.IsPostgres() {
		store, err = openPostgres(ctx, d, floor, log)
	} else {
		store, err = etcd.Open(ctx, d, floor, log)
	}
	if err != nil {
		return nil, explain(d, err)
	}
	return store, nil
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*config.Problems](err)
	return ok
}

func explain(d config.Datastore, err error) error {
	if err == nil || isRefusal(err) {
		return err
	}
	return datastore.Unreachable(d.Endpoint.String(), err)
}

// Join opens the store of a server whose data directory is locked, and leaves
// the cluster's keys in that. It tries until ctx ends, and tells waiting why.
func Join(ctx context.Context, cfg config.Config, log *slog.Logger, waiting func(error)) (store datastore.Store, err error) {
	err = wait.PollUntilContextCancel(ctx, retryEvery, true, func(ctx context.Context) (done bool, err error) {
		store, err = join(ctx, cfg, log)
		if err != nil && !isRefusal(err) {
			waiting(err)
			return false, nil
		}
		return true, err
	})
	return store, err
}

func join(ctx context.Context, cfg config.Config, log *slog.Logger) (datastore.Store, error) {
	store, err := open(ctx, cfg.Datastore, 0, log)
	if err != nil {
		return nil, err
	}
	revision := store.Stats().Revision
	if err := syncKeys(ctx, cfg, store, log); err != nil {
		_ = store.Close()
		return nil, err
	}
	// Only now is it known to be the same cluster. Clients would wait for the revisions that they have seen, and miss all until then.
	if seen := recordedRevision(cfg.DataDir); revision < seen {
		log.Warn("the datastore has gone back, as after a restore or a failover: moving its revision on, so that clients list afresh",
			"revision", revision, "past", seen)
		_ = store.Close()
		store, err = open(ctx, cfg.Datastore, max(seen, store.Stats().Revision+1), log)
		if err != nil {
			return nil, err
		}
	}
	return &recorded{Store: store, dir: cfg.DataDir, log: log}, nil
}
