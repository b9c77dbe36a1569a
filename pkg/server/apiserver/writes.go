package apiserver

import (
	"context"
	"net/http"
	"sync"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/lite/lite/pkg/channel"
)

// writeTracker knows the requests in flight that may create an object. One of
// them may have passed the namespace check just before its namespace was
// deleted, and be waiting on a webhook. Upstream's namespace controller allows
// five seconds for that; lite's waits for exactly these requests.
type writeTracker struct {
	mu     sync.Mutex
	active map[chan struct{}]string // closed when the request ends; the value is its namespace
}

func (t *writeTracker) filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		// Apply and update can create too.
		if ok && info.Namespace != "" && info.Subresource == "" &&
			(info.Verb == "create" || info.Verb == "patch" || info.Verb == "update") {
			defer t.begin(info.Namespace)()
		}
		next.ServeHTTP(w, r)
	})
}

func (t *writeTracker) begin(namespace string) (end func()) {
	done := make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.active == nil {
		t.active = map[chan struct{}]string{}
	}
	t.active[done] = namespace
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.active, done)
		close(done)
	}
}

func (t *writeTracker) await(ctx context.Context, namespace string) error {
	var pending []chan struct{}
	t.mu.Lock()
	for done, target := range t.active {
		if target == namespace {
			pending = append(pending, done)
		}
	}
	t.mu.Unlock()
	for _, done := range pending {
		if err := channel.Await(ctx, done); err != nil {
			return err
		}
	}
	return nil
}
