package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	plugins "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	schedulerconfig "k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/upstream"
)

// SchedulerOptions are the scheduler's flags, parsed.
type SchedulerOptions struct {
	upstream *options.Options
	rate     config.Rate
}

// ParseSchedulerOptions applies the user's arguments. lite changes no default.
func ParseSchedulerOptions(cfg config.Config) (SchedulerOptions, error) {
	o := options.NewOptions()
	component := upstream.Component{Refused: refusedInProcess()}
	component.Refused["write-config-to"] = "it would end the process"
	return SchedulerOptions{o, cfg.Rate()}, component.Apply(*o.Flags, cfg.SchedulerArgs)
}

// Validate loads and checks the scheduler's configuration. Feature gates must be set first.
func (o SchedulerOptions) Validate() error {
	defaults, err := latest.Default()
	if err != nil {
		return err
	}
	o.upstream.ComponentConfig = defaults
	if o.upstream.ConfigFile == "" {
		return nil
	}
	file, err := options.LoadConfigFromFile(klog.Background(), o.upstream.ConfigFile)
	if err != nil {
		return fmt.Errorf("config=%s: %w", o.upstream.ConfigFile, err)
	}
	if file.ClientConnection != defaults.ClientConnection {
		return fmt.Errorf("config=%s: clientConnection cannot be honoured, as the scheduler runs in process: remove it, "+
			"and use --kube-api-qps", o.upstream.ConfigFile)
	}
	o.upstream.ComponentConfig = file
	return validation.ValidateKubeSchedulerConfiguration(file)
}

// Lease is the name of the one that a kube-scheduler with these validated options takes.
func (o SchedulerOptions) Lease() string {
	return o.upstream.ComponentConfig.LeaderElection.ResourceName
}

// Scheduler is upstream's scheduler.
type Scheduler struct {
	scheduler *scheduler.Scheduler
	informers informers.SharedInformerFactory
	dynamic   dynamicinformer.DynamicSharedInformerFactory
	events    events.EventBroadcaster
	ready     chan struct{}
}

// NewScheduler builds the scheduler from validated options. ctx must last as long as it runs.
func NewScheduler(ctx context.Context, o SchedulerOptions, api API, running informers.SharedInformerFactory) (*Scheduler, error) {
	restConfig := withUserAgent(clientConfig(api, o.rate, user.KubeScheduler), "kube-scheduler", "scheduler")
	client, err := kubernetes.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	s := &Scheduler{
		informers: informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithTransform(upstream.DropManagedFields)),
		dynamic:   dynamicinformer.NewDynamicSharedInformerFactory(dynamicClient, 0),
		events:    events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()}),
		ready:     make(chan struct{}),
	}
	s.informers.InformerFor(&corev1.Pod{}, func(kubernetes.Interface, time.Duration) cache.SharedIndexInformer {
		return unfinishedPods{borrow(running.Core().V1().Pods().Informer())}
	})
	borrowInformers(s.informers, running)
	c := o.upstream.ComponentConfig
	s.scheduler, err = scheduler.New(ctx, client, s.informers, s.dynamic, profile.NewRecorderFactory(s.events),
		scheduler.WithKubeConfig(restConfig),
		scheduler.WithComponentConfigVersion(c.APIVersion),
		scheduler.WithProfiles(c.Profiles...),
		scheduler.WithExtenders(c.Extenders...),
		scheduler.WithParallelism(c.Parallelism),
		scheduler.WithPercentageOfNodesToScore(c.PercentageOfNodesToScore),
		scheduler.WithPodInitialBackoffSeconds(c.PodInitialBackoffSeconds),
		scheduler.WithPodMaxBackoffSeconds(c.PodMaxBackoffSeconds),
		scheduler.WithPodMaxInUnschedulablePodsDuration(o.upstream.Deprecated.PodMaxInUnschedulablePodsDuration),
	)
	if err != nil {
		return nil, fmt.Errorf("building the scheduler: %w", err)
	}
	s.scheduler.FailureHandler = awaitFirstNode(s.scheduler.FailureHandler)
	return s, nil
}

// awaitFirstNode makes pods wait for a node to be added, as they do for any
// other change. With no node at all, upstream tries each of them every ten seconds.
func awaitFirstNode(next scheduler.FailureHandlerFn) scheduler.FailureHandlerFn {
	return func(
		ctx context.Context, f framework.Framework, pod *framework.QueuedPodInfo,
		status *plugins.Status, nominated *plugins.NominatingInfo, began time.Time,
	) {
		// This plugin has a pod that it rejected tried again at every new node.
		isWaker := func(p schedulerconfig.Plugin) bool { return p.Name == names.NodeName }
		if err := status.AsError(); err == scheduler.ErrNoNodesAvailable && slices.ContainsFunc(f.ListPlugins().Filter.Enabled, isWaker) {
			status = plugins.NewStatus(status.Code()).WithError(&framework.FitError{Pod: pod.Pod, Diagnosis: framework.Diagnosis{
				PreFilterMsg: err.Error(), UnschedulablePlugins: sets.New(names.NodeName),
			}})
		}
		next(ctx, f, pod, status, nominated, began)
	}
}

// Ready is closed once the scheduler knows the cluster.
func (s *Scheduler) Ready() <-chan struct{} { return s.ready }

// Run schedules pods until ctx ends.
func (s *Scheduler) Run(ctx context.Context) error {
	if err := s.events.StartRecordingToSinkWithContext(ctx); err != nil {
		return err
	}
	defer s.events.Shutdown()
	s.informers.StartWithContext(ctx)
	s.dynamic.Start(ctx.Done())
	s.informers.WaitForCacheSyncWithContext(ctx)
	if err := s.scheduler.WaitForHandlersSync(ctx); err != nil {
		return nil // only ctx ends that wait
	}
	close(s.ready)
	s.scheduler.Run(ctx)
	return nil
}
