package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/lite/lite/pkg/controllers/manifests/merge"
	"github.com/lite/lite/pkg/manifest/parse"
)

// write brings one object to what its draft says, in a single change. Applying and previewing are the same but for dryRun.
//
// Server-side apply does that wherever it gives the right result. Elsewhere package merge works the object out.
type write struct {
	client   *Client
	resource Resource
	*draft
	dryRun []string

	// before is the object that the write met, if any. after is whole in a dry run, and else may be only metadata.
	before *unstructured.Unstructured
	after  metav1.Object
	// autoscaled is set if an autoscaler has the replicas.
	autoscaled bool
}

func (w *write) objects() dynamic.ResourceInterface {
	return w.client.dynamic.Resource(w.resource.gvr()).Namespace(w.target.Key.Namespace)
}

// maxTries bounds the requests for an object that others keep changing, or that the server keeps refusing.
const maxTries = 8

func (w *write) run(ctx context.Context, prior Prior) (err error) {
	for try := range maxTries {
		w.draft, err = newDraft(w.target, w.anyAddress)
		if err != nil {
			return err
		}
		if err := w.dropStaleOwners(ctx); err != nil {
			return err
		}
		// Most objects that lite does not know are new, and need no look first.
		w.before = nil
		if prior.Exists || w.dryRun != nil || try > 0 {
			w.before, err = w.objects().Get(ctx, w.target.Key.Name, metav1.GetOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		if w.before == nil {
			err = w.create(ctx)
		} else {
			err = w.update(ctx, prior)
		}
		switch {
		case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		case apierrors.IsInvalid(err) && try == 0 && w.before == nil && w.dryRun == nil:
			// That may be the verdict on an object which is there after all.
		case w.target.Object.Exported && w.target.Key.Kind == parse.Service && !w.anyAddress && refuses(err, "spec.clusterIP"):
			w.anyAddress = true
		default:
			return err
		}
	}
	return err
}

func (w *write) create(ctx context.Context) error {
	w.mark(true)
	// Apply ignores the version when it creates, and no object has this one.
	// So the claim to have created the object is true or the request fails.
	err := w.apply(ctx, "resourceVersion", "1")
	if !mayPassOtherwise(err) {
		return err
	}
	var second error
	w.after, second = w.objects().Create(ctx, &unstructured.Unstructured{Object: w.object},
		metav1.CreateOptions{DryRun: w.dryRun, FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict})
	return clearer(err, second)
}

func (w *write) update(ctx context.Context, prior Prior) (err error) {
	met := Observe(w.resource.kind(), w.before)
	switch {
	case met.Deleting:
		return ErrDeleting
	case met.Owned && met.Pause.On:
		w.after = w.before.DeepCopy()
		return nil
	case met.Owned && met.Hash != w.target.Object.Hash && w.isFinishedJob() && w.couldCreate(ctx):
		return errRunAgain
	}
	w.mark(met.Created || met.UID == prior.UID && prior.Created)
	w.autoscaled, err = w.hasAutoscaler(ctx)
	if err != nil {
		return err
	}
	repair := prior.Repair || met.Owned && met.Hash == w.target.Object.Hash
	w.keepingMarks(func() {
		merge.Yield(w.object, w.before, merge.Situation{Repair: repair, Autoscaled: w.autoscaled, Now: time.Now()})
	})
	merged := merge.Merge(w.object, w.before, repair)
	if !merged.NeedsUpdate {
		if err = w.apply(ctx, "uid", met.UID); !mayPassOtherwise(err) {
			return err
		}
	}
	for try := range maxTries {
		var next error
		w.after, next = w.objects().Update(ctx, merged.Unstructured,
			metav1.UpdateOptions{DryRun: w.dryRun, FieldManager: FieldManager, FieldValidation: metav1.FieldValidationStrict})
		if next == nil || apierrors.IsConflict(next) {
			return next
		}
		// What a reset leads to says nothing about the file.
		if try == 0 {
			err = clearer(err, next)
		}
		if !slices.ContainsFunc(causes(next), func(cause metav1.StatusCause) bool { return merged.Reset(cause.Field) }) {
			break
		}
	}
	return err
}

// apply sends the draft by server-side apply, with one field of metadata as its precondition.
func (w *write) apply(ctx context.Context, field, value string) error {
	w.metadata[field] = value
	data, err := json.Marshal(w.object)
	delete(w.metadata, field)
	if err != nil {
		return err
	}
	data = escapeForYAML(data)
	key := w.target.Key
	options := metav1.PatchOptions{
		DryRun: w.dryRun, FieldManager: FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationStrict,
	}
	if w.dryRun != nil {
		w.after, err = w.objects().Patch(ctx, key.Name, types.ApplyYAMLPatchType, data, options)
	} else {
		w.after, err = w.client.objects(w.resource, key.Namespace).Patch(ctx, key.Name, types.ApplyYAMLPatchType, data, options)
	}
	return err
}

// escapeForYAML is for the API server, which reads the JSON of an apply as YAML. That has no room for some characters.
func escapeForYAML(data []byte) (escaped []byte) {
	for {
		at := bytes.IndexFunc(data, func(r rune) bool { return r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff })
		if at < 0 && escaped == nil {
			return data
		} else if at < 0 {
			return append(escaped, data...)
		}
		r, size := utf8.DecodeRune(data[at:])
		escaped, data = fmt.Appendf(append(escaped, data[:at]...), `\u%04x`, r), data[at+size:]
	}
}

// mayPassOtherwise reports whether server-side apply may have tripped over something that plain `kubectl apply` takes.
func mayPassOtherwise(err error) bool {
	return apierrors.IsInvalid(err) || err != nil && typedPatchPrefix.MatchString(err.Error())
}

// clearer picks between the refusals of a server-side apply, if there was one, and of the plain write after it.
// The first names a misspelt field or a wrong type best.
func clearer(applied, plain error) error {
	if applied != nil && apierrors.IsBadRequest(plain) && !strings.Contains(applied.Error(), "duplicate entries for key") {
		return applied
	}
	return plain
}

func refuses(err error, field string) bool {
	return slices.ContainsFunc(causes(err), func(cause metav1.StatusCause) bool { return strings.HasPrefix(cause.Field, field) })
}

func (w *write) hasAutoscaler(ctx context.Context) (bool, error) {
	have, scalable, _ := unstructured.NestedInt64(w.before.Object, "spec", "replicas")
	if want, set, _ := unstructured.NestedInt64(w.object, "spec", "replicas"); !scalable || set && want == have || !w.resource.Namespaced {
		return false, nil
	}
	return w.client.Autoscaled(ctx, w.target.Key)
}

// Autoscaled reports whether a HorizontalPodAutoscaler names an object.
func (c *Client) Autoscaled(ctx context.Context, key parse.Key) (bool, error) {
	list, err := c.autoscaling.HorizontalPodAutoscalers(key.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(list.Items, func(a autoscalingv2.HorizontalPodAutoscaler) bool {
		return a.Spec.ScaleTargetRef.Kind == key.Kind.Kind && a.Spec.ScaleTargetRef.Name == key.Name && a.DeletionTimestamp == nil
	}), nil
}

// isImmutable reports whether an update that failed with err would succeed as a
// creation. Asking the server beats matching its messages, and it means that no
// object is deleted to make room for one that is then refused.
func (w *write) isImmutable(ctx context.Context, err error) bool {
	return errors.Is(err, errRunAgain) || w.before != nil && apierrors.IsInvalid(err) && w.couldCreate(ctx)
}

// errRunAgain stands for the refusal to run a Job that has finished with a new text.
var errRunAgain = errors.New("the Job has finished")

func (w *write) couldCreate(ctx context.Context) bool {
	fresh, err := newDraft(w.target, w.anyAddress)
	if err == nil {
		_, err = w.objects().Create(ctx, &unstructured.Unstructured{Object: fresh.object},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: FieldManager})
	}
	return apierrors.IsAlreadyExists(err)
}
