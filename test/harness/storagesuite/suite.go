// Package storagesuite runs every test in k8s.io/apiserver/pkg/storage/testing against a store. None is left out.
package storagesuite

import (
	"context"
	"testing"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	st "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/util/feature"
	featuretesting "k8s.io/component-base/featuregate/testing"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

// Store is a datastore behind the etcd API.
type Store interface {
	etcd3.Compactor
	NewClient() *kubernetes.Client
	Run(context.Context) error
}

// Direct is a store that is served through package direct.
type Direct struct {
	Store
	Server *etcdapi.Server
}

// Open returns an empty store that closes with the test, and tells idle watches of its progress every second.
type Open func(*testing.T) Store

// Run gives each test a store of its own. Some set feature gates, so t must not be parallel.
func Run(t *testing.T, open Open) {
	t.Run("Default", open.withDefaults)
	t.Run("UnsafeDeletion", open.withUnsafeDeletion)
	t.Run("NoUnsafeDeletion", open.withoutUnsafeDeletion)
	t.Run("WatchLists", open.watchLists)
}

type suite map[string]func(*testing.T, *podStorage)

func (s suite) run(t *testing.T, open Open) {
	for name, test := range s {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newPodStorage(t, open(t)))
		})
	}
}

func plain(test func(context.Context, *testing.T, storage.Interface)) func(*testing.T, *podStorage) {
	return func(t *testing.T, p *podStorage) { test(t.Context(), t, p) }
}

// expiring lets keys expire on time.
func expiring(test func(context.Context, *testing.T, storage.Interface)) func(*testing.T, *podStorage) {
	return func(t *testing.T, p *podStorage) {
		p.leases.extra = 0
		done := make(chan error)
		go func() { done <- p.store.Run(t.Context()) }()
		t.Cleanup(func() { must(t, <-done) })
		test(t.Context(), t, p)
	}
}

func prefixed(test func(context.Context, *testing.T, st.InterfaceWithPrefixTransformer)) func(*testing.T, *podStorage) {
	return func(t *testing.T, p *podStorage) { test(t.Context(), t, p) }
}

func (open Open) withDefaults(t *testing.T) {
	suite{
		"CreateWithTTL":                              expiring(st.RunTestCreateWithTTL),
		"CreateWithKeyExist":                         plain(st.RunTestCreateWithKeyExist),
		"Get":                                        plain(st.RunTestGet),
		"UnconditionalDelete":                        plain(st.RunTestUnconditionalDelete),
		"ConditionalDelete":                          plain(st.RunTestConditionalDelete),
		"DeleteWithSuggestion":                       plain(st.RunTestDeleteWithSuggestion),
		"DeleteWithSuggestionAndConflict":            plain(st.RunTestDeleteWithSuggestionAndConflict),
		"DeleteWithConflict":                         plain(st.RunTestDeleteWithConflict),
		"DeleteWithSuggestionOfDeletedObject":        plain(st.RunTestDeleteWithSuggestionOfDeletedObject),
		"ValidateDeletionWithSuggestion":             plain(st.RunTestValidateDeletionWithSuggestion),
		"ValidateDeletionWithOnlySuggestionValid":    plain(st.RunTestValidateDeletionWithOnlySuggestionValid),
		"PreconditionalDeleteWithSuggestion":         plain(st.RunTestPreconditionalDeleteWithSuggestion),
		"PreconditionalDeleteWithOnlySuggestionPass": plain(st.RunTestPreconditionalDeleteWithOnlySuggestionPass),
		"GetListRecursivePrefix":                     plain(st.RunTestGetListRecursivePrefix),
		"GuaranteedUpdateWithTTL":                    expiring(st.RunTestGuaranteedUpdateWithTTL),
		"GuaranteedUpdateWithConflict":               plain(st.RunTestGuaranteedUpdateWithConflict),
		"GuaranteedUpdateWithSuggestionAndConflict":  plain(st.RunTestGuaranteedUpdateWithSuggestionAndConflict),
		"ListPaging":                                 plain(st.RunTestListPaging),
		"NamespaceScopedList":                        plain(st.RunTestNamespaceScopedList),
		"KeySchema":                                  plain(st.RunTestKeySchema),
		"Watch":                                      plain(st.RunTestWatch),
		"DeleteTriggerWatch":                         plain(st.RunTestDeleteTriggerWatch),
		"WatchFromNonZero":                           plain(st.RunTestWatchFromNonZero),
		"DelayedWatchDelivery":                       plain(st.RunTestDelayedWatchDelivery),
		"WatchContextCancel":                         plain(st.RunTestWatchContextCancel),
		"WatcherTimeout":                             plain(st.RunTestWatcherTimeout),
		"WatchDeleteEventObjectHaveLatestRV":         plain(st.RunTestWatchDeleteEventObjectHaveLatestRV),
		"WatchInitializationSignal":                  plain(st.RunTestWatchInitializationSignal),
		"ClusterScopedWatch":                         plain(st.RunTestClusterScopedWatch),
		"NamespaceScopedWatch":                       plain(st.RunTestNamespaceScopedWatch),
		"SendInitialEventsBackwardCompatibility":     plain(st.RunSendInitialEventsBackwardCompatibility),

		"ListResourceVersionMatch":          prefixed(st.RunTestListResourceVersionMatch),
		"GuaranteedUpdateChecksStoredData":  prefixed(st.RunTestGuaranteedUpdateChecksStoredData),
		"TransformationFailure":             prefixed(st.RunTestTransformationFailure),
		"WatchError":                        prefixed(st.RunTestWatchError),
		"WatchErrorIsBlockingFurtherEvents": prefixed(st.RunWatchErrorIsBlockingFurtherEvents),

		"Create": func(t *testing.T, p *podStorage) {
			st.RunTestCreate(t.Context(), t, p, p.storedWithoutVersion)
		},
		"GuaranteedUpdate": func(t *testing.T, p *podStorage) {
			st.RunTestGuaranteedUpdate(t.Context(), t, p, p.storedWithoutVersion)
		},
		"List": func(t *testing.T, p *podStorage) {
			st.RunTestList(t.Context(), t, p, p.compact, false, p.lists)
		},
		"ConsistentList": func(t *testing.T, p *podStorage) {
			st.RunTestConsistentList(t.Context(), t, p, p.increaseRV, false, true, false)
		},
		"GetListNonRecursive": func(t *testing.T, p *podStorage) {
			st.RunTestGetListNonRecursive(t.Context(), t, p.increaseRV, p)
		},
		"ListContinuation": func(t *testing.T, p *podStorage) {
			st.RunTestListContinuation(t.Context(), t, p, p.readsOnlyWhatItNeeds)
		},
		"ListPaginationRareObject": func(t *testing.T, p *podStorage) {
			st.RunTestListPaginationRareObject(t.Context(), t, p, p.readsOnlyWhatItNeeds)
		},
		"ListContinuationWithFilter": func(t *testing.T, p *podStorage) {
			st.RunTestListContinuationWithFilter(t.Context(), t, p, p.readsOnlyWhatItNeeds)
		},
		"ListInconsistentContinuation": func(t *testing.T, p *podStorage) {
			st.RunTestListInconsistentContinuation(t.Context(), t, p, p.compact)
		},
		"CompactRevision": func(t *testing.T, p *podStorage) {
			st.RunTestCompactRevision(t.Context(), t, p, p.increaseRV, p.compact)
		},
		"WatchFromZero": func(t *testing.T, p *podStorage) {
			st.RunTestWatchFromZero(t.Context(), t, p, p.compact)
		},
		"WatchDispatchBookmarkEvents": func(t *testing.T, p *podStorage) {
			_, sendsBookmarks := p.store.(Direct)
			st.RunTestWatchDispatchBookmarkEvents(t.Context(), t, p, sendsBookmarks)
		},
		"ProgressNotify": func(t *testing.T, p *podStorage) {
			st.RunOptionalTestProgressNotify(t.Context(), t, p, p.increaseRV)
		},
		"Stats": func(t *testing.T, p *podStorage) {
			must(t, p.EnableResourceSizeEstimation(p.keys))
			st.RunTestStats(t.Context(), t, p, p.codec, p, true)
		},
		"WatchBookmarksWithCorrectResourceVersion": func(t *testing.T, p *podStorage) {
			st.RunTestOptionalWatchBookmarksWithCorrectResourceVersion(t.Context(), t, p.cached(t))
		},
	}.run(t, open)
}

