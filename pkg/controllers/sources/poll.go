package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/signing"
	"github.com/lite/lite/pkg/status"
)

// damagedRetry is long, as each try is a whole download.
const damagedRetry = time.Hour

// declined spares a bundle from being fetched at every poll, until it or the device changes.
type declined struct {
	digest, device string
	// until is zero, unless the verdict may change by itself.
	until time.Time
	outcome
}

var applied = outcome{state: status.SourceApplied}

func (s *source) poll(ctx context.Context, r request) {
	s.share(ctx)
	s.recall(ctx)
	offer, err := s.origin.Poll(ctx, r.done != nil)
	var o outcome
	if err == nil {
		if s.record.Standing != "" && s.record.Standing != offer.Digest() {
			s.record.Standing = ""
			_ = s.save(ctx, s.record) // else the status is behind until the first poll after a start
		}
		o, err = s.consider(ctx, offer, r)
		offer.Close()
	}
	if ctx.Err() != nil {
		return
	}
	s.lastPoll = time.Now().UTC().Truncate(time.Second)
	s.failures++
	switch failed, stands := s.record.failure(s.record.Standing); {
	case err == nil:
		s.failures = 0
	case stands:
		o = rolledBack(failed)
		o.message = "cannot fetch the bundle: " + err.Error()
	case errors.Is(err, bundle.ErrNoFile) && s.store.has(s.record.current()):
		o = outcome{state: status.SourceApplied, message: "the file is not there now"}
	case bundle.IsRefusal(err), errors.As(err, new(bundle.Unverified)):
		// A signature may be on its way, so this counts as a failure, after which the next poll comes sooner.
		o = outcome{state: status.SourceRefused, error: "refused the bundle: " + err.Error()}
	default:
		o = outcome{state: status.SourceUnreachable, error: "cannot fetch the bundle: " + err.Error()}
	}
	s.conclude(o)
}

// takeByHand leaves the source's state alone unless the file is taken: the person is told why not.
func (s *source) takeByHand(ctx context.Context, r request) error {
	defer r.offer.Close()
	before := s.declined
	o, err := s.consider(ctx, r.offer, r)
	s.declined = before
	if err != nil {
		return fmt.Errorf("refused the bundle: %w", err)
	} else if current := s.record.current(); o.state != status.SourceApplied || current.Digest != r.offer.Digest() {
		return errors.New(cmp.Or(o.error, o.message))
	}
	s.declined = declined{}
	s.conclude(o)
	return nil
}

// consider takes the bundle if it should. An error may pass by itself.
func (s *source) consider(ctx context.Context, offer bundle.Offer, r request) (outcome, error) {
	keys, err := signing.ReadKeys(s.PublicKeys)
	if err != nil {
		return outcome{state: status.SourceRefused, error: "no bundle is taken: manifests-public-key: " + err.Error()}, nil
	}
	digest, short, current := offer.Digest(), status.ShortDigest(offer.Digest()), s.record.current()
	device := s.deviceStamp()
	switch failed, hasFailed := s.record.failure(digest); {
	case s.store.has(current) && current.Digest == digest && (len(keys) == 0 || keys.Has(current.SignedBy)):
		return applied, s.show() // a full disk may have kept the link from moving
	case hasFailed && !r.force && r.offer == nil && current != nil && current.ByHand && s.record.Standing == "":
		return outcome{state: status.SourceApplied, message: "the bundle " + short + " has failed, and one was handed in as a file"}, nil
	case hasFailed && !r.force:
		return rolledBack(failed), nil
	case r.done == nil && s.declined.digest == digest && s.declined.device == device &&
		(s.declined.until.IsZero() || time.Now().Before(s.declined.until)):
		return s.declined.outcome, nil
	}
	info, err := offer.Describe(ctx, keys)
	var o outcome
	if err == nil {
		if o = admit(info, current, s.Device.Percentile()); o.state == "" || r.force {
			if err = s.take(ctx, offer, &taken{info, r.offer != nil}); err == nil {
				return applied, nil
			}
		}
	}
	var until time.Time
	if errors.Is(err, bundle.ErrDamaged) {
		until = time.Now().Add(damagedRetry)
	}
	if bundle.IsRefusal(err) || !until.IsZero() {
		o = outcome{state: status.SourceRefused, error: fmt.Sprintf("refused the bundle %s: %v", short, err)}
	} else if err != nil {
		return outcome{}, fmt.Errorf("%s: %w", short, err)
	}
	s.declined = declined{digest, device, until, o}
	return o, nil
}

