// Package helm keeps a Helm release for each HelmChart.
//
// A release's labels say what it was made from, so that the server can tell by itself that nothing has changed.
// Everything else is a job for a child process.
package helm

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/status"
)

const (
	// workers is more than one, as a chart's hook may wait for a pod that needs another chart.
	workers = 2
	// pollEvery is how often a local chart that a HelmChart names is looked at.
	pollEvery = 5 * time.Second
)

// Options configure a Controller.
type Options struct {
	Admin *rest.Config
	// KeepsData reports whether the charts of a directory may delete no object of a protected kind, whatever it allows. It may be nil.
	KeepsData func(dir string) bool
	// Informers has the Secrets and ConfigMaps. Their data is not needed.
	Informers informers.SharedInformerFactory
	// Static is the folder of chart.StaticPrefix.
	Static string
	Events record.EventRecorder
	Log    *slog.Logger
}

// Controller installs, upgrades and uninstalls.
type Controller struct {
	Options
	objects  dynamic.Interface
	metadata metadata.Interface
	queue    workqueue.TypedDelayingInterface[cache.ObjectName]

	mu     sync.Mutex
	states map[cache.ObjectName]state
	// changed holds the charts that may have changed since their last pass began. jobs counts Helm's processes.
	changed map[cache.ObjectName]bool
	jobs    int
	// lost holds those of which an object has been deleted since then.
	lost map[cache.ObjectName]bool
}

// state is what is known of a HelmChart since the start.
type state struct {
	status.Chart
	// read, polled and stamp are those of its inputs.
	read          []string
	polled, stamp string
	// source is the last that was seen, since sourceAt.
	source   string
	sourceAt time.Time
	// incomplete is set from the loss of an object until a job has succeeded.
	incomplete bool
	// foreignAt is when another's operation on the release was first seen.
	foreignAt time.Time
	// attempt identifies the job that has failed, failures times in a row. It is due again at retryAt, unless that is zero.
	attempt, failure string
	failures         int
	retryAt          time.Time
}

// New brings the CRDs up to date.
func New(ctx context.Context, o Options) (*Controller, error) {
	if err := Define(ctx, o.Admin); err != nil {
		return nil, err
	}
	return &Controller{
		Options: o, objects: dynamic.NewForConfigOrDie(o.Admin), metadata: metadata.NewForConfigOrDie(o.Admin),
		states: map[cache.ObjectName]state{}, changed: map[cache.ObjectName]bool{}, lost: map[cache.ObjectName]bool{},
	}, nil
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	c.queue = workqueue.NewTypedDelayingQueue[cache.ObjectName]()
	context.AfterFunc(ctx, c.queue.ShutDown)
	for _, resource := range []schema.GroupVersionResource{chart.Resource, chart.ConfigResource} {
		informer := metadatainformer.NewFilteredMetadataInformer(c.metadata, resource, "", 0, nil, nil).Informer()
		_ = informer.SetTransform(keepName) // only one that has started refuses
		if err := onChange(informer, func(o metav1.Object) { c.note(cache.MetaObjectToName(o)) }); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
	}
	core := c.Informers.Core().V1()
	secrets, configMaps := core.Secrets().Informer(), core.ConfigMaps().Informer()
	if err := cmp.Or(onChange(secrets, c.touch), onChange(configMaps, c.touch), c.watchLosses()); err != nil {
		return err
	}
	c.Informers.Start(ctx.Done())

	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, stopped := c.queue.Get(); !stopped && ctx.Err() == nil; name, stopped = c.queue.Get() {
				c.sync(ctx, name)
				c.queue.Done(name)
			}
		})
	}
	running.Go(func() { c.poll(ctx) })
	running.Wait()
	return nil
}

// keepName drops the annotations, in which kubectl keeps a copy of chartContent.
func keepName(object any) (any, error) {
	if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
		partial.ManagedFields, partial.Annotations = nil, nil
	}
	return object, nil
}

func withObject(use func(metav1.Object)) func(any) {
	return func(object any) {
		if gone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = gone.Obj
		}
		if o, ok := object.(metav1.Object); ok {
			use(o)
		}
	}
}

func onChange(informer cache.SharedIndexInformer, changed func(metav1.Object)) error {
	handle := withObject(changed)
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: handle, DeleteFunc: handle, UpdateFunc: func(_, now any) { handle(now) },
	})
	return err
}

// note queues a chart that may have changed.
func (c *Controller) note(name cache.ObjectName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed[name] = true
	c.queue.Add(name)
}

func (c *Controller) countJobs(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.jobs += change
}

// touch queues the charts that read a Secret or a ConfigMap, or whose release is in it.
func (c *Controller) touch(o metav1.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, s := range c.states {
		// One that is being worked out may be about to read it.
		isInput := o.GetNamespace() == name.Namespace && (s.read == nil || slices.Contains(s.read, o.GetName()))
		if isInput || o.GetNamespace() == s.Target && o.GetLabels()["owner"] == "helm" && o.GetLabels()["name"] == name.Name {
			c.changed[name] = true
			c.queue.Add(name)
		}
	}
}

func (c *Controller) poll(ctx context.Context) {
	for channel.Sleep(ctx, pollEvery) {
		c.mu.Lock()
		states := maps.Clone(c.states)
		c.mu.Unlock()
		for name, s := range states {
			if s.polled != "" && chart.Stamp(s.polled) != s.stamp {
				c.note(name)
			}
		}
	}
}

// Charts describes every HelmChart.
func (c *Controller) Charts() (charts []status.Chart) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, s := range c.states {
		if s.State == status.ChartDeployed && c.changed[name] && c.jobs >= workers {
			s.State, s.Message = status.ChartPending, "it has changed, and waits until Helm is done with another chart"
		}
		if s.State != "" {
			charts = append(charts, s.Chart)
		}
	}
	slices.SortFunc(charts, func(a, b status.Chart) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return charts
}

// Check is for `lite status`.
func (c *Controller) Check(_ context.Context, r *status.Report) (problems []string) {
	r.Charts = c.Charts()
	for _, hc := range r.Charts {
		name := parse.Key{Kind: parse.HelmChart, Namespace: hc.Namespace, Name: hc.Name}.String()
		if hc.File != "" {
			name = hc.File + ": " + name
		}
		switch hc.State {
		case status.ChartFailed:
			problems = append(problems, fmt.Sprintf("%s: %s", name, hc.Message))
		case status.ChartPending, status.ChartPaused:
			r.Warnf("%s: %s", name, hc.Message)
		}
	}
	return problems
}
