package kube

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/lite/lite/pkg/config"
)

func TestBorrowedInformerIsSilentUntilStarted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		owner := informers.NewSharedInformerFactory(fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "one"}}), 0)
		defer owner.Shutdown()
		defer cancel()
		owner.Core().V1().Nodes().Informer()
		owner.StartWithContext(ctx)

		// With no client, it could not list for itself.
		borrower := informers.NewSharedInformerFactory(nil, 0)
		borrowInformers(borrower, owner)
		seen := make(chan any, 1)
		if _, err := borrower.Core().V1().Nodes().Informer().AddEventHandler(
			cache.ResourceEventHandlerFuncs{AddFunc: func(node any) { seen <- node }}); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		if len(seen) > 0 {
			t.Error("an event came before the start")
		}
		borrower.StartWithContext(ctx)
		time.Sleep(time.Minute)
		if len(seen) != 1 {
			t.Error("the event was lost")
		}
	})
}

func TestEachControllerHasItsOwnIdentityAndLimit(t *testing.T) {
	naming := API{ClientConfig: func(user string, _ ...string) *rest.Config { return &rest.Config{Username: user} }}
	builder := clientBuilder{naming, config.Default().ControllerRate()}
	if c := builder.ConfigOrDie("job-controller"); c.Username != "system:serviceaccount:kube-system:job-controller" ||
		c.QPS != 11 || c.Burst != 21 {
		t.Errorf("got %s at %v and %d", c.Username, c.QPS, c.Burst)
	}
	limiter := func(name string) flowcontrol.RateLimiter {
		return builder.ClientOrDie(name).CoreV1().RESTClient().GetRateLimiter()
	}
	if one, other := limiter("job-controller"), limiter("deployment-controller"); one == other || one.QPS() != 11 {
		t.Error("controllers share a limit, or have the wrong one")
	}
}

func TestPacerFollowsChangesAndIsOtherwiseIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		changes := &kindChanges{next: make(chan struct{})}
		pace := changes.newPacer()
		expectWait := func(want time.Duration) {
			t.Helper()
			began := time.Now()
			pace.wait(t.Context())
			if time.Since(began) != want {
				t.Errorf("waited %s, want %s", time.Since(began), want)
			}
		}
		expectWait(0)
		expectWait(rediscoverIdle)
		time.AfterFunc(time.Second, changes.changed)
		expectWait(time.Second)
		// However slow the last look was, one more comes after discovery has settled.
		time.Sleep(2 * settling)
		expectWait(0)
		expectWait(rediscoverIdle)
	})
}
