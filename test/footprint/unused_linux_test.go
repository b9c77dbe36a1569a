package footprint

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	h "github.com/lite/lite/test/harness"
)

func applyCRDs(t *testing.T, s *h.Server, count int) {
	var all []string
	for i := range count {
		all = append(all, h.CRD(fmt.Sprint("Kind", i)))
	}
	s.Apply(t, strings.Join(all, "\n---\n"))
	s.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all")
}

var goroutineGroup = regexp.MustCompile(`(?m)^(\d+) @.*\n(?:# labels.*\n)?((?:#\t.*\n)+)`)

func goroutinesByStack(t *testing.T, s *h.Server) map[string]int {
	counts := map[string]int{}
	for _, group := range goroutineGroup.FindAllStringSubmatch(s.Kubectl(t, "get", "--raw", "/debug/pprof/goroutine?debug=1"), -1) {
		counts[group[2]] += h.Must(strconv.Atoi(group[1]))
	}
	if len(counts) == 0 {
		t.Fatal("the profile shows no goroutines")
	}
	return counts
}

func TestAnUnusedKindCostsNextToNothing(t *testing.T) {
	t.Parallel()
	const kinds = 20
	s := h.Start(t, "--kube-apiserver-arg=profiling=true")
	monitors := func() int {
		return strings.Count(s.Kubectl(t, "get", "--raw", "/debug/pprof/goroutine?debug=2"), "ondemand.monitor.Run(")
	}
	awaitMonitors := func(want int) {
		h.Eventually(t, "the garbage collector to follow the kinds", func() error {
			if got := monitors(); got != want {
				return fmt.Errorf("it has %d monitors, and not %d", got, want)
			}
			return nil
		})
	}
	without, before := monitors(), goroutinesByStack(t, s)
	applyCRDs(t, s, kinds)
	awaitMonitors(without + kinds)
	s.Kubectl(t, "create", "namespace", "brief")
	s.Kubectl(t, "delete", "namespace", "brief")
	requests := regexp.MustCompile(`(?m)^apiserver_request_total{.*group="example.com".*`)
	if made := requests.FindString(s.Kubectl(t, "get", "--raw", "/metrics")); made != "" {
		t.Errorf("lite asked for a kind that has no objects, which builds its handler: %s", made)
	}

	// Nor does one that has been used and removed leave anything running.
	for i := range kinds {
		s.Apply(t, fmt.Sprintf("{apiVersion: example.com/v1, kind: Kind%d, metadata: {name: only}}", i))
	}
	s.Kubectl(t, "delete", "crd", "--all")
	awaitMonitors(without)
	h.Eventually(t, "the kinds' goroutines to end", func() error {
		// Other kinds have woken meanwhile, so the total says little. A leak is the same stack once for each kind.
		for stack, now := range goroutinesByStack(t, s) {
			if now >= before[stack]+kinds {
				return fmt.Errorf("%d run, and %d did before, in\n%s", now, before[stack], stack)
			}
		}
		return nil
	})
}

// The very first objects of some kinds are made side by side, and their owners deleted at once.
func TestNothingIsLateForAKindsFirstObject(t *testing.T) {
	t.Parallel()
	const rounds, kindsEach = 2, 8
	random, dir := rand.New(rand.NewPCG(18, 0)), h.NewDir(t)
	s := h.StartIn(t, dir, "--kube-api-qps=-1")
	applyCRDs(t, s, rounds*kindsEach)
	for round := range rounds {
		config := rest.CopyConfig(s.REST)
		config.QPS = -1
		client := dynamic.NewForConfigOrDie(config)
		objects := func(kind int) dynamic.ResourceInterface {
			resource := schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: fmt.Sprintf("kind%ds", kind)}
			return client.Resource(resource).Namespace("default")
		}
		create := func(kind int, name string, owners ...metav1.OwnerReference) metav1.OwnerReference {
			object := &unstructured.Unstructured{}
			object.SetGroupVersionKind(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: fmt.Sprint("Kind", kind)})
			object.SetName(name)
			object.SetOwnerReferences(owners)
			made := h.Must(objects(kind).Apply(t.Context(), name, object, metav1.ApplyOptions{FieldManager: "test"}))
			return metav1.OwnerReference{APIVersion: made.GetAPIVersion(), Kind: made.GetKind(), Name: name, UID: made.GetUID()}
		}

		var chains sync.WaitGroup
		for chain := range kindsEach {
			ownerKind, kind := round*kindsEach+random.IntN(kindsEach), round*kindsEach+random.IntN(kindsEach)
			policy := []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground}[random.IntN(2)]
			name := fmt.Sprint("dependant-", chain)
			events := h.Must(objects(kind).Watch(t.Context(), metav1.ListOptions{
				FieldSelector: "metadata.name=" + name, TimeoutSeconds: new(int64(60)),
			}))
			chains.Go(func() {
				defer events.Stop()
				owner := create(ownerKind, fmt.Sprint("owner-", chain))
				create(kind, name, owner)
				if err := objects(ownerKind).Delete(t.Context(), owner.Name, metav1.DeleteOptions{PropagationPolicy: &policy}); err != nil {
					t.Error(err)
				}
				var seen []watch.EventType
				for event := range events.ResultChan() {
					seen = append(seen, event.Type)
					if event.Type == watch.Deleted {
						break
					}
				}
				if len(seen) < 2 || seen[0] != watch.Added || seen[len(seen)-1] != watch.Deleted {
					t.Errorf("round %d: with a deletion in the %s, the watch of %s saw %v", round, policy, name, seen)
				}
			})
		}
		chains.Wait()
		s.Stop(t)
		s = h.StartIn(t, dir, "--kube-api-qps=-1")
	}

	// Admission reads sleeping informers too, and the quota controller has not started yet.
	s.Apply(t, `{apiVersion: v1, kind: ResourceQuota, metadata: {name: one}, spec: {hard: {count/kind0s.example.com: 1, count/jobs.batch: 1}}}`)
	s.KubectlShows(t, `{"count/jobs.batch":"0","count/kind0s.example.com":"0"}`, "get", "quota", "one", "-o", "jsonpath={.status.used}")
}
