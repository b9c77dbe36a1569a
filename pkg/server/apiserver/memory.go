package apiserver

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/lite/lite/pkg/memory"
)

const (
	// retrySeconds is the Retry-After of a refusal.
	retrySeconds = 2
	// largeBody is the size from which a request is refused unread. Serving it takes about ten times as much.
	largeBody = 64 << 10
	// A request holds its memory only for a moment, so it may go a little past the ceiling.
	// But a list gives way early to one that began before it.
	passingPercent, laterListPercent = 115, 75
)

// memoryGuard sheds load with 429 near the end of the memory.
// Reads of single objects and of pages, updates that add little, and deletions always pass.
type memoryGuard struct {
	tuner *memory.Tuner

	mu sync.Mutex
	// lists are the requests that hold over a megabyte of objects, the oldest first.
	lists []*request.RequestInfo
}

func outOfMemory(remedy string) error {
	return apierrors.NewTooManyRequests("the server is short of memory: "+remedy, retrySeconds)
}

// admitData keeps the cluster to what fits, so that what has been accepted never stops a start.
func (g *memoryGuard) admitData(resource schema.GroupResource) error {
	// Events are in no cache, and a node must be able to say that it is alive.
	if resource.Resource == "events" || resource.Resource == "leases" || g.tuner.Fits(100) {
		return nil
	}
	return outOfMemory("try again, and if that lasts, delete objects or give lite more memory")
}

func (g *memoryGuard) admitList(ctx context.Context) error {
	info, _ := request.RequestInfoFrom(ctx)
	g.mu.Lock()
	if !slices.Contains(g.lists, info) {
		g.lists = append(g.lists, info)
		context.AfterFunc(ctx, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.lists = slices.DeleteFunc(g.lists, func(other *request.RequestInfo) bool { return other == info })
		})
	}
	percent := int64(laterListPercent)
	if g.lists[0] == info {
		percent = passingPercent
	}
	g.mu.Unlock()
	if g.tuner.Fits(percent) {
		return nil
	}
	return outOfMemory("try again, or list in pages with limit=500, as `kubectl get -o name` does")
}

func (g *memoryGuard) filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isCostly(r) && !g.tuner.Fits(passingPercent) {
			responsewriters.ErrorNegotiated(outOfMemory("try again"), legacyscheme.Codecs, schema.GroupVersion{}, w, r)
			return
		}
		// Checking a schema makes much garbage, and its controllers go on for a moment.
		if r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, "/apis/apiextensions.k8s.io/") {
			done := g.tuner.Tighten()
			defer time.AfterFunc(time.Second, done)
		}
		if r.URL.Path == "/openapi/v2" {
			defer g.tuner.Loosen()()
		}
		next.ServeHTTP(w, r)
	})
}

// isCostly requests still pass at the ceiling itself: one may shrink an object or remove a finalizer, and a node must watch its pods.
func isCostly(r *http.Request) bool {
	info, ok := request.RequestInfoFrom(r.Context())
	isOutsideWatch := ok && info.Verb == "watch" && r.TLS != nil
	// A body's length may be unknown.
	return isOutsideWatch || (r.ContentLength > largeBody || r.ContentLength < 0) && r.Method != http.MethodDelete
}
