// Package kube runs upstream's controllers and scheduler, each with its
// own identity and request limit.
package kube

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"
	"k8s.io/kubernetes/pkg/controller/volume/attachdetach"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/ondemand"
	"github.com/lite/lite/pkg/upstream"
)

const (
	resyncPeriod = 12 * time.Hour
	pollInterval = 10 * time.Millisecond
)

// API is the controllers' view of the API server.
type API struct {
	ClientConfig func(user string, groups ...string) *rest.Config
	// Only is set if that is in this process and has no peers. The controllers
	// can then run only once, as an informer never forgets its users.
	Only OnlyServer
}

// OnlyServer is an API server that sees every request to the cluster.
type OnlyServer interface {
	Informers() informers.SharedInformerFactory
	// Kinds is nil unless it also knows which kinds are empty.
	Kinds() *ondemand.Kinds
	AwaitWrites(ctx context.Context, namespace string) error
}

func (a API) kinds() *ondemand.Kinds {
	if a.Only == nil {
		return nil
	}
	return a.Only.Kinds()
}

// A runFunc runs a controller until its context ends.
type runFunc func(context.Context)

// Manager runs the selected controllers.
type Manager struct {
	api      API
	context  app.ControllerContext
	root     *rest.Config // the manager's own identity, for what no one controller owns
	rate     config.Rate  // of each controller
	metadata metadata.Interface
	kinds    *kindChanges
	runs     map[string]runFunc
	// warm holds conditions that make the first requests behave like later ones.
	warm  []func() bool
	ready chan struct{}
}

// New builds the controllers. The API server must be healthy, and ctx must
// last as long as they run.
func New(ctx context.Context, o Options, api API) (*Manager, error) {
	m := &Manager{api: api, rate: o.cfg.ControllerRate(), runs: map[string]runFunc{}, ready: make(chan struct{})}
	if err := m.fillContext(o); err != nil {
		return nil, err
	}
	// These cannot be had from upstream's table as lite needs them.
	own := map[string]func(context.Context) (runFunc, error){
		names.ServiceAccountTokenController: m.newTokenController,
		names.NamespaceController:           m.newNamespaceController,
		names.GarbageCollectorController:    m.newGarbageCollector,
		names.ResourceQuotaController:       m.newQuotaController,

		names.ValidatingAdmissionPolicyStatusController: m.newPolicyStatusController,
	}
	// Upstream looks for volumes to attach ten times a second.
	attachdetach.DefaultTimerConfig.ReconcilerLoopPeriod = 500 * time.Millisecond
	descriptors := app.NewControllerDescriptors()
	// The storage version migrator reads the garbage collector's graph.
	m.buildGraph(ctx, descriptors[names.GarbageCollectorController])
	for _, name := range slices.Sorted(maps.Keys(descriptors)) {
		if !m.context.IsControllerEnabled(descriptors[name]) {
			continue
		}
		build := own[name]
		if build == nil {
			build = m.fromUpstream(descriptors[name])
		}
		run, err := build(ctx)
		if err != nil {
			m.discard(ctx)
			return nil, fmt.Errorf("building %s: %w", name, err)
		}
		if run != nil {
			m.runs[name] = m.fromFirstUse(name, run)
		}
	}
	return m, nil
}

// discard ends the work queues of the controllers built so far, which only running them does.
func (m *Manager) discard(ctx context.Context) {
	ended, end := context.WithCancel(ctx)
	end()
	for _, run := range m.runs {
		go run(ended)
	}
}

