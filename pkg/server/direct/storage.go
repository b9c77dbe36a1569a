// Package direct serves a kind of object straight from the store in this process, in place of upstream's watch cache.
//
// That cache holds every object a second time, and a history that is bounded only by count. The store already has both.
// Single objects are read and written by upstream's code, which this package wraps. It adds watches that hold nothing
// but the event at hand, and lists that are bounded by bytes.
package direct

import (
	"context"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// Config describes the storage of one kind.
type Config struct {
	Store *etcdapi.Server
	// Prefix starts every key in the store, and ResourcePrefix follows it for this kind.
	Prefix, ResourcePrefix string
	Codec                  runtime.Codec
	Transformer            value.Transformer
	NewObject              func() runtime.Object

	// BeforeCreate, if set, may hold up a write that could add an object. done is called when the write has ended.
	BeforeCreate func(context.Context) (done func())
	// Full, if set, returns the refusal for a write that adds data while there is no room for more.
	Full func() error
	// Admit, if set, is asked as a list grows, and may end it with an error. A page just ends early.
	Admit func(context.Context) error
	// DropPayload, if set, removes what neither a table nor a field selector looks at. See NoteView.
	DropPayload func(runtime.Object)
}

// Storage is upstream's, with its own Watch, GetList and Stats.
type Storage struct {
	storage.Interface
	config  Config
	decoded recent
	// began is the store's revision when this storage was made.
	began int64
	// lifetime ends with Close, or with the store.
	lifetime context.Context
	end      context.CancelFunc
	// size is a moving average of the sizes of the objects that have been read.
	size atomic.Int64
}

// New calls build for upstream's storage, which must read lists with the decoder that it is given.
func New(c Config, decoder etcd3.Decoder, build func(etcd3.Decoder) (storage.Interface, error)) (*Storage, error) {
	s := &Storage{config: c, began: c.Store.Revision()}
	s.lifetime, s.end = context.WithCancel(c.Store.Context())
	var err error
	s.Interface, err = build(listDecoder{Decoder: decoder, storage: s})
	return s, err
}

// Close ends the watches, so that their clients come back to the storage that replaces this one.
// A custom kind gets a new one whenever its schema changes, and the old would prune the new fields.
func (s *Storage) Close() { s.end() }

// Create is part of storage.Interface.
func (s *Storage) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	done, err := s.beginCreate(ctx)
	if err != nil {
		return err
	}
	defer done()
	return s.Interface.Create(ctx, key, object, out, ttl)
}

func (s *Storage) beginCreate(ctx context.Context) (done func(), err error) {
	if err := s.refusal(); err != nil {
		return nil, err
	}
	if s.config.BeforeCreate == nil {
		return func() {}, nil
	}
	return s.config.BeforeCreate(ctx), nil
}

// refusal is nil while there is room.
func (s *Storage) refusal() error {
	if s.config.Full == nil {
		return nil
	}
	return s.config.Full()
}

// GuaranteedUpdate is part of storage.Interface. It creates the object if ignoreNotFound is set, as for an apply.
func (s *Storage) GuaranteedUpdate(
	ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, suggestion runtime.Object,
) error {
	var done func()
	defer func() {
		if done != nil {
			done()
		}
	}()
	return s.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions,
		func(current runtime.Object, meta storage.ResponseMeta) (runtime.Object, *uint64, error) {
			next, ttl, err := update(current, meta)
			if err == nil && meta.ResourceVersion == 0 && done == nil {
				done, err = s.beginCreate(ctx)
			}
			if err == nil && meta.ResourceVersion != 0 {
				err = s.admitGrowth(current, next)
			}
			return next, ttl, err
		}, suggestion)
}

// smallGrowth leaves room for a status or a label when the server is full.
const smallGrowth = 4 << 10

func (s *Storage) admitGrowth(current, next runtime.Object) error {
	refusal := s.refusal()
	if refusal == nil {
		return nil
	}
	// An object that cannot be encoded fails with its own error in a moment.
	before, _ := runtime.Encode(s.config.Codec, current.DeepCopyObject())
	after, _ := runtime.Encode(s.config.Codec, next.DeepCopyObject())
	if len(after) > len(before)+smallGrowth {
		return refusal
	}
	return nil
}

// Stats adds the size by which priority and fairness weighs a list. Upstream's estimator would keep every key, and a goroutine.
func (s *Storage) Stats(ctx context.Context) (storage.Stats, error) {
	stats, err := s.Interface.Stats(ctx)
	if stats.ObjectCount > 0 && stats.EstimatedAverageObjectSizeBytes == 0 {
		stats.EstimatedAverageObjectSizeBytes = s.size.Load()
	}
	return stats, err
}

func (s *Storage) noteSize(bytes int) {
	if average := s.size.Load(); average == 0 {
		s.size.Store(int64(bytes))
	} else {
		s.size.Store(average + (int64(bytes)-average)/16)
	}
}
