// Package cluster tests several servers, and separate roles, on a real PostgreSQL and a real etcd.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

// quickly shortens an election.
var quickly = []string{"--leader-elect-lease-duration=7s", "--leader-elect-renew-deadline=5s", "--leader-elect-retry-period=1s"}

// onEach runs a test with a store of each kind that has not been started.
func onEach(t *testing.T, o stores.Options, test func(*testing.T, *stores.Store)) {
	for kind, make := range stores.Kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, make(t, o))
		})
	}
}

func launch(t *testing.T, flags ...string) *h.Server {
	dir := h.NewDir(t)
	return h.Launch(t, dir, h.ServerCommand(t, dir, flags...))
}

func leads(t *testing.T, s *h.Server) bool { return len(s.Status(t).Controllers) > 0 }

// awaitLeader returns the server that runs the controllers, and the other.
func awaitLeader(t *testing.T, a, b *h.Server) (leader, standby *h.Server) {
	t.Helper()
	h.Eventually(t, "one leader", func() error {
		leader, standby = a, b
		if leads(t, b) {
			leader, standby = b, a
		}
		if !leads(t, leader) || leads(t, standby) {
			return errors.New("there are none or two")
		}
		return nil
	})
	return leader, standby
}

// awaitControllers returns once a new Deployment has got its pod.
func awaitControllers(t *testing.T, s *h.Server, name string) {
	t.Helper()
	s.Kubectl(t, "create", "deployment", name, "--image=none")
	s.KubectlShows(t, "pod/"+name+"-", "get", "pods", "-o", "name")
}

func noSecretsIn(t *testing.T, text string) {
	t.Helper()
	for _, secret := range []string{stores.Secret, stores.Password, url.QueryEscape(stores.Password)} {
		if strings.Contains(text, secret) {
			t.Errorf("%q shows in:\n%s", secret, text)
		}
	}
}

// load writes through servers until it is finished, and remembers what they have acknowledged.
type load struct {
	mu           sync.Mutex
	acknowledged []string
	stop         func()
}

func startLoad(t *testing.T, servers ...*h.Server) *load {
	l := &load{}
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	l.stop = func() { cancel(); writers.Wait() }
	t.Cleanup(l.stop)
	for i := range 4 {
		writers.Go(func() {
			for maps := servers[i%len(servers)].Client.CoreV1().ConfigMaps("default"); ctx.Err() == nil; time.Sleep(25 * time.Millisecond) {
				if created, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "load-"}},
					metav1.CreateOptions{}); err == nil {
					l.mu.Lock()
					l.acknowledged = append(l.acknowledged, created.Name)
					l.mu.Unlock()
				}
			}
		})
	}
	l.awaitMore(t)
	return l
}

func (l *load) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acknowledged)
}

func (l *load) awaitMore(t *testing.T) {
	t.Helper()
	want := l.count() + 50
	h.Eventually(t, "more writes", func() error {
		if got := l.count(); got < want {
			return fmt.Errorf("%d of %d", got, want)
		}
		return nil
	})
}

// finish ends the writes once they work again, and expects the server to have kept them.
func (l *load) finish(t *testing.T, s *h.Server) {
	t.Helper()
	l.awaitMore(t)
	l.stop()
	l.expectKept(t, s)
}

// expectKept fails the test unless a server has every acknowledged write.
func (l *load) expectKept(t *testing.T, s *h.Server) {
	t.Helper()
	lost := sets.New(l.acknowledged...)
	for _, object := range h.Must(s.Client.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{})).Items {
		lost.Delete(object.Name)
	}
	if lost.Len() > 0 {
		t.Errorf("of %d acknowledged writes, these are lost: %v", len(l.acknowledged), sets.List(lost))
	}
}
