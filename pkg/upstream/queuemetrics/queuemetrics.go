// Package queuemetrics turns upstream's workqueue_* metrics off. For two of
// their gauges, each of some ninety queues wakes twice a second, which is most
// of what an idle server does.
//
// A queue does without that only if its provider is the one that workqueue
// starts with. That is not exported, and importing upstream's components
// replaces it for good. This package saves it first: it imports nothing else,
// and Go initializes such packages in the order of their paths.
package queuemetrics

import (
	_ "unsafe" // for go:linkname

	"k8s.io/client-go/util/workqueue"
)

//go:linkname provider k8s.io/client-go/util/workqueue.globalMetricsProvider
var provider workqueue.MetricsProvider

var none = provider

// Disable holds for the queues that are made afterwards.
func Disable() { provider = none }
