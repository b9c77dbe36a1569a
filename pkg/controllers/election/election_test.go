package election

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/kubernetes/typed/coordination/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/lite/lite/pkg/config"
)

// The times below are those of the manual's defaults, on synctest's clock.
const (
	lease = 15 * time.Second
	renew = 10 * time.Second
	retry = 3 * time.Second
)

// A server leads until its term ends or it is told to give up, and then takes a second to stop.
type server struct {
	*Candidate
	cutOff, leading atomic.Bool
	giveUp          chan struct{}
	stop            func()
}

// twoServers returns a leader and a standby. It fails the test if both ever lead.
func twoServers(t *testing.T) (leader, standby *server) {
	leases := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	var leaders atomic.Int32
	start := func() *server {
		s := &server{giveUp: make(chan struct{})}
		client := &fake.FakeCoordinationV1{Fake: &clienttesting.Fake{}}
		client.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			if s.cutOff.Load() {
				return true, &coordinationv1.Lease{}, errors.New("cut off")
			}
			return clienttesting.ObjectReaction(leases)(action)
		})
		s.Candidate = New(client, config.Default().Election)
		ctx, cancel := context.WithCancel(t.Context())
		s.stop = cancel
		done := make(chan error)
		go func() {
			done <- s.Run(ctx, func(term context.Context) {
				if leaders.Add(1) > 1 {
					t.Error("two servers lead at once")
				}
				s.leading.Store(true)
				select {
				case <-term.Done():
				case <-s.giveUp:
				}
				time.Sleep(time.Second)
				s.leading.Store(false)
				leaders.Add(-1)
			})
		}()
		t.Cleanup(func() {
			if err := <-done; err != nil {
				t.Error(err)
			}
		})
		time.Sleep(time.Minute + time.Second)
		return s
	}
	leader, standby = start(), start()
	if !leader.leading.Load() || standby.Leader() != leader.Name() {
		t.Fatalf("the first server leads: %t, and the second names %q", leader.leading.Load(), standby.Leader())
	}
	return leader, standby
}

func after(t *testing.T, wait time.Duration, what string, holds func() bool) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	if !holds() {
		t.Fatalf("it is not so that %s", what)
	}
}

func TestAStopHandsTheLeaseOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, standby := twoServers(t)
		leader.stop()
		after(t, time.Second+retry, "the standby leads at its next try", standby.leading.Load)
	})
}

func TestALeaderThatIsCutOffStopsFirstAndStandsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, standby := twoServers(t)
		leader.cutOff.Store(true)
		after(t, renew-retry, "the leader rides out a short outage", leader.leading.Load)
		// The standby may see the last renewal one try late, and its expiry another.
		after(t, lease+2*retry-(renew-retry), "the standby has taken over", standby.leading.Load)
		leader.cutOff.Store(false)
		standby.stop()
		after(t, lease, "the first server leads again", leader.leading.Load)
	})
}

func TestALeaderThatGivesUpLetsTheOthersTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, standby := twoServers(t)
		standby.cutOff.Store(true)
		leader.giveUp <- struct{}{}
		after(t, lease, "it keeps out for a lease's duration", func() bool { return !leader.leading.Load() })
		after(t, time.Second, "it then leads again", leader.leading.Load)
	})
}

func TestNoRequestOutlivesItsTerm(t *testing.T) {
	term, end := context.WithCancel(t.Context())
	defer end()
	client := http.Client{Transport: Fence(term)(http.NewFileTransport(http.Dir(t.TempDir())))}
	for _, want := range []error{nil, context.Canceled} {
		response, err := client.Get("file:///")
		if err == nil {
			_ = response.Body.Close()
		}
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		end()
	}
}
