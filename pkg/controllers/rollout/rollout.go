// Package rollout rolls the workloads that ask for it when their ConfigMaps, Secrets or images change.
//
// It keeps what it has seen on each workload, and changes that and the pod template in one request. Both are
// annotations that no manifest or chart has, so neither drift repair nor Helm touches them.
package rollout

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/resync"
	"github.com/lite/lite/pkg/status"
)

const (
	// settle lets the other parts of one change arrive, such as the Secret beside a ConfigMap.
	settle = 2 * time.Second
	// maxDelay keeps a config that never rests from putting the rollout off for ever.
	maxDelay     = 15 * time.Second
	fieldManager = "lite-roll-on"
)

// Options configure a Controller.
type Options struct {
	Client kubernetes.Interface
	// Caches need no data of ConfigMaps and Secrets.
	Caches informers.SharedInformerFactory
	// Local maps the names in the images directory to images. Those change only with a file in LocalDir.
	Local      func() map[string]LocalImage
	LocalDir   string
	Registries registries.Source
	// Interval is between polls of a tag.
	Interval time.Duration
	Events   record.EventRecorder
	Log      *slog.Logger
}

// Controller is the leader's.
type Controller struct {
	Options
	workloads []cache.SharedIndexInformer
	configs   *configs
	images    *images
	// due holds the rollouts that are waiting for things to settle.
	due      map[types.UID]dueRollout
	changed  func()
	warnings atomic.Pointer[[]string]

	mu        sync.Mutex
	templated map[types.UID]templated
}

// templated is when a pod template has last changed. It is zero if that was not seen.
type templated struct {
	version uint64
	at      time.Time
}

type dueRollout struct {
	seen        string
	first, last time.Time
}

// Informers are those of the kinds that can be rolled.
func Informers(caches informers.SharedInformerFactory) []cache.SharedIndexInformer {
	apps := caches.Apps().V1()
	return []cache.SharedIndexInformer{apps.Deployments().Informer(), apps.StatefulSets().Informer(), apps.DaemonSets().Informer()}
}

// New starts nothing.
func New(o Options) *Controller {
	return &Controller{Options: o, workloads: Informers(o.Caches), configs: newConfigs(o), templated: map[types.UID]templated{}}
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	core := c.Caches.Core().V1()
	loop := resync.Loop{
		Sync: c.sync, Caches: c.Caches, Log: c.Log,
		On:   append([]cache.SharedIndexInformer{core.ConfigMaps().Informer(), core.Secrets().Informer()}, c.workloads...),
		Also: func(changed func()) { c.changed, c.images = changed, newImages(ctx, c.Options, changed) },
	}
	for _, informer := range c.workloads {
		// Only an informer that has stopped refuses.
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(old, now any) {
			c.noteTemplate(workloadOf(old.(metav1.Object)), workloadOf(now.(metav1.Object)))
		}})
	}
	return loop.Run(ctx)
}

func (c *Controller) noteTemplate(old, now workload) {
	// A rollout of lite's own may have been decided before the latest change.
	if Concerns(now.Object) && old.template.Annotations[annotationRolled] == now.template.Annotations[annotationRolled] &&
		!equality.Semantic.DeepEqual(old.template, now.template) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.templated[now.GetUID()] = templated{versionOf(now), time.Now()}
	}
}

// versionOf orders writes of any kinds, as they share one store.
func versionOf(object metav1.Object) uint64 {
	version, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	return version
}

// Check is for `lite status`.
func (c *Controller) Check(_ context.Context, r *status.Report) []string {
	if warnings := c.warnings.Load(); warnings != nil {
		r.Warnings = append(r.Warnings, *warnings...)
	}
	return nil
}

// pass is one look at all workloads.
type pass struct {
	hasReloader bool
	due         map[types.UID]dueRollout
	warnings    []string
}

func (c *Controller) sync(ctx context.Context) (failure error) {
	var all []workload
	p, uids := pass{due: map[types.UID]dueRollout{}}, map[types.UID]bool{}
	for _, informer := range c.workloads {
		for _, object := range informer.GetStore().List() {
			w := workloadOf(object.(metav1.Object))
			p.hasReloader = p.hasReloader || w.isReloader()
			if Concerns(w.Object) && w.GetDeletionTimestamp() == nil && !w.isPaused() {
				all, uids[w.GetUID()] = append(all, w), true
			}
		}
	}
	for _, w := range all {
		err := c.follow(ctx, &p, w)
		if failure = cmp.Or(failure, err); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			p.warnings = append(p.warnings, fmt.Sprintf("the %v is not rolled: %v", w, err))
		}
	}
	c.configs.endPass()
	p.warnings = append(p.warnings, c.images.endPass()...)
	slices.Sort(p.warnings)
	c.due = p.due
	c.warnings.Store(&p.warnings)
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.templated, func(uid types.UID, _ templated) bool { return !uids[uid] })
	return failure
}

