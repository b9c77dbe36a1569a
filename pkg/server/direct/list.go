package direct

import (
	"context"
	"errors"

	clientv3 "go.etcd.io/etcd/client/v3"
	etcdkubernetes "go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"

	"github.com/lite/lite/pkg/datastore/etcdapi"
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
	list runtime.Object
	// trim, if set, removes from each object what the answer has no room for.
	trim func(runtime.Object)
	// paged is set if the list may end early, and refusable if it may fail for lack of memory.
	paged, refusable bool

	stream                 clientv3.GetStreamChan
	items, bytes, admitted int
	// last is the size of the object before this one, which the selector may or may not have kept.
	last int
}

type listingKey struct{}

// GetList is part of storage.Interface.
func (s *Storage) GetList(ctx context.Context, key string, options storage.ListOptions, list runtime.Object) error {
	info, _ := request.RequestInfoFrom(ctx)
	l := &listing{list: list, trim: s.trimmer(ctx, options.Predicate), paged: options.Predicate.Limit > 0}
	// A page is not refused, as whoever wants to delete objects has to list them first. But to delete a collection keeps every page.
	l.refusable = !l.paged || info != nil && info.Verb == "deletecollection" && options.Predicate.Continue != "" && l.trim == nil
	err := s.list(ctx, key, options, l)
	if !errors.Is(err, errPageFull) {
		return err
	}
	// Only upstream can end a page, so it is asked again for as many as fit.
	options.Predicate.Limit = int64(l.items)
	if err := meta.SetList(list, nil); err != nil {
		return err
	}
	return s.list(ctx, key, options, &listing{list: list, trim: l.trim})
}

func (s *Storage) list(ctx context.Context, key string, options storage.ListOptions, l *listing) error {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, listingKey{}, l))
	err := s.Interface.GetList(ctx, key, options, l.list)
	cancel()
	// etcd's client keeps a goroutine and its answers for ever, unless a stream is read to its end.
	if l.stream != nil {
		for range l.stream {
		}
	}
	return err
}

// NewClient returns the client for upstream's storage. All kinds may share one.
func NewClient(store *etcdapi.Server) *etcdkubernetes.Client {
	client := store.NewClient()
	client.KV = notingKV{client.KV}
	return client
}

// notingKV tells a listing of its stream.
type notingKV struct{ clientv3.KV }

func (kv notingKV) GetStream(ctx context.Context, key string, options ...clientv3.OpOption) (clientv3.GetStreamChan, error) {
	stream, err := kv.KV.GetStream(ctx, key, options...)
	if l, ok := ctx.Value(listingKey{}).(*listing); ok {
		l.stream = stream
	}
	return stream, err
}

// listDecoder is the one place where upstream's GetList can be watched and stopped.
type listDecoder struct {
	etcd3.Decoder
	storage *Storage
}

func (d listDecoder) DecodeListItem(
	ctx context.Context, data []byte, revision uint64, newItem func() runtime.Object,
) (runtime.Object, error) {
	l, config := ctx.Value(listingKey{}).(*listing), &d.storage.config
	if items := meta.LenList(l.list); items > l.items {
		l.items, l.bytes = items, l.bytes+l.last
	}
	if l.paged && l.bytes > PageBytes {
		return nil, errPageFull
	}
	if config.Admit != nil && (l.paged || l.refusable) && l.bytes-l.admitted > admitEvery {
		l.admitted = l.bytes
		if err := config.Admit(ctx); err != nil && l.refusable {
			return nil, err
		} else if err != nil {
			return nil, errPageFull
		}
	}
	d.storage.noteSize(len(data))
	object, err := d.Decoder.DecodeListItem(ctx, data, revision, newItem)
	l.last = len(data)
	if err == nil && l.trim != nil {
		l.trim(object)
		l.last = min(l.last, 1<<10)
	}
	return object, err
}
