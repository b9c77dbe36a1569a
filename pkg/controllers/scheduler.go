package controllers

import (
	"context"
	"fmt"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"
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
		return fmt.Errorf("config=%s: clientConnection cannot be honoured, as the scheduler runs in process: remove it, and use --kube-api-qps", o.upstream.ConfigFile)
	}
	o.upstream.ComponentConfig = file
	return validation.ValidateKubeSchedulerConfiguration(file)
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
		informers: scheduler.NewInformerFactory(client, 0, nil),
		dynamic:   dynamicinformer.NewDynamicSharedInformerFactory(dynamicClient, 0),
		events:    events.NewBroadcaster(&events.EventSinkImpl{Interface: client.EventsV1()}),
		ready:     make(chan struct{}),
	}
	// The scheduler counts every pod it sees against its node, so its factory
	// comes with a pod informer that leaves out finished ones. That one stays.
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
	return s, nil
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
