package direct

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"

	"github.com/lite/lite/pkg/upstream"
)

const (
	// PageBytes ends a page early. The API allows that: a client that gives a limit goes on while there is a continue token.
	PageBytes = 8 << 20
	// admitEvery is how much a list may grow between two questions to Admit.
	admitEvery = 1 << 20
)

var errPageFull = errors.New("the page is full")

// listing counts what one call of upstream's GetList has kept.
type listing struct {
	list        runtime.Object
	paged       bool
	dropPayload bool
	// cut is set for a page whose length has been settled.
	cut bool

	items, bytes, admitted int
	// last is the size of the object before this one, which the selector may or may not have kept.
	last int
}

type listingKey struct{}

// GetList is part of storage.Interface.
func (s *Storage) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	info, _ := request.RequestInfoFrom(ctx)
	l := &listing{
		list: list, paged: options.Predicate.Limit > 0,
		dropPayload: s.config.DropPayload != nil && info != nil && ctx.Value(withoutPayloadKey{}) == info,
	}
	err := s.Interface.GetList(context.WithValue(ctx, listingKey{}, l), key, options, list)
	if !errors.Is(err, errPageFull) {
		return err
	}
	// Only upstream can end a page, so it is asked again for as many as fit.
	options.Predicate.Limit = int64(l.items)
	if err := meta.SetList(list, nil); err != nil {
		return err
	}
	l = &listing{list: list, dropPayload: l.dropPayload, cut: true}
	return s.Interface.GetList(context.WithValue(ctx, listingKey{}, l), key, options, list)
}

// listDecoder is the one place where upstream's GetList can be watched and stopped.
type listDecoder struct {
	etcd3.Decoder
	storage *Storage
}

func (d listDecoder) DecodeListItem(ctx context.Context, data []byte, revision uint64, newItem func() runtime.Object) (runtime.Object, error) {
	l, config := ctx.Value(listingKey{}).(*listing), &d.storage.config
	if items := meta.LenList(l.list); items > l.items {
		l.items, l.bytes = items, l.bytes+l.last
	}
	if l.paged && l.bytes > PageBytes {
		return nil, errPageFull
	}
	if config.Admit != nil && !l.cut && l.bytes-l.admitted > admitEvery {
		l.admitted = l.bytes
		// A page is never refused, as whoever wants to delete objects has to list them first.
		if err := config.Admit(ctx); err != nil && l.paged {
			return nil, errPageFull
		} else if err != nil {
			return nil, err
		}
	}
	d.storage.noteSize(len(data))
	object, err := d.Decoder.DecodeListItem(ctx, data, revision, newItem)
	l.last = len(data)
	if err == nil && l.dropPayload {
		config.DropPayload(object)
		l.last = min(l.last, 1<<10)
	}
	return object, err
}

type withoutPayloadKey struct{}

// WithoutPayload marks the requests whose answer has no room for the objects' payload: those of
// `kubectl get`, and of clients that want only metadata. It knows the very headers that client-go sends.
func WithoutPayload(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		accept := r.Header.Get("Accept")
		first, _, _ := strings.Cut(accept, ",")
		isTable := first == "application/json;as=Table;v=v1;g=meta.k8s.io" && r.URL.Query().Get("includeObject") != "Object"
		if info, ok := request.RequestInfoFrom(r.Context()); ok && (isTable || first == upstream.AcceptMetadata) && !strings.Contains(accept, "q=") {
			r = r.WithContext(context.WithValue(r.Context(), withoutPayloadKey{}, info))
		}
		next.ServeHTTP(w, r)
	})
}
