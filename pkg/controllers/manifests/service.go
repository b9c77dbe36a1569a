package manifests

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing/fstest"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/status"
)

// Active knows the controller that runs in this process now, if any. A leader has a new one for each term.
type Active struct {
	running atomic.Pointer[running]
	charts  atomic.Pointer[func() []status.Chart]
}

// ShowCharts has the list of files cover the releases of their charts.
func (a *Active) ShowCharts(charts func() []status.Chart) { a.charts.Store(&charts) }

func (a *Active) serveReport(c *running, w http.ResponseWriter, r *http.Request) {
	report := a.withCharts(c.Report()).withSources(c.options.Sources, r.URL.Query().Has("objects"))
	report.Device = c.options.Reader.Device
	admin.WriteJSON(w, report)
}

func (a *Active) withCharts(report *Report) *Report {
	var charts []status.Chart
	if list := a.charts.Load(); list != nil {
		charts = (*list)()
	}
	return report.withCharts(charts)
}

// running is a controller, and the objects that it has from the binary.
type running struct {
	*Controller
	bundled fstest.MapFS
}

// Forget is for the end of a term.
func (a *Active) Forget() error {
	a.running.Store(nil)
	a.charts.Store(nil)
	return nil
}

// Report returns nil while no controller runs here.
func (a *Active) Report() *Report {
	if r := a.running.Load(); r != nil {
		return r.Report()
	}
	return nil
}

// Service applies the directories, and the bundled objects too once nodeFound is closed: an agent may join at any time.
func (a *Active) Service(o Options, nodeFound <-chan struct{}, bundled func() (fstest.MapFS, error)) lifecycle.Service {
	firstPass, passed := context.WithCancel(context.Background())
	run := func(ctx context.Context) error {
		if !channel.IsClosed(nodeFound) {
			nodeless, end := context.WithCancel(ctx)
			go func() {
				_ = channel.Await(ctx, nodeFound)
				end()
			}()
			if err := a.run(nodeless, o, nil, passed); err != nil || ctx.Err() != nil {
				return err
			}
		}
		objects, err := bundled()
		if err != nil {
			return err
		}
		return a.run(ctx, o, objects, passed)
	}
	return lifecycle.Service{Run: run, Ready: firstPass.Done(), Health: a.check, Routes: a.routes}
}

func (a *Active) run(ctx context.Context, o Options, bundled fstest.MapFS, passed func()) error {
	o.Bundled = bundled
	controller, err := New(o)
	if err != nil {
		return err
	}
	a.running.Store(&running{controller, bundled})
	go func() {
		if channel.Await(ctx, controller.Ready()) == nil {
			passed()
		}
	}()
	return controller.Run(ctx)
}

func (a *Active) check(_ context.Context, r *status.Report) []string {
	report := a.Report()
	if report == nil {
		return nil
	}
	r.Manifests = new(report.Summary())
	for _, paused := range report.Paused {
		r.Warnings = append(r.Warnings, paused.String())
	}
	return r.Manifests.Errors
}

func (a *Active) routes(mux *http.ServeMux) {
	handle := func(pattern string, serve func(*running, http.ResponseWriter, *http.Request)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if current := a.running.Load(); current != nil {
				serve(current, w, r)
				return
			}
			http.Error(w, "the manifests controller is starting or stopping: try again", http.StatusServiceUnavailable)
		})
	}
	handle("GET "+ReportPath, a.serveReport)
	handle("GET "+BundledPath, func(c *running, w http.ResponseWriter, _ *http.Request) { admin.WriteJSON(w, c.bundled) })
	handle("GET "+ObjectsPath, (*running).serveObjects)
	handle("POST "+PrunePath, (*running).servePrune)
	handle("POST "+SyncPath, (*running).serveSync)
}

func (c *running) servePrune(w http.ResponseWriter, r *http.Request) {
	// An option that this version does not know must not turn into a deletion.
	var options PruneOptions
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&options); err != nil {
		http.Error(w, "reading the options: "+err.Error(), http.StatusBadRequest)
		return
	}
	result, err := c.Prune(r.Context(), options)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	admin.WriteJSON(w, result)
}
