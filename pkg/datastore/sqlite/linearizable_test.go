package sqlite

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
)

const modelKeys = 3

type (
	modelValue struct {
		value    string
		revision int64 // zero if the key does not exist
	}
	modelState struct {
		revision int64
		keys     [modelKeys]modelValue
	}
	modelInput struct {
		verb     string // get, list, put or delete; a put that expects zero creates
		key      int
		value    string
		expected int64
	}
	modelOutput struct {
		changed bool
		// seen has the revision of the answer, and the keys that it showed.
		seen modelState
	}
)

// model is etcd: one revision counter over all keys, and compare-and-swap.
var model = porcupine.Model{
	Init: func() any { return modelState{revision: 1} },
	Step: func(state, input, output any) (bool, any) {
		s, in := state.(modelState), input.(modelInput)
		var want modelOutput
		switch matches := s.keys[in.key].revision == in.expected; {
		case in.verb == "list":
			want.seen.keys = s.keys
		case in.verb == "put" && matches:
			s.revision++
			s.keys[in.key], want.changed = modelValue{in.value, s.revision}, true
		case in.verb == "delete" && matches:
			s.revision++
			s.keys[in.key], want.changed = modelValue{}, true
		default:
			want.seen.keys[in.key] = s.keys[in.key]
		}
		want.seen.revision = s.revision
		return output.(modelOutput) == want, s
	},
}

func modelKey(i int) string { return fmt.Sprintf("/model/%d", i) }

func apply(t *testing.T, c *kubernetes.Client, in modelInput) (out modelOutput, err error) {
	var kvs []*mvccpb.KeyValue
	switch in.verb {
	case "get":
		r, e := c.Get(t.Context(), modelKey(in.key), kubernetes.GetOptions{})
		out.seen.revision, kvs, err = r.Revision, append(kvs, r.KV), e
	case "list":
		r, e := c.List(t.Context(), "/model/", kubernetes.ListOptions{})
		out.seen.revision, kvs, err = r.Revision, r.Kvs, e
	case "put":
		r, e := c.OptimisticPut(t.Context(), modelKey(in.key), []byte(in.value), in.expected, kubernetes.PutOptions{GetOnFailure: true})
		out.seen.revision, out.changed, kvs, err = r.Revision, r.Succeeded, append(kvs, r.KV), e
	case "delete":
		r, e := c.OptimisticDelete(t.Context(), modelKey(in.key), in.expected, kubernetes.DeleteOptions{GetOnFailure: true})
		out.seen.revision, out.changed, kvs, err = r.Revision, r.Succeeded, append(kvs, r.KV), e
	}
	for _, kv := range kvs {
		if kv != nil {
			out.seen.keys[kv.Key[len(kv.Key)-1]-'0'] = modelValue{string(kv.Value), kv.ModRevision}
		}
	}
	return out, err
}

func TestLinearizable(t *testing.T) {
	for round := range sized(3, 100) {
		t.Run(fmt.Sprint(round), func(t *testing.T) { linearizableRound(t, round) })
	}
}

func linearizableRound(t *testing.T, round int) {
	const clients, operations = 8, 250
	b := run(t, open(t, Options{History: 20 * time.Millisecond}))
	watcher := b.NewClient()
	defer func() { _ = watcher.Close() }()
	events := watcher.Watch(t.Context(), "/model/", clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithCreatedNotify())
	<-events

	var mu sync.Mutex
	var history, changes []porcupine.Operation
	began := time.Now()
	inParallel(t, clients, func(id int) error {
		c, rng := b.NewClient(), random(round*clients+id)
		defer func() { _ = c.Close() }()
		var known [modelKeys]int64
		for i := range operations {
			key := rng.IntN(modelKeys)
			in := modelInput{[]string{"get", "list", "put", "put", "put", "delete"}[rng.IntN(6)], key, fmt.Sprint(id, "-", i), known[key]}
			if in.verb == "delete" && in.expected == 0 {
				in.verb = "put"
			}
			op := porcupine.Operation{ClientId: id, Input: in, Call: int64(time.Since(began))}
			out, err := apply(t, c, in)
			if err != nil {
				return err
			}
			op.Output, op.Return = out, int64(time.Since(began))
			known[key] = out.seen.keys[key].revision
			mu.Lock()
			history = append(history, op)
			if out.changed {
				changes = append(changes, op)
				if in.verb == "put" {
					known[key] = out.seen.revision
				}
			}
			mu.Unlock()
		}
		return nil
	})
	if result := porcupine.CheckOperationsTimeout(model, history, time.Minute); result != porcupine.Ok {
		t.Fatalf("the history is not linearizable: %s", result)
	}

	// The watch has exactly the changes, in order, each with what it replaced.
	revision := func(op porcupine.Operation) int64 { return op.Output.(modelOutput).seen.revision }
	slices.SortFunc(changes, func(a, b porcupine.Operation) int { return int(revision(a) - revision(b)) })
	var values [modelKeys]string
	for next := 0; next < len(changes); {
		response := <-events
		must(t, response.Err())
		for _, e := range response.Events {
			in := changes[next].Input.(modelInput)
			if in.verb == "delete" {
				in.value = ""
			}
			got := fmt.Sprintln(e.Kv.ModRevision, string(e.Kv.Key), e.Type == mvccpb.DELETE,
				string(e.PrevKv.GetValue()), string(e.Kv.Value))
			if want := fmt.Sprintln(revision(changes[next]), modelKey(in.key), in.verb == "delete", values[in.key], in.value); got != want {
				t.Fatalf("event %d is %q, want %q", next, got, want)
			}
			values[in.key] = in.value
			next++
		}
	}

	// One stale read is enough for the check to fail.
	late := int64(time.Since(began))
	stale := porcupine.Operation{
		Input: modelInput{verb: "list"}, Output: modelOutput{seen: modelState{revision: 1}}, Call: late, Return: late + 1,
	}
	if porcupine.CheckOperationsTimeout(model, append(history, stale), 200*time.Millisecond) == porcupine.Ok {
		t.Fatal("the model accepts a stale read")
	}
}
