// Package manifests keeps the cluster equal to directories of files.
//
// The work flows one way: package source reads the directories, package parse
// turns files into objects, package plan decides, and package cluster carries
// the decisions out. This package joins them in one loop, and reports.
package manifests

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/manifest/source"
)

// Where a running server gives its Report and its bundled files, and takes PruneOptions.
const (
	ReportPath  = "/lite/manifests"
	BundledPath = "/lite/manifests/bundled"
	PrunePath   = "/lite/manifests/prune"
)

// Options configure a Controller.
type Options struct {
	// Dirs are absolute paths. Where they declare the same object, the later wins.
	Dirs []string
	// Sources fills the first of Dirs. It may be nil.
	Sources Sources
	Reader  source.Reader
	// Bundled holds the objects in the binary, over which all Dirs win. It may
	// be nil.
	Bundled fs.FS
	// REST gives access to the cluster as its administrator.
	REST *rest.Config
	// RestoredMarker is the path of a file that exists after a restore. The
	// controller then holds back all pruning, and removes the file.
	RestoredMarker string
	// Server tells this server from its peers, whose directories may differ. It
	// is empty if there can be none.
	Server string
	// DefineCharts adds the CRDs of HelmChart and HelmChartConfig, or says why lite installs no chart. It may be nil.
	DefineCharts func(context.Context) error
	// PreviewChart is for Diff. It may be nil.
	PreviewChart PreviewChart
	Log          *slog.Logger
}

// Controller applies the manifests, repairs drift and prunes.
type Controller struct {
	options Options
	bundled source.Dir
	client  *cluster.Client
	log     *slog.Logger

	ready    chan struct{}
	stopped  chan struct{}
	requests chan request
	report   atomic.Pointer[Report]
}

// New returns a controller. It does not touch the cluster or the directories.
func New(o Options) (*Controller, error) {
	var dirs []string
	for _, dir := range o.Dirs {
		if !filepath.IsAbs(dir) {
			return nil, fmt.Errorf("manifests directory %q is not an absolute path", dir)
		}
		dir = filepath.Clean(dir)
		dirs = append(slices.DeleteFunc(dirs, func(d string) bool { return d == dir }), dir)
	}
	o.Dirs = dirs
	if o.Log == nil {
		o.Log = slog.Default()
	}
	bundled, err := source.ReadFS(o.Bundled)
	if err != nil {
		return nil, fmt.Errorf("reading the bundled manifests: %w", err)
	}
	client, err := cluster.New(o.REST, o.Log)
	if err != nil {
		return nil, fmt.Errorf("making the manifests' client: %w", err)
	}
	registerMetrics()
	c := &Controller{
		options:  o,
		bundled:  bundled,
		client:   client,
		log:      o.Log,
		ready:    make(chan struct{}),
		stopped:  make(chan struct{}),
		requests: make(chan request),
	}
	c.report.Store(newReport(dirs))
	return c, nil
}

// Run works until ctx ends, and then returns nil. It is called once.
func (c *Controller) Run(ctx context.Context) error {
	defer close(c.stopped)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if l := start(ctx, c); l != nil {
		l.run(ctx)
	}
	return nil
}

// Ready is closed when the first pass is over, whatever failed in it. If the
// summary then has no problems, every declared object exists.
func (c *Controller) Ready() <-chan struct{} { return c.ready }

// Report returns the state of every file. Callers must not change it.
func (c *Controller) Report() *Report { return c.report.Load() }

func (c *Controller) isReady() bool { return channel.IsClosed(c.ready) }

func (c *Controller) markReady() {
	if !c.isReady() {
		close(c.ready)
	}
}