// fillContext stands in for upstream's CreateControllerContext, which would
// cache every object a second time.
func (m *Manager) fillContext(o Options) error {
	componentConfig, err := o.componentConfig()
	if err != nil {
		return err
	}
	// Upstream would make it, and for all to read.
	if err := os.MkdirAll(o.cfg.DataDir.VolumePlugins(), 0o700); err != nil {
		return err
	}
	m.root = withUserAgent(clientConfig(m.api, o.cfg.Rate(), user.KubeControllerManager), "kube-controller-manager", "shared")
	m.metadata, err = metadata.NewForConfig(m.root)
	if err != nil {
		return err
	}
	metadataInformers := &ondemand.MetadataFactory{Kinds: m.api.kinds(), Client: m.metadata, Resync: resyncPeriod}
	m.kinds, err = watchKinds(metadataInformers)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(m.root)
	if err != nil {
		return err
	}
	newPlain := func() informers.SharedInformerFactory {
		return informers.NewSharedInformerFactoryWithOptions(client, resyncPeriod, informers.WithTransform(upstream.DropUnread))
	}
	plain := newPlain()
	if m.api.Only != nil {
		borrowInformers(plain, m.api.Only.Informers())
	}
	typedInformers := m.api.kinds().Factory(plain, newPlain)
	typedInformers.Core().V1().Pods().Informer() // the scheduler borrows it
	controllermetrics.Register()
	m.context = app.ControllerContext{
		ClientBuilder:                   clientBuilder{m.api, m.rate},
		InformerFactory:                 typedInformers,
		ObjectOrMetadataInformerFactory: anyInformers{typedInformers, metadataInformers},
		ComponentConfig:                 componentConfig,
		RESTMapper:                      restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery())),
		InformersStarted:                make(chan struct{}),
		ResyncPeriod:                    func() time.Duration { return wait.Jitter(resyncPeriod, 1) },
		ControllerManagerMetrics:        controllermetrics.NewControllerManagerMetrics("kube-controller-manager"),
	}
	return nil
}

func (m *Manager) fromUpstream(descriptor *app.ControllerDescriptor) func(context.Context) (runFunc, error) {
	return func(ctx context.Context) (runFunc, error) {
		controller, err := descriptor.BuildController(ctx, m.context)
		if err != nil || controller == nil {
			return nil, err
		}
		return controller.Run, nil
	}
}

// Informers holds the controllers' informers, borrowed or not.
func (m *Manager) Informers() informers.SharedInformerFactory { return m.context.InformerFactory }

// Names lists the controllers that run.
func (m *Manager) Names() []string { return slices.Sorted(maps.Keys(m.runs)) }

// Ready is closed once all controllers run and the default service account exists.
func (m *Manager) Ready() <-chan struct{} { return m.ready }

// Run runs the controllers until ctx ends, those of service accounts and tokens first.
func (m *Manager) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	waiting := maps.Clone(m.runs)
	start := func(names ...string) {
		for _, name := range names {
			if run := waiting[name]; run != nil {
				delete(waiting, name)
				running.Go(func() { run(klog.NewContext(ctx, klog.Background().WithName(name))) })
			}
		}
	}

	m.context.ObjectOrMetadataInformerFactory.Start(ctx.Done())
	close(m.context.InformersStarted)
	m.Informers().WaitForCacheSyncWithContext(ctx)
	running.Go(func() { m.refreshMapper(ctx) })
	start(names.ServiceAccountTokenController, names.ServiceAccountController)
	start(m.Names()...)

	if m.runs[names.ServiceAccountController] != nil {
		// On an only server admission reads this same cache, so from here on it finds the account.
		accounts := m.Informers().Core().V1().ServiceAccounts().Lister().ServiceAccounts(metav1.NamespaceDefault)
		await(ctx, func() bool {
			_, err := accounts.Get("default")
			return err == nil
		})
	}
	// A kind whose webhook is down never syncs, and must not keep lite from being ready.
	warming, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for _, condition := range m.warm {
		await(warming, condition)
	}
	if ctx.Err() == nil {
		close(m.ready)
	}
	return nil
}

func (m *Manager) refreshMapper(ctx context.Context) {
	for pace := m.kinds.newPacer(); pace.wait(ctx); {
		m.context.RESTMapper.Reset()
		channel.Sleep(ctx, rediscoverEvery)
	}
}

// await returns when condition holds or ctx ends.
func await(ctx context.Context, condition func() bool) {
	for !condition() && channel.Sleep(ctx, pollInterval) {
	}
}