func (open Open) withUnsafeDeletion(t *testing.T) {
	featuretesting.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.AllowUnsafeMalformedObjectDeletion, true)
	suite{
		"DeleteWithConflictAndMissingExpectedTransformOrDecodeError": func(t *testing.T, p *podStorage) {
			st.RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError(t.Context(), t, p, p.codec.failing.Store)
		},
		"DeleteExpectedTransformOrDecodeError": func(t *testing.T, p *podStorage) {
			st.RunTestDeleteExpectedTransformOrDecodeError(t.Context(), t, p, p.failTransforms)
		},
		"DeleteWithSuggestionAndMissingExpectedTransformOrDecodeError": func(t *testing.T, p *podStorage) {
			st.RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError(t.Context(), t, p)
		},
		"WatchWithUnsafeDelete": func(t *testing.T, p *podStorage) {
			st.RunTestWatchWithUnsafeDelete(t.Context(), t, p, corruptObjectError(t.Context()))
		},
		"GetListWithErrorAggregation": func(t *testing.T, p *podStorage) {
			p.Interface = etcd3.NewStoreWithUnsafeCorruptObjectDeletion(p.Interface, pods)
			st.RunTestGetListWithErrorAggregation(t.Context(), t, p, corruptObjectError(t.Context()))
		},
	}.run(t, open)
}

func (open Open) withoutUnsafeDeletion(t *testing.T) {
	featuretesting.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.AllowUnsafeMalformedObjectDeletion, false)
	suite{
		"GetListWithoutErrorAggregation": func(t *testing.T, p *podStorage) {
			st.RunTestGetListWithoutErrorAggregation(t.Context(), t, p, corruptObjectError(t.Context()))
		},
	}.run(t, open)
}

// These set feature gates themselves, so they cannot run side by side.
func (open Open) watchLists(t *testing.T) {
	for name, test := range (suite{
		"WatchSemantics":                     plain(st.RunWatchSemantics),
		"WatchSemanticInitialEventsExtended": plain(st.RunWatchSemanticInitialEventsExtended),
		"WatchListMatchSingle":               plain(st.RunWatchListMatchSingle),
	}) {
		t.Run(name, func(t *testing.T) { test(t, newPodStorage(t, open(t))) })
	}
}
