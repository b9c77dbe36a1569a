package ondemand

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

var configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}

// store has one kind, and takes a random time over everything.
type store struct {
	mu      sync.Mutex
	random  *rand.Rand
	objects map[string]*corev1.ConfigMap
	log     []watch.Event // the revision of each is its index plus one
	lists   int
}

func (s *store) dawdle() {
	s.mu.Lock()
	pause := time.Duration(s.random.IntN(5)) * time.Millisecond
	s.mu.Unlock()
	time.Sleep(pause)
}

func (s *store) write(kind watch.EventType, name string) {
	s.dawdle()
	s.mu.Lock()
	defer s.mu.Unlock()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(len(s.log) + 2)}}
	s.log, s.objects[name] = append(s.log, watch.Event{Type: kind, Object: object}), object
	if kind == watch.Deleted {
		delete(s.objects, name)
	}
}

func (s *store) hasKeys(string) bool {
	s.dawdle()
	defer s.dawdle()
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.objects) > 0
}

func (s *store) IsWatchListSemanticsUnSupported() bool { return true }

func (s *store) List(metav1.ListOptions) (runtime.Object, error) {
	s.dawdle()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists++
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.log) + 1)}}
	for _, object := range s.objects {
		list.Items = append(list.Items, *object)
	}
	return list, nil
}

func (s *store) Watch(options metav1.ListOptions) (watch.Interface, error) {
	revision, err := strconv.Atoi(options.ResourceVersion)
	events := make(chan watch.Event, 100)
	w := watch.NewProxyWatcher(events)
	go func() {
		for next := revision - 1; !w.Stopping(); time.Sleep(time.Millisecond) {
			s.mu.Lock()
			for ; next < len(s.log); next++ {
				events <- s.log[next]
			}
			s.mu.Unlock()
		}
	}()
	return w, err
}

// Objects come and go at once, while the informer starts and other writes wake it. Once it has said that it has synced,
// it must see every later write, as an informer that never slept would.
func TestAnInformerMissesNoFirstObject(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			s := &store{random: rand.New(rand.NewPCG(seed, 0)), objects: map[string]*corev1.ConfigMap{}}
			kinds := &Kinds{HasKeys: s.hasKeys, PrefixOf: func(schema.GroupVersionResource) (string, bool) { return "/kind/", true }}
			i := newInformer(kinds, configMaps, cache.NewSharedIndexInformer(s, &corev1.ConfigMap{}, 0, nil))
			var added, deleted, owed sync.Map
			handler, err := i.AddEventHandler(cache.ResourceEventHandlerFuncs{
				AddFunc:    func(object any) { added.Store(object.(*corev1.ConfigMap).Name, true) },
				DeleteFunc: func(object any) { deleted.Store(object.(*corev1.ConfigMap).Name, true) },
			})
			if err != nil {
				t.Fatal(err)
			}

			ctx, stop := context.WithCancel(t.Context())
			var all sync.WaitGroup
			all.Go(func() {
				s.dawdle()
				i.RunWithContext(ctx)
			})
			writers := int(seed % 4)
			for n := range writers {
				name, stays := strconv.Itoa(n), (seed>>2>>n)&1 == 1
				all.Go(func() {
					for range seed / 32 {
						s.dawdle()
					}
					if i.HasSynced() {
						owed.Store(name, stays)
					}
					done := kinds.BeforeCreate(ctx, "/kind/")
					s.write(watch.Added, name)
					done()
					if !stays {
						s.write(watch.Deleted, name)
					}
				})
			}
			all.Wait()
			time.Sleep(time.Second)

			for name, stays := range owed.Range {
				_, sawAdd := added.Load(name)
				if _, sawDelete := deleted.Load(name); !sawAdd || sawDelete == stays.(bool) {
					t.Errorf("seed %d: of %s, it saw the creation: %v, and the deletion: %v", seed, name, sawAdd, sawDelete)
				}
			}
			s.mu.Lock()
			if got, want := slices.Sorted(slices.Values(i.GetStore().ListKeys())),
				slices.Sorted(maps.Keys(s.objects)); !slices.Equal(got, want) {
				t.Errorf("seed %d: it has %v, and the store %v", seed, got, want)
			}
			if writers == 0 && s.lists > 0 {
				t.Errorf("seed %d: it listed a kind that was never used", seed)
			}
			s.mu.Unlock()
			<-handler.HasSyncedChecker().Done()
			stop()
			time.Sleep(time.Second)
		})
	}
}
