package manifests

import (
	"context"
	"maps"
	"time"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/parse"
)

// usageGap keeps busy pods from causing a look at them each.
const usageGap = time.Second

// finalizedGap is how often custom objects are looked at while they hold their operator.
const finalizedGap = 5 * time.Second

// usage knows what pods need, in the namespaces from which something that they might need is due to be pruned.
type usage struct {
	byNamespace map[string]map[parse.Key]string
	// stale is set when pods have changed since they were looked at.
	stale  bool
	looked time.Time
	retry  cluster.Backoff
	// byCRD is plan.Input.Finalized, with "" for none, as of listed.
	byCRD  map[parse.Key]string
	listed time.Time
}

// decide is plan.Decide with the users that matter. It also returns when a new plan is needed, if one is.
func (u *usage) decide(ctx context.Context, client *cluster.Client, in plan.Input) (p plan.Plan, again time.Time) {
	p = plan.Decide(in)
	in.Finalized = u.finalized(ctx, client, in, p)
	if len(in.Finalized) > 0 {
		p, again = plan.Decide(in), u.listed.Add(finalizedGap)
	}
	due := map[string][]parse.Key{}
	for _, key := range p.DueForDeletion() {
		if plan.Mountable(key.Kind) {
			due[key.Namespace] = append(due[key.Namespace], key)
		}
	}
	if u.stale && time.Since(u.looked) >= usageGap || u.byNamespace == nil {
		u.byNamespace, u.stale = map[string]map[parse.Key]string{}, false
	}
	maps.DeleteFunc(u.byNamespace, func(namespace string, _ map[parse.Key]string) bool { return due[namespace] == nil })
	if len(due) == 0 {
		return p, again
	}

	in.Users = map[parse.Key]string{}
	for namespace, keys := range due {
		if u.byNamespace[namespace] == nil && u.retry.Due(time.Now()) {
			users, err := client.Users(ctx, namespace)
			u.looked = time.Now()
			if err != nil {
				u.retry.Fail(u.looked)
			} else {
				u.byNamespace[namespace], u.retry = users, cluster.Backoff{}
			}
		}
		users, known := u.byNamespace[namespace]
		for _, key := range keys {
			in.Users[key] = users[key]
			if !known {
				in.Users[key], again = "the pods cannot be listed", cluster.Earliest(again, u.retry.At)
			}
		}
	}
	if u.stale {
		again = cluster.Earliest(again, u.looked.Add(usageGap))
	}
	return plan.Decide(in), again
}

// finalized finds the custom objects, lite's or not, that may need what is due to be pruned along with their CRD.
func (u *usage) finalized(ctx context.Context, client *cluster.Client, in plan.Input, p plan.Plan) map[parse.Key]string {
	files, found := map[plan.Origin]bool{}, map[parse.Key]string{}
	for _, key := range p.Delete {
		files[in.Live[key].Origin] = true
	}
	if len(files) == 0 {
		return nil
	}
	if time.Since(u.listed) >= finalizedGap {
		u.byCRD, u.listed = map[parse.Key]string{}, time.Now()
	}
	for key, live := range in.Live {
		if key.Kind != parse.CRD || in.ByKey[key] != nil || !files[live.Origin] {
			continue
		}
		if _, known := u.byCRD[key]; !known {
			u.byCRD[key] = client.Finalized(ctx, key.Name)
		}
		if u.byCRD[key] != "" {
			found[key] = u.byCRD[key]
		}
	}
	return found
}
