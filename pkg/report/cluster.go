package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/pager"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

const mostEvents = 2000

// Cluster reads objects of the core group.
type Cluster interface {
	Each(ctx context.Context, resource string, visit func(runtime.Object)) error
}

// API is a cluster whose server runs.
type API struct{ Client kubernetes.Interface }

// Each asks for a few at a time.
func (a API) Each(ctx context.Context, resource string, visit func(runtime.Object)) error {
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return a.Client.CoreV1().RESTClient().Get().Resource(resource).VersionedParams(&o, scheme.ParameterCodec).
			Timeout(commandTimeout).Do(ctx).Get()
	})
	pages.PageSize, pages.PageBufferSize = 100, 0
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		visit(object)
		return nil
	})
}

// AtRest is a cluster in SQLite whose server is down.
type AtRest struct{ Dir datadir.Dir }

// Each changes nothing.
func (a AtRest) Each(ctx context.Context, resource string, visit func(runtime.Object)) error {
	return a.Dir.AsOwner(func() error {
		keys, err := encryption.Reader(encryption.Path(a.Dir))
		if err != nil {
			return err
		}
		store, err := sqlite.OpenReadOnly(ctx, backup.StoreOptions(a.Dir))
		if err != nil {
			return err
		}
		client := store.NewClient()
		defer func() { _, _ = client.Close(), store.Close() }()
		return datastore.EachPage(ctx, client, "/registry/"+resource+"/", func(page []*mvccpb.KeyValue) error {
			for _, kv := range page {
				plain, _, err := keys.TransformFromStorage(ctx, kv.Value, value.DefaultContext(kv.Key))
				if err != nil {
					return err
				}
				object, _, err := scheme.Codecs.UniversalDeserializer().Decode(plain, nil, nil)
				if err != nil {
					return err
				}
				visit(object)
			}
			return nil
		})
	})
}

func events(ctx context.Context, cluster Cluster) (string, error) {
	var lines []string
	newest := func() {
		slices.Sort(lines)
		lines = slices.Delete(lines, 0, max(0, len(lines)-mostEvents))
	}
	err := cluster.Each(ctx, "events", func(object runtime.Object) {
		e := object.(*corev1.Event)
		when := slices.MaxFunc([]time.Time{e.CreationTimestamp.Time, e.LastTimestamp.Time, e.EventTime.Time}, time.Time.Compare)
		lines = append(lines, fmt.Sprintf("%s %s %s/%s/%s %s x%d: %q\n", when.UTC().Format(time.RFC3339), e.Type,
			e.InvolvedObject.Kind, e.Namespace, e.InvolvedObject.Name, e.Reason, max(1, e.Count), e.Message))
		if len(lines) == 2*mostEvents {
			newest()
		}
	})
	newest()
	return strings.Join(lines, ""), err
}

// pods leaves out commands, variables and annotations, in which people put passwords.
func pods(ctx context.Context, cluster Cluster) (string, error) {
	var text strings.Builder
	err := cluster.Each(ctx, "pods", func(object runtime.Object) {
		p := object.(*corev1.Pod)
		fmt.Fprintf(&text, "%s/%s %s %s node=%s ip=%s\n",
			p.Namespace, p.Name, p.Status.Phase, p.Status.Reason, p.Spec.NodeName, p.Status.PodIP)
		for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
			fmt.Fprintf(&text, "  %s %s ready=%t restarts=%d", c.Name, c.Image, c.Ready, c.RestartCount)
			if c.State.Waiting != nil {
				fmt.Fprintf(&text, " waiting=%s", c.State.Waiting.Reason)
			}
			if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil {
				fmt.Fprintf(&text, " ended=%s(%d)", ended.Reason, ended.ExitCode)
			}
			text.WriteString("\n")
		}
	})
	return text.String(), err
}
