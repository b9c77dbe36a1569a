package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/v3/kubernetes"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/pki"
)

const (
	clusterKey  = "/registry/namespaces/kube-system"
	tokenPrefix = "/registry/secrets/kube-system/bootstrap-token-"
)

// A Grant is an object that lets an agent, an exported administrator or a join token in. Deleting it revokes that.
type Grant struct {
	// Holder is such as "agent edge-17".
	Holder string
	key    string
	// revision is that of the object's last change.
	revision int64
	// terms are the same in two databases if both let the same holder in.
	terms string
}

// access is whom a database lets in.
type access struct {
	// cluster is empty if the grants may be incomplete.
	cluster  types.UID
	revision int64
	grants   []Grant
}

// eachStored visits the keys under the prefixes.
func eachStored(ctx context.Context, store *sqlite.Store, visit func(*mvccpb.KeyValue), prefixes ...string) error {
	client := store.NewClient()
	defer func() { _ = client.Close() }()
	for _, prefix := range prefixes {
		if err := datastore.EachPage(ctx, client, prefix, func(page []*mvccpb.KeyValue) error {
			for _, kv := range page {
				visit(kv)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func readAccess(ctx context.Context, o sqlite.Options) (a access, err error) {
	store, err := sqlite.OpenReadOnly(ctx, o)
	if err != nil {
		return a, err
	}
	defer func() { _ = store.Close() }() // nothing was written
	a.revision = store.Revision()
	complete := true
	err = eachStored(ctx, store, func(kv *mvccpb.KeyValue) { complete = a.add(kv) && complete },
		"/registry/namespaces/", "/registry/minions/", "/registry/clusterrolebindings/", "/registry/secrets/kube-system/")
	if err != nil {
		return access{}, err
	}
	if !complete {
		a.cluster = ""
	}
	return a, nil
}

// add reports whether it could read the object.
func (a *access) add(kv *mvccpb.KeyValue) bool {
	key, value := string(kv.Key), kv.Value
	if strings.HasPrefix(key, "/registry/secrets/") {
		// A token may be encrypted, so any change counts. A Node's deletion makes one, to bar that node.
		if id, ok := strings.CutPrefix(key, tokenPrefix); ok {
			a.grants = append(a.grants, Grant{"token " + id, key, kv.ModRevision, key + string(value)})
		}
		return true
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(value, nil, nil)
	switch o := object.(type) {
	case *corev1.Namespace:
		if key == clusterKey {
			a.cluster = o.UID
		}
	case *corev1.Node:
		if hash := o.Annotations[join.KeyAnnotation]; hash != "" && o.DeletionTimestamp == nil {
			a.grants = append(a.grants, Grant{"agent " + o.Name, key, kv.ModRevision, hash})
		}
	case *rbacv1.ClusterRoleBinding:
		if _, exported := o.Labels[pki.ExportLabel]; exported {
			a.grants = append(a.grants, Grant{"administrator " + o.Name, key, kv.ModRevision, fmt.Sprint(key, o.Subjects)})
		}
	}
	return err == nil
}

// review compares the grants of the database in backupDir with the data directory's. Those that it lacks are revoked.
// All are unchecked if it cannot be read, is another cluster's, or is the older of the two.
func review(ctx context.Context, backupDir string, dir datadir.Dir) (revoked, unchecked []Grant, err error) {
	then, err := readAccess(ctx, sqlite.Options{Dir: backupDir})
	if err != nil || len(then.grants) == 0 {
		return nil, nil, err
	}
	now, err := readAccess(ctx, StoreOptions(dir))
	newer := func(g Grant) bool { return g.revision > now.revision }
	if err != nil || now.cluster == "" || now.cluster != then.cluster || slices.ContainsFunc(then.grants, newer) {
		return nil, then.grants, ctx.Err()
	}
	return slices.DeleteFunc(then.grants, func(g Grant) bool {
		return slices.ContainsFunc(now.grants, func(kept Grant) bool { return kept.terms == g.terms })
	}), nil, nil
}

// revoke deletes grants from the staged database, so that no server ever starts with them.
func revoke(ctx context.Context, dir datadir.Dir, grants []Grant) error {
	if len(grants) == 0 {
		return nil
	}
	return editStaged(ctx, dir, func(client *kubernetes.Client) error {
		for _, g := range grants {
			if _, err := client.OptimisticDelete(ctx, g.key, g.revision, kubernetes.DeleteOptions{GetOnFailure: true}); err != nil {
				return err
			}
		}
		return nil
	})
}

// editStaged has the staged database to itself, so a revision that it has read still matches.
func editStaged(ctx context.Context, dir datadir.Dir, edit func(*kubernetes.Client) error) error {
	store, err := sqlite.Open(ctx, sqlite.Options{Dir: staged(dir, dbDir), Marker: staged(dir, "editing.json")})
	if err != nil {
		return err
	}
	client := store.NewClient()
	err = edit(client)
	_ = client.Close() // every write has been answered
	return errors.Join(err, store.Close())
}

// Holders names them.
func Holders(grants []Grant) (holders []string) {
	for _, g := range grants {
		holders = append(holders, g.Holder)
	}
	return holders
}
