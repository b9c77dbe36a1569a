package server

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/controllers/kube"
	"github.com/lite/lite/pkg/status"
)

// duties are the parts that run once in a cluster: for the life of an only
// server, or else for one term of a leader.
type duties struct {
	*server
	stack *parts
	grace time.Duration // for each part to stop
	as    kube.API

	manager *kube.Manager
	applier atomic.Pointer[applying]
	// warnings, if set, adds to the status.
	warnings func() []string
}

func (d *duties) steps() []step {
	return []step{
		{"controllers", d.startControllers, d.reportControllers},
		{"scheduler", d.startScheduler, nil},
		{"manifests", d.startManifests, d.reportManifests},
	}
}

// adminConfig is the server's, but ends with the term.
func (d *duties) adminConfig(name string) *rest.Config {
	return d.asPart(name, d.as.ClientConfig("lite:"+name, user.SystemPrivilegedGroup))
}

func (d *duties) startControllers(ctx context.Context) (err error) {
	part := d.stack.add("controllers", d.grace)
	if d.manager, err = kube.New(part.ctx, d.controllerOptions, d.as); err != nil {
		return err
	}
	if d.mayHaveNodes() {
		d.addNodeDuties(part)
	}
	part.run(d.manager.Run)
	return await(ctx, d.manager.Ready())
}

func (d *duties) reportControllers(_ context.Context, r *status.Report) []string {
	r.Controllers = d.manager.Names()
	if d.warnings != nil {
		r.Warnings = append(r.Warnings, d.warnings()...)
	}
	return nil
}

func (d *duties) startScheduler(ctx context.Context) error {
	part := d.stack.add("scheduler", d.grace)
	scheduler, err := kube.NewScheduler(part.ctx, d.schedulerOptions, d.as, d.manager.Informers())
	if err != nil {
		return err
	}
	part.run(scheduler.Run)
	if err := await(ctx, scheduler.Ready()); err != nil {
		return err
	}
	d.log.Info("running the controllers and the scheduler", "controllers", len(d.manager.Names()), "qpsEach", d.cfg.ControllerRate().QPS)
	return nil
}
