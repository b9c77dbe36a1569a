package cluster

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lite/lite/pkg/channel"
)

const pageSize = 500

// list returns lite's objects of one kind, and the version to watch from.
func (c *Client) list(ctx context.Context, r Resource) ([]Seen, string, error) {
	var all []Seen
	options := metav1.ListOptions{LabelSelector: managedSelector, Limit: pageSize}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, queryTimeout)
		page, err := c.objects(r, "").List(pageCtx, options)
		cancel()
		if err != nil {
			return nil, "", err
		}
		for i := range page.Items {
			if seen := Observe(r.kind(), &page.Items[i]); seen.Owned {
				all = append(all, seen)
			}
		}
		options.Continue = page.Continue
		if page.Continue == "" {
			return all, page.ResourceVersion, nil
		}
	}
}

// watch reports changes until ctx ends or the watch cannot be resumed.
func (c *Client) watch(ctx context.Context, r Resource, options metav1.ListOptions, report func(watch.EventType, metav1.Object)) error {
	options.AllowWatchBookmarks = true
	for {
		started := time.Now()
		stream, err := c.objects(r, "").Watch(ctx, options)
		if err != nil {
			return err
		}
		for event := range stream.ResultChan() {
			object, ok := event.Object.(metav1.Object)
			if !ok {
				stream.Stop()
				return apierrors.FromObject(event.Object)
			}
			options.ResourceVersion = object.GetResourceVersion()
			if event.Type != watch.Bookmark {
				report(event.Type, object)
			}
		}
		if !channel.Sleep(ctx, 250*time.Millisecond-time.Since(started)) {
			return ctx.Err()
		}
	}
}

// providers are the resources whose change can satisfy each dependency.
var providers = map[Dependency][]Resource{
	OnKind: {
		{Group: "apiextensions.k8s.io", Version: "v1", Name: "customresourcedefinitions"},
		{Group: "apiregistration.k8s.io", Version: "v1", Name: "apiservices"},
	},
	OnNamespace:      {{Version: "v1", Name: "namespaces"}},
	OnServiceAccount: {{Version: "v1", Name: "serviceaccounts"}},
	OnVolume:         {{Version: "v1", Name: "persistentvolumes"}},
	OnJob:            {{Group: "batch", Version: "v1", Name: "jobs"}},
	OnAutoscaler:     {{Group: "autoscaling", Version: "v2", Name: "horizontalpodautoscalers"}},
	OnPods: {
		{Version: "v1", Name: "pods"}, {Version: "v1", Name: "replicationcontrollers"},
		{Group: "apps", Version: "v1", Name: "replicasets"}, {Group: "apps", Version: "v1", Name: "statefulsets"},
		{Group: "apps", Version: "v1", Name: "daemonsets"}, {Group: "apps", Version: "v1", Name: "deployments"},
		{Group: "batch", Version: "v1", Name: "jobs"}, {Group: "batch", Version: "v1", Name: "cronjobs"},
	},
	OnWebhook: {
		{Group: "discovery.k8s.io", Version: "v1", Name: "endpointslices"},
		{Group: "admissionregistration.k8s.io", Version: "v1", Name: "validatingwebhookconfigurations"},
		{Group: "admissionregistration.k8s.io", Version: "v1", Name: "mutatingwebhookconfigurations"},
	},
}

// Await calls changed whenever something of the given sort changes, until ctx
// ends. It also calls it for what is there already, so nothing is missed between
// a failure and the start of the watch. It does not block.
func (c *Client) Await(ctx context.Context, dependency Dependency, changed func()) {
	for _, r := range providers[dependency] {
		go func() {
			var retry Backoff
			for channel.Sleep(ctx, time.Until(retry.At)) {
				// Without the watch, waiting objects are still retried with back-off.
				_ = c.watch(ctx, r, metav1.ListOptions{}, func(event watch.EventType, _ metav1.Object) {
					// An autoscaler's status changes all the time.
					if dependency != OnAutoscaler || event != watch.Modified {
						changed()
					}
				})
				retry.Fail(time.Now())
			}
		}()
	}
}