func (c *Controller) observe(ctx context.Context, p *pass, w workload) (now observed, _ error) {
	on, err := parse.ParseRollOn(w.GetAnnotations()[parse.AnnotationRollOn])
	if err != nil {
		return now, err
	}
	c.mu.Lock()
	last := c.templated[w.GetUID()]
	c.mu.Unlock()
	now.started = map[string]bool{}
	if on.Config || w.asksReloader() && !p.hasReloader {
		if now, err = c.configs.observe(ctx, w, last.version, !on.Config); err != nil {
			return now, err
		}
	}
	if on.Image {
		c.images.observe(w, last.at, &now)
	}
	return now, nil
}

func (c *Controller) follow(ctx context.Context, p *pass, w workload) error {
	now, err := c.observe(ctx, p, w)
	if err != nil {
		return err
	}
	var (
		before seen
		pins   map[string]string
	)
	// What someone has spoilt is begun anew.
	_ = json.Unmarshal([]byte(w.GetAnnotations()[annotationSeen]), &before)
	_ = json.Unmarshal([]byte(w.template.Annotations[annotationPins]), &pins)
	d := decide(before, pins, now)
	text, change := encode(d.seen), patch{}
	change.Metadata.Annotations = map[string]*string{annotationSeen: orNull(text)}
	switch {
	case len(d.causes) > 0 && !c.settled(p, w, text):
		return nil
	case len(d.causes) > 0:
		// The version makes it new even after `kubectl rollout undo`, or a change back and forth.
		mark := fmt.Sprintf("%.8x", sha256.Sum256([]byte(text+w.GetResourceVersion())))
		change.setTemplate(map[string]*string{annotationRolled: &mark, annotationPins: orNull(encode(d.pins))})
	case len(d.pins) < len(pins):
		change.setTemplate(map[string]*string{annotationPins: nil})
	case text == w.GetAnnotations()[annotationSeen]:
		return nil
	}
	if err := c.send(ctx, w, change); err != nil {
		return err
	}
	if delete(p.due, w.GetUID()); len(d.causes) > 0 {
		message := "rolling out, because of a change to " + strings.Join(d.causes, " and ")
		c.Log.Info(w.String() + " is " + message)
		c.Events.Event(&corev1.ObjectReference{
			APIVersion: "apps/v1", Kind: w.kind, Namespace: w.GetNamespace(), Name: w.GetName(), UID: w.GetUID(),
		}, corev1.EventTypeNormal, "Rolled", message)
	}
	return nil
}

// settled arranges for another pass if it is not.
func (c *Controller) settled(p *pass, w workload, seen string) bool {
	due := c.due[w.GetUID()]
	if due.seen != seen {
		due = dueRollout{seen, cmp.Or(due.first, time.Now()), time.Now()}
		time.AfterFunc(settle, c.changed)
	}
	p.due[w.GetUID()] = due
	return time.Since(due.last) >= settle || time.Since(due.first) >= maxDelay
}

// encode returns "" for a value with nothing in it.
func encode[T seen | map[string]string](value T) string {
	if text, _ := json.Marshal(value); string(text) != "{}" { // it has only strings
		return string(text)
	}
	return ""
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// patch is a JSON merge patch.
type patch struct {
	Metadata patchMetadata `json:"metadata"`
	Spec     struct {
		Template struct {
			Metadata patchMetadata `json:"metadata"`
		} `json:"template"`
	} `json:"spec,omitzero"`
}

type patchMetadata struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Annotations     map[string]*string `json:"annotations"`
}

func (p *patch) setTemplate(annotations map[string]*string) {
	p.Spec.Template.Metadata.Annotations = annotations
}

// send fails if the cache is behind, which could cause a second rollout.
func (c *Controller) send(ctx context.Context, w workload, p patch) error {
	p.Metadata.ResourceVersion = w.GetResourceVersion()
	body, _ := json.Marshal(p) // it has only strings
	return c.Client.AppsV1().RESTClient().Patch(types.MergePatchType).Namespace(w.GetNamespace()).Resource(strings.ToLower(w.kind)+"s").
		Name(w.GetName()).Param("fieldManager", fieldManager).Body(body).Do(ctx).Error()
}
