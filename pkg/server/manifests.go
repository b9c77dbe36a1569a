package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/node/registration"
	"github.com/lite/lite/pkg/status"
)

func (d *duties) startManifests(ctx context.Context) error {
	// Any other directory may be a mount point that is late, and is not lite's to make.
	if dir := d.cfg.DataDir.Manifests(); slices.Contains(d.cfg.ManifestsDirs, dir) {
		if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
			d.log.Warn(fmt.Sprintf("cannot create the manifests directory: %v", err))
		}
	}
	part := d.stack.add("manifests", d.grace)
	firstPass, passed := context.WithCancel(ctx)
	defer passed()
	// The nodes' objects are left out until there is one, which an agent may bring at any time.
	nodeless, nodeFound := context.WithCancel(part.ctx)
	if err := d.onFirstNode(nodeFound); err != nil {
		nodeFound()
		return err
	}
	part.run(func(ctx context.Context) error {
		if nodeless.Err() == nil {
			if err := d.apply(nodeless, nil, passed); err != nil || ctx.Err() != nil {
				return err
			}
		}
		own, err := bundled(d.cfg)
		if err != nil {
			return err
		}
		return d.apply(ctx, own, passed)
	})
	<-firstPass.Done()
	return ctx.Err()
}

// onFirstNode calls found when the cluster has a node of lite's: at once, if it has one now.
func (d *duties) onFirstNode(found func()) error {
	if !d.mayHaveNodes() {
		return nil
	}
	nodes := d.manager.Informers().Core().V1().Nodes()
	if d.cfg.Node == config.NodeLocal || len(registration.List(nodes.Lister())) > 0 {
		found()
		return nil
	}
	_, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(node any) {
		if node.(*corev1.Node).Labels[registration.Label] != "" {
			found()
		}
	}})
	return err
}

// applying is a manifests controller, and the objects that it has from the binary.
type applying struct {
	*manifests.Controller
	bundled fstest.MapFS
}

func (d *duties) apply(ctx context.Context, bundled fstest.MapFS, passed func()) error {
	options := manifests.Options{
		Bundled: bundled, Dirs: d.cfg.ManifestsDirs, REST: d.adminConfig("manifests"), RestoredMarker: d.cfg.DataDir.RestoredMarker(),
		Server: d.identity, Log: d.log,
	}
	controller, err := manifests.New(options)
	if err != nil {
		return err
	}
	d.applier.Store(&applying{controller, bundled})
	go func() {
		if await(ctx, controller.Ready()) == nil {
			passed()
		}
	}()
	return controller.Run(ctx)
}

// serveManifests answers for the controller of the moment.
func (s *server) serveManifests() {
	if s.cfg.Role == config.RoleAgent {
		return
	}
	handle := func(pattern string, serve func(*applying, http.ResponseWriter, *http.Request)) {
		s.own.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if d := s.onDuty.Load(); d != nil && d.applier.Load() != nil {
				serve(d.applier.Load(), w, r)
				return
			}
			http.Error(w, "this process does not apply the manifests now: run that on the leader, which `lite status` names once it has started", http.StatusServiceUnavailable)
		})
	}
	handle("GET "+manifests.ReportPath, func(a *applying, w http.ResponseWriter, _ *http.Request) { writeJSON(w, a.Report()) })
	handle("GET "+manifests.BundledPath, func(a *applying, w http.ResponseWriter, _ *http.Request) { writeJSON(w, a.bundled) })
	handle("POST "+manifests.PrunePath, (*applying).servePrune)
}

func (a *applying) servePrune(w http.ResponseWriter, r *http.Request) {
	// An option that this version does not know must not turn into a deletion.
	var options manifests.PruneOptions
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4<<10))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&options); err != nil {
		http.Error(w, "reading the options: "+err.Error(), http.StatusBadRequest)
		return
	}
	result, err := a.Prune(r.Context(), options)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	writeJSON(w, result)
}

func (d *duties) reportManifests(_ context.Context, r *status.Report) []string {
	summary := d.applier.Load().Report().Summary()
	r.Manifests = &summary
	for _, paused := range d.applier.Load().Report().Paused {
		r.Warnings = append(r.Warnings, paused.String())
	}
	return summary.Errors
}
