package manifests

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// stuckAfter is how long a deletion may wait for finalizers before it is a problem.
const stuckAfter = 20 * time.Second

// Deleting is an object that has been pruned, and is not gone yet.
type Deleting struct {
	Object
	File string `json:"file"`
	// Finalizers are what it waits for. A pod waits for its node, and a Namespace for what is in it.
	Finalizers []string `json:"finalizers,omitempty"`
	Stuck      bool     `json:"stuck"`
}

// WaitsFor names what keeps the object.
func (d Deleting) WaitsFor() string {
	switch {
	case d.Kind == parse.CRD.Kind:
		return "the finalizers of its objects"
	case slices.Equal(d.Finalizers, []string{chart.Finalizer}):
		return "its release to be uninstalled"
	case len(d.Finalizers) > 0:
		return "the finalizers " + strings.Join(d.Finalizers, ", ")
	case d.Kind == parse.Namespace.Kind:
		return "the objects in it"
	}
	return "its node"
}

func (d Deleting) problem() string {
	return fmt.Sprintf("%s: the deletion of %s is stuck, waiting for %s: `kubectl describe` it, "+
		"and mend the controller that should act or, "+
		"if that is gone for good, remove those finalizers", d.File, d.Object, d.WaitsFor())
}

// deleting follows the deletions that take time.
func (l *loop) deleting(now time.Time) []Deleting {
	all, since := []Deleting{}, map[parse.Key]time.Time{}
	for key, live := range l.tracker.Live {
		if !live.Deleting || l.declared.ByKey[key] != nil {
			continue
		}
		since[key] = l.deletingSince[key]
		if since[key].IsZero() {
			since[key] = now
		}
		deadline := since[key].Add(stuckAfter)
		if key.Kind == parse.Namespace || key.Kind == parse.Pod || key.Kind == parse.Claim || key.Kind == parse.HelmChart {
			// These wait for pods, which get 30 s to end.
			deadline = deadline.Add(time.Minute)
		}
		if now.Before(deadline) {
			l.planBy(deadline)
		}
		finalizers := strings.Fields(strings.ReplaceAll(live.Finalizers, ",", ""))
		all = append(all, Deleting{objectOf(key), live.Origin.String(), finalizers, !now.Before(deadline)})
	}
	l.deletingSince = since
	slices.SortFunc(all, func(a, b Deleting) int { return strings.Compare(a.String(), b.String()) })
	return all
}
