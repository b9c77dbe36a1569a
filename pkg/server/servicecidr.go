package server

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/v3/kubernetes"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// defaultServiceCIDR is the object that the API server makes of its flag at the first start.
const defaultServiceCIDR = "/registry/servicecidrs/kubernetes"

// checkStoredCluster comes before a start changes the host's network. It passes
// over a database that it cannot read: the start says why, or checks the one that replaces it.
func checkStoredCluster(cfg config.Config, problems *config.Problems) {
	options := backup.StoreOptions(cfg.DataDir)
	if !cfg.Role.ServesAPI() || cfg.Datastore.Shared() || !sqlite.Exists(options) {
		return
	}
	ctx := context.Background()
	_ = cfg.DataDir.AsOwner(func() error {
		store, err := sqlite.OpenReadOnly(ctx, options)
		if err != nil {
			return err
		}
		if ranges, _ := storedServiceCIDRs(ctx, store); !mayBecome(ranges, cfg.ServiceCIDRs) {
			refuseServiceCIDRs(problems, ranges, cfg)
		}
		return store.Close()
	})
}

func checkServiceCIDRs(ctx context.Context, store datastore.Store, cfg config.Config) error {
	ranges, err := storedServiceCIDRs(ctx, store)
	if err != nil || mayBecome(ranges, cfg.ServiceCIDRs) {
		return err
	}
	var problems config.Problems
	refuseServiceCIDRs(&problems, ranges, cfg)
	return &problems
}

// storedServiceCIDRs is empty for a new cluster, and if the user's own provider encrypts the object.
func storedServiceCIDRs(ctx context.Context, store datastore.Store) ([]string, error) {
	client := store.NewClient()
	defer func() { _ = client.Close() }()
	response, err := client.Kubernetes.Get(ctx, defaultServiceCIDR, kubernetes.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's service-cidr: %w", err)
	} else if response.KV == nil {
		return nil, nil
	}
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(response.KV.Value, nil, nil)
	if stored, ok := object.(*networkingv1.ServiceCIDR); ok {
		return stored.Spec.CIDRs, nil
	}
	return nil, nil
}

// mayBecome allows the one change that upstream migrates: a second IP family after the first.
func mayBecome(stored []string, wanted []netip.Prefix) bool {
	return len(stored) <= len(wanted) && slices.EqualFunc(stored, wanted[:len(stored)], func(text string, prefix netip.Prefix) bool {
		return text == prefix.Masked().String()
	})
}

func refuseServiceCIDRs(problems *config.Problems, stored []string, cfg config.Config) {
	problems.Errorf("service-cidr: the cluster's Services, DNS among them, have their addresses in %[1]s, "+
		"and would be out of reach with %[2]s: pass --service-cidr=%[1]s; another range takes a new cluster",
		strings.Join(stored, ","), config.JoinCIDRs(cfg.ServiceCIDRs))
}
