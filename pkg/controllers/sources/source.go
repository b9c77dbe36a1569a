package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/status"
)

const (
	// firstPollWithin spreads out the devices of a site whose power has come back.
	firstPollWithin = 30 * time.Second
	// firstRetry doubles up to the poll interval.
	firstRetry = 10 * time.Second
	// filePoll is short, as a look at a file costs nothing and a person may be waiting by the device.
	filePoll = 5 * time.Second
)

// source follows one address. One goroutine owns all but its atomic fields.
type source struct {
	Options
	name     string
	interval time.Duration
	origin   bundle.Origin
	store    store
	swap     sync.Locker
	record   record
	// unshared is set while the cluster has an earlier record.
	unshared bool
	// lost has the digests that recall has given up on.
	lost []string

	// outcome is that of the last poll, and declined that of the last bundle that was fetched and not taken.
	outcome  outcome
	declined declined
	lastPoll time.Time
	failures int
	gate     gate
	// unsettled is when workloads last had a good reason not to be ready, and unstickUntil how long they are helped after going back.
	unsettled, unstickUntil time.Time

	requests  chan request
	stopped   chan struct{}
	shown     atomic.Pointer[status.Source]
	keepsData atomic.Bool
}

// outcome is a state, and why.
type outcome struct {
	state          status.SourceState
	error, message string
}

// request is a person's. offer may be nil.
type request struct {
	force bool
	offer bundle.Offer
	done  chan error
}

func newSource(ctx context.Context, o Options, address config.Source, swap sync.Locker) (*source, error) {
	s := &source{
		Options: o, name: address.Name(), interval: o.PollInterval, store: newStore(o.Dir, address.Name()), swap: swap,
		outcome: outcome{state: status.SourcePending}, requests: make(chan request), stopped: make(chan struct{}),
	}
	s.Log = o.Log.With("source", s.name)
	if filepath.IsAbs(s.name) {
		s.interval = min(s.interval, filePoll)
	}
	var err error
	if s.record, err = s.store.load(); err != nil {
		s.Log.Warn("cannot read the record of the last bundle", "err", err)
	}
	if err := s.adopt(ctx); err != nil && s.Shared {
		// This server's own record may be of an earlier bundle, to which it would return the whole cluster.
		return nil, fmt.Errorf("asking the cluster which bundle is applied: %w", err)
	} else if err != nil {
		s.Log.Warn("cannot ask the cluster which bundle is applied", "err", err)
	}
	s.record.Source = s.name
	// Another server's trial goes on without its files, and the objects are held until a poll has brought those.
	if s.record.Trial != nil && !s.store.has(s.record.current()) && !s.Shared {
		s.record.Trial = nil
	}
	// A disk that is full or read-only must not keep lite from starting.
	if err := s.store.show(s.record.current()); err != nil {
		s.Log.Error("cannot prepare the directory of the source", "err", err)
	}
	options := bundle.Options{Registries: o.Registries, PlainHTTP: len(o.PublicKeys) > 0, Scratch: o.Dir}
	if current := s.record.current(); s.store.has(current) {
		options.Known, s.outcome.state = current.Info, status.SourceApplied
	}
	if failed, stands := s.record.failure(s.record.Standing); stands {
		s.outcome = rolledBack(failed)
	}
	s.origin, err = bundle.NewOrigin(string(address), options)
	s.publish()
	return s, err
}

func (s *source) run(ctx context.Context) {
	defer close(s.stopped)
	s.store.tidy(s.record)
	s.recall(ctx) // resume may have to go back
	s.resume(ctx)
	var delay time.Duration
	if s.store.has(s.record.current()) && !s.Shared {
		delay = rand.N(min(s.interval, firstPollWithin))
	}
	poll := time.NewTimer(delay)
	defer poll.Stop()
	for {
		var look <-chan time.Time
		if s.record.Trial != nil || time.Now().Before(s.unstickUntil) {
			look = time.After(min(lookEvery, s.interval/2))
		}
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
			s.poll(ctx, request{})
			poll.Reset(s.nextPoll())
		case <-look:
			s.look(ctx)
		case r := <-s.requests:
			if r.offer != nil {
				r.done <- s.takeByHand(ctx, r)
				continue
			}
			s.poll(ctx, r)
			poll.Reset(s.nextPoll())
			r.done <- nil
		}
	}
}

// nextPoll is within a fifth of the interval, so that devices which start together drift apart.
func (s *source) nextPoll() time.Duration {
	interval := s.interval
	if s.failures > 0 {
		interval = min(interval, firstRetry<<min(s.failures-1, 20))
	}
	return interval*4/5 + rand.N(interval*2/5)
}

var errStopped = errors.New("lite is stopping: try again")

func (s *source) ask(ctx context.Context, r request) (err error) {
	select {
	case s.requests <- r:
		outcome, err := channel.Receive(ctx, r.done)
		return cmp.Or(err, outcome)
	case <-ctx.Done():
		err = ctx.Err()
	case <-s.stopped:
		err = errStopped
	}
	if r.offer != nil {
		r.offer.Close()
	}
	return err
}

// commit stores a record, and applies the bundle that it names. Nobody sees that bundle with an earlier outcome.
func (s *source) commit(ctx context.Context, r record, o outcome) error {
	if err := s.save(ctx, r); err != nil {
		return err
	}
	s.outcome = o
	s.keepsData.Store(true)
	err := s.show()
	s.store.tidy(r)
	s.publish()
	return err
}

func (s *source) show() error {
	s.swap.Lock()
	defer s.swap.Unlock()
	return s.store.show(s.record.current())
}

// conclude shows an outcome, and tells of a new failure once.
func (s *source) conclude(o outcome) {
	if digits.ReplaceAllString(o.error, "") != digits.ReplaceAllString(s.outcome.error, "") || o.state != s.outcome.state {
		if o.state == status.SourceRefused {
			s.announce(eventRefused, o.error)
		} else if o.state == status.SourceUnreachable && o.error != "" {
			s.Log.Warn(o.error)
		}
	}
	s.outcome = o
	s.publish()
}

// digits differ between tries that fail for the same reason, as ports do.
var digits = regexp.MustCompile(`:\d+`)

func (s *source) publish() {
	shown := status.Source{
		Name: s.name, State: s.outcome.state, Directory: s.store.link(), LastPoll: s.lastPoll,
		Error: plain(s.outcome.error), Message: plain(s.outcome.message),
	}
	if current := s.record.current(); s.store.has(current) {
		shown.Digest, shown.Revision, shown.Signed = current.Digest, fmt.Sprintf("%.80s", plain(current.Revision)), current.SignedBy != ""
	}
	if shown.Checking = s.record.Trial != nil; shown.Checking {
		if shown.State == status.SourceApplied {
			shown.State = status.SourceChecking
		}
		shown.Message = cmp.Or(shown.Message, plain(s.gate.waitsFor))
	}
	s.keepsData.Store(s.record.Trial != nil || s.record.WentBack)
	s.shown.Store(&shown)
	setGauges(shown)
}

// plain keeps what a bundle or a server has said from steering a terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