// deviceStamp changes with the files that a verdict on a bundle depends on.
func (s *source) deviceStamp() (stamp string) {
	for _, name := range append(s.Device.Inputs(), s.PublicKeys...) {
		if info, err := os.Stat(name); err == nil {
			stamp += fmt.Sprintln(name, info.Size(), info.ModTime(), info.Mode())
		}
	}
	return stamp
}

// admit returns why a bundle may not follow the current one, or no state. It never looks at this device's clock.
func admit(offered bundle.Info, current *taken, percentile int) outcome {
	if current == nil || current.Digest == offered.Digest {
		return outcome{} // a new device has nothing else to run
	}
	short, older := status.ShortDigest(offered.Digest), !offered.Created.After(current.Created)
	switch {
	case older && current.ByHand && (current.SignedBy != "" || offered.SignedBy == ""):
		return outcome{state: status.SourceApplied, message: "the bundle " + short + " is no newer than the one handed in as a file"}
	case older && current.SignedBy != "":
		return outcome{state: status.SourceRefused, error: fmt.Sprintf(
			"refused the bundle %s: it was made at %s, which is not after the applied one's %s: push it again, "+
				"or run `lite manifests sync --force`", short, offered.Created.Format(time.RFC3339), current.Created.Format(time.RFC3339))}
	case offered.Rollout < percentile:
		return outcome{state: status.SourceStaged, message: fmt.Sprintf(
			"the bundle %s is rolled out to %d%% of devices, and this one follows at %d%%", short, offered.Rollout, percentile)}
	}
	return outcome{}
}

// take unpacks and checks a bundle beside the current one, and only then applies it.
func (s *source) take(ctx context.Context, offer bundle.Offer, b *taken) error {
	next := s.record
	next.Standing = ""
	next.Failed = slices.DeleteFunc(slices.Clone(next.Failed), func(f failure) bool { return f.Digest == b.Digest })
	if next.Good != nil && next.Good.Digest == b.Digest && s.store.has(b) {
		// It is the good one again, or that with a signature now.
		next.Good, next.Trial, next.WentBack = b, nil, next.WentBack || next.Trial != nil
		return s.apply(ctx, next, applied)
	}
	staged, err := s.store.stage()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staged) }() // tidy tries again
	if err := offer.Unpack(ctx, staged); err != nil {
		return err
	} else if err := s.vet(ctx, hostfs.Resolve(staged)); err != nil {
		return err
	}
	switch current := next.current(); {
	case current != nil && current.Digest == b.Digest && !s.store.has(b):
		// Its objects are there, from another server or a backup, and only its files were missing.
		*current = *b
	case s.HealthTimeout == 0:
		next.Good, next.Trial, next.WentBack = b, nil, false
	case next.Trial != nil && s.store.has(next.Good):
		// What the bundle in between has broken is no excuse for this one.
		next.Trial = &trial{taken: *b, Sick: next.Trial.Sick}
	default:
		next.Good = next.current()
		next.Trial = &trial{taken: *b, Sick: s.sickAlready(ctx)}
	}
	if err := cmp.Or(ctx.Err(), s.store.keep(staged, b)); err != nil {
		return err
	}
	s.gate = gate{began: time.Now(), waitsFor: "its workloads have yet to be healthy"}
	if err := s.apply(ctx, next, applied); err != nil {
		return err
	}
	s.announce(eventApplied, "applying the bundle "+b.Digest)
	return nil
}

// apply commits a record, and returns once the manifests controller has seen its bundle.
func (s *source) apply(ctx context.Context, next record, o outcome) error {
	keepsData := next.Trial != nil || next.WentBack
	if keepsData {
		s.Workloads.RetainClaims(ctx, Owner{Charts: s.owner().Charts}, nil) // Helm acts at once
	}
	if err := s.commit(ctx, next, o); err != nil {
		return err
	}
	refreshing, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	stays := s.Manifests.Declares
	if s.Manifests.Refresh(refreshing) != nil {
		stays = nil // it sees the link move in any case, but what it declares may be the old bundle's
	}
	if keepsData {
		// Until now, the old bundle's files would have put the policy back.
		s.Workloads.RetainClaims(ctx, Owner{Dir: s.store.link()}, stays)
	}
	return nil
}

func (s *source) vet(ctx context.Context, dir string) error {
	if err := bundle.CheckContents(dir); err != nil {
		return err
	}
	problems, err := s.Manifests.Vet(ctx, dir, s.store.link())
	switch {
	case err != nil || len(problems) == 0:
		return err
	case len(problems) > 1:
		return bundle.Refusef("%v (and %s)", problems[0], english.Plural(len(problems)-1, "more problem", ""))
	}
	return bundle.Refusef("%v", problems[0])
}
