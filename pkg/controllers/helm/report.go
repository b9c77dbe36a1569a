package helm

import (
	"context"
	"encoding/json"
	"log/slog"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/status"
)

// succeed ends any backoff.
func (p *pass) succeed(ctx context.Context) {
	p.state.attempt, p.state.foreignAt, p.state.incomplete = "", time.Time{}, false
	p.show(ctx, status.ChartDeployed, "")
}

func (p *pass) fail(ctx context.Context, message string) {
	if p.hc.DeletionTimestamp != nil {
		message = "uninstalling: " + message
	}
	p.show(ctx, status.ChartFailed, message)
}

var digits = regexp.MustCompile(`\d+`)

func (p *pass) announce(kind, reason, message string) {
	level := slog.LevelInfo
	if kind == corev1.EventTypeWarning {
		level = slog.LevelWarn
	}
	p.Log.Log(context.Background(), level, "chart "+p.name.String()+": "+message)
	hc := p.hc
	p.Events.Event(&corev1.ObjectReference{
		APIVersion: hc.APIVersion, Kind: hc.Kind, Namespace: hc.Namespace, Name: hc.Name, UID: hc.UID,
	}, kind, reason, message)
}

// show puts a state into `lite status` and into the object. It writes only what is news.
func (p *pass) show(ctx context.Context, state status.ChartState, message string) {
	s, hc := &p.state, p.hc
	// Ports and durations differ between attempts that fail alike.
	if state == status.ChartFailed && (s.State != state || digits.ReplaceAllString(s.Message, "") != digits.ReplaceAllString(message, "")) {
		p.announce(corev1.EventTypeWarning, "Failed", message)
	}
	s.State, s.Message = state, message
	p.remember()
	// Failed is the condition that k3s has.
	for _, name := range []string{"Ready", "Failed"} {
		condition := metav1.Condition{
			Type: name, Status: metav1.ConditionFalse, ObservedGeneration: hc.Generation,
			Reason: strings.ToUpper(string(state[:1])) + string(state[1:]), Message: message,
		}
		if name == "Ready" && state == status.ChartDeployed || name == "Failed" && state == status.ChartFailed {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&hc.Status.Conditions, condition)
	}
	if reflect.DeepEqual(hc.Status, p.stored) {
		return
	}
	if err := p.patch(ctx, struct {
		Status chart.Status `json:"status"`
	}{hc.Status}, "status"); err != nil {
		p.queue.AddAfter(p.name, recheck)
		return
	}
	p.stored = hc.Status
	p.stored.Conditions = slices.Clone(hc.Status.Conditions)
}

func (p *pass) setFinalizer(ctx context.Context, wanted bool) error {
	if slices.Contains(p.hc.Finalizers, chart.Finalizer) == wanted {
		return nil
	}
	current, err := p.metadata.Resource(chart.Resource).Namespace(p.name.Namespace).Get(ctx, p.name.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var change struct {
		Metadata struct {
			ResourceVersion string   `json:"resourceVersion"`
			Finalizers      []string `json:"finalizers"`
		} `json:"metadata"`
	}
	change.Metadata.ResourceVersion = current.ResourceVersion
	change.Metadata.Finalizers = slices.DeleteFunc(current.Finalizers, func(name string) bool { return name == chart.Finalizer })
	if wanted {
		change.Metadata.Finalizers = append(change.Metadata.Finalizers, chart.Finalizer)
	}
	return p.patch(ctx, change)
}

func (p *pass) patch(ctx context.Context, change any, subresource ...string) error {
	body, err := json.Marshal(change)
	if err == nil {
		_, err = p.metadata.Resource(chart.Resource).Namespace(p.name.Namespace).Patch(ctx, p.name.Name, types.MergePatchType, body,
			metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
	}
	return err
}
