package manifests

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/source"
)

const (
	// planGap keeps a burst of small events from causing a plan each.
	planGap = 50 * time.Millisecond
	// reportEvery is how often progress is shown while there is work.
	reportEvery = time.Second
	// firstPassPatience is how long the first pass may go without applying
	// anything before lite is ready regardless.
	firstPassPatience = 20 * time.Second
)

// loop is the controller's state. One goroutine owns it; requests that can be
// slow run in others, and come back as results.
type loop struct {
	*Controller
	watcher   *source.Watcher
	tracker   *cluster.Tracker
	publisher *cluster.Publisher
	ledger    *ledgerState
	published *published
	awaited   *awaited

	snapshot source.Snapshot
	wanted   cluster.Wanted
	// declared is nil when it must be worked out again.
	declared *plan.Declared
	plan     plan.Plan
	objects  map[parse.Key]*object
	// pruneFailures holds the removals that have failed.
	pruneFailures map[parse.Key]*pruneFailure
	usage         usage
	pauses        map[parse.Key]*pause
	// accepted is plan.Input.Accepted.
	accepted      map[parse.Key]bool
	deletingSince map[parse.Key]time.Time
	writingSince  map[plan.Origin]time.Time

	// chartsDefined is when DefineCharts was last called, and chartsErr what it returned.
	chartsDefined time.Time
	chartsErr     error

	queue   []*task
	running map[parse.Key]*task
	results chan *task
	waiting []request

	// due is when the next plan is needed, and zero if none is.
	due                           time.Time
	planned, reported, progressed time.Time
}

// start reads lite's records, without which nothing can be decided safely. It
// returns nil if ctx ends first.
func start(ctx context.Context, c *Controller) *loop {
	var retry cluster.Backoff
	for began := time.Now(); ; {
		records, err := c.client.LoadRecords(ctx)
		var ledger cluster.Pages
		if err == nil {
			ledger, err = c.client.LoadLedger(ctx)
		}
		if lost := errors.Is(err, cluster.ErrNoLedger); err == nil || lost {
			return newLoop(ctx, c, ledger, lost, records)
		}
		if time.Since(began) > expectedWait && !c.isReady() && ctx.Err() == nil {
			report := newReport(c.options.Dirs)
			report.Errors = []string{"no manifest is applied: " + err.Error()}
			c.log.Error(report.Errors[0])
			c.report.Store(report)
			c.markReady()
		}
		retry.Fail(time.Now())
		if !channel.Sleep(ctx, time.Until(retry.At)) {
			return nil
		}
	}
}

func newLoop(ctx context.Context, c *Controller, ledger cluster.Pages, lost bool, records map[string]cluster.Record) *loop {
	l := &loop{
		Controller:    c,
		tracker:       cluster.NewTracker(c.client, ledger.Ledger().Resources),
		publisher:     cluster.NewPublisher(c.client, c.log),
		ledger:        newLedgerState(ledger, lost, c.options),
		published:     newPublished(records),
		awaited:       newAwaited(c.client),
		objects:       map[parse.Key]*object{},
		pruneFailures: map[parse.Key]*pruneFailure{},
		accepted:      map[parse.Key]bool{},
		running:       map[parse.Key]*task{},
		results:       make(chan *task, workers),
	}
	l.watcher = c.options.Reader.NewWatcher(c.options.Dirs, l.published.included(), c.log)
	go l.publisher.Run(ctx, maps.Clone(records))
	return l
}

func (l *loop) run(ctx context.Context) {
	snapshots := make(chan source.Snapshot)
	go l.watcher.Run(ctx, snapshots)
	// The first timeout is for a mount that never answers.
	timer := time.NewTimer(firstPassPatience)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case snapshot := <-snapshots:
			l.takeSnapshot(snapshot)
		case t := <-l.results:
			l.finish(t)
		case r := <-l.requests:
			l.waiting = append(l.waiting, r)
			l.watcher.Rescan()
		case <-l.awaited.wake:
			l.retryWaiting(l.awaited.take())
		case <-l.tracker.Wake:
		case <-timer.C:
			if l.snapshot.Dirs == nil {
				l.reportStuck()
			}
		}
		if l.snapshot.Dirs == nil {
			continue
		}
		l.step(ctx)
		timer.Stop()
		if !l.due.IsZero() {
			timer.Reset(time.Until(l.due))
		}
	}
}

func (l *loop) reportStuck() {
	report := newReport(l.options.Dirs)
	report.Errors = []string{"reading the manifests has not finished: check the file systems that they are on"}
	l.log.Warn(report.Errors[0])
	l.report.Store(report)
	l.markReady()
}

func (l *loop) takeSnapshot(s source.Snapshot) {
	s.Dirs = append([]source.Dir{l.bundled}, s.Dirs...)
	if s.Changed {
		l.ledger.inspect(l.snapshot.Dirs, s.Dirs, l.tracker.Live)
		l.wanted, l.declared = cluster.WantedBy(s.Dirs), nil
		l.tracker.RetryNow()
	}
	// A fall in Quiet is a file being written, which calls off queued removals.
	if s.Changed || s.Quiet < l.snapshot.Quiet || l.plan.Wait > 0 || len(l.waiting) > 0 {
		l.planBy(time.Now())
	}
	if l.snapshot.Dirs == nil {
		l.progressed = time.Now()
	}
	l.snapshot = s
}

func (l *loop) planBy(t time.Time) { l.due = cluster.Earliest(l.due, t) }

func (l *loop) planSoon() { l.planBy(l.planned.Add(planGap)) }

func (l *loop) idle() bool { return len(l.queue) == 0 && len(l.running) == 0 }

func (l *loop) step(ctx context.Context) {
	changes, stale := l.tracker.Absorb(func(key parse.Key) bool { return l.running[key] != nil })
	for _, seen := range changes {
		if o := l.objects[seen.Key]; o != nil {
			o.notice(seen)
		}
	}
	if stale || len(changes) > 0 {
		l.planSoon()
	}
	replan := !l.due.IsZero() && !time.Now().Before(l.due)
	if replan {
		l.replan(ctx)
	}
	if ctx.Err() != nil {
		// Requests fail from here on, which says nothing about the manifests.
		return
	}
	l.dispatch(ctx)
	if replan && len(l.queue) == 0 || len(l.queue) > 0 && time.Since(l.reported) > reportEvery {
		l.publish()
	}
	if replan {
		l.answer()
	}
}

func (l *loop) replan(ctx context.Context) {
	l.due = time.Time{}
	if l.idle() {
		l.tracker.Trim(l.wanted)
	}
	l.defineCharts(ctx)
	changed, retryAt := l.tracker.Sync(ctx, l.wanted)
	l.planBy(retryAt)
	if changed || l.declared == nil {
		l.declared = plan.Declare(l.snapshot.Dirs, l.tracker.Scope)
		l.ledger.vouch(l.declared)
		maps.DeleteFunc(l.accepted, func(key parse.Key, _ bool) bool { return l.declared.ByKey[key] != nil })
		l.syncObjects()
	}
	in := l.input()
	var again time.Time
	l.plan, again = l.usage.decide(ctx, l.client, in)
	l.planBy(again)
	if len(l.plan.Shortened) == 0 {
		l.plan.Wait = cmp.Or(l.plan.Wait, l.ledger.forgetOnce(in))
	}
	if l.plan.Wait > 0 {
		// Only a scan can prove the directories quiet.
		if at := l.snapshot.At.Add(l.plan.Wait); time.Now().Before(at) {
			l.planBy(at)
		} else {
			l.watcher.Rescan()
		}
	}
	l.enqueue()
	// The ledger names a kind before any object of it is made, so that a crash
	// cannot leave an object where lite would not look for it.
	l.planBy(l.ledger.save(ctx, l.client, l.tracker, l.plan))
	l.awaited.set(ctx, l.dependencies())
	if !l.isReady() {
		l.planBy(l.progressed.Add(firstPassPatience))
	}
	l.planned = time.Now()
}

func (l *loop) input() plan.Input {
	unapplied := map[parse.Key]bool{}
	for _, t := range l.declared.Targets {
		if o := l.objects[t.Key]; !o.applied && !o.repairing && !l.tracker.Live[t.Key].Pause.On {
			unapplied[t.Key] = true
		}
	}
	return plan.Input{
		Declared:  l.declared,
		Live:      l.tracker.Live,
		Defined:   l.tracker.Defined(),
		Unapplied: unapplied,
		Holds:     l.ledger.Holds,
		Vouched:   l.ledger.vouched,
		Quiet:     l.snapshot.Quiet,
		Accepted:  l.accepted,
		KeepData:  l.keepData(),
		CutOff:    l.published.cutOff(l.snapshot.Dirs),
	}
}
