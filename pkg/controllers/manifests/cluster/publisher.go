package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/lite/lite/pkg/manifest/parse"
)

// labelStatus marks the ConfigMaps in kube-system that show status. A CRD would
// print better, but costs every cluster memory and start-up time.
const labelStatus = "lite.internal/manifests"

// Record is the content of one status ConfigMap.
type Record struct {
	// Label is the value of its label: what sort of record it is.
	Label string
	Data  map[string]string
	// Event is sent when the record is written, unless it has no reason.
	Event Event
}

// Event is a Kubernetes Event.
type Event struct {
	Warning         bool
	Reason, Message string
}

// Publisher shows status in the cluster. It works apart from applying, so that
// a webhook which blocks ConfigMaps or Events holds no manifest up.
type Publisher struct {
	client  *Client
	log     *slog.Logger
	records chan map[string]Record
	events  chan *corev1.Event
}

// NewPublisher returns a publisher.
func NewPublisher(client *Client, log *slog.Logger) *Publisher {
	const backlog = 256
	return &Publisher{client, log, make(chan map[string]Record, 1), make(chan *corev1.Event, backlog)}
}

// LoadRecords returns the records in the cluster, by name.
func (c *Client) LoadRecords(ctx context.Context) (map[string]Record, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	list, err := c.core.ConfigMaps(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: labelStatus})
	if err != nil {
		return nil, fmt.Errorf("listing ConfigMaps in %s: %w", metav1.NamespaceSystem, err)
	}
	records := map[string]Record{}
	for _, item := range list.Items {
		// A user's copy of a record is not lite's to delete.
		if item.Labels[labelStatus] != "" && item.Annotations[labelStatus] == item.Name {
			records[item.Name] = Record{Label: item.Labels[labelStatus], Data: item.Data}
		}
	}
	return records, nil
}

// Set replaces the records to be shown. Only one goroutine may call it.
func (p *Publisher) Set(records map[string]Record) {
	select {
	case <-p.records:
	default:
	}
	p.records <- records
}

// Notify sends an event about an object. In a flood, events are dropped.
func (p *Publisher) Notify(r Resource, key parse.Key, uid string, event Event) {
	select {
	case p.events <- newEvent(r, key, types.UID(uid), event):
	default:
	}
}

// Run publishes until ctx ends. stored is what the cluster holds now.
func (p *Publisher) Run(ctx context.Context, stored map[string]Record) {
	var (
		wanted  map[string]Record
		backoff Backoff
		retry   <-chan time.Time
	)
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-p.events:
			p.send(ctx, event)
			continue
		case wanted = <-p.records:
		case <-retry:
		}
		err := p.write(ctx, wanted, stored)
		if err == nil || ctx.Err() != nil {
			backoff, retry = Backoff{}, nil
			continue
		}
		if backoff.At.IsZero() {
			p.log.Warn("cannot show the manifests' status in the cluster; `lite manifests list` still does", "error", err)
		}
		backoff.Fail(time.Now())
		retry = time.After(time.Until(backoff.At))
	}
}

func (p *Publisher) write(ctx context.Context, wanted, stored map[string]Record) error {
	configMaps := p.client.core.ConfigMaps(metav1.NamespaceSystem)
	for name, record := range wanted {
		if maps.Equal(stored[name].Data, record.Data) {
			continue
		}
		written, err := configMaps.Apply(ctx, corev1ac.ConfigMap(name, metav1.NamespaceSystem).
			WithLabels(map[string]string{labelStatus: record.Label}).
			WithAnnotations(map[string]string{labelStatus: name}).
			WithData(record.Data),
			metav1.ApplyOptions{FieldManager: FieldManager, Force: true})
		if err != nil {
			return err
		}
		stored[name] = record
		if record.Event.Reason != "" {
			key := parse.Key{Namespace: metav1.NamespaceSystem, Name: name}
			p.send(ctx, newEvent(Resource{Version: "v1", Kind: "ConfigMap"}, key, written.UID, record.Event))
		}
	}
	for name := range stored {
		if _, keep := wanted[name]; keep {
			continue
		}
		if err := configMaps.Delete(ctx, name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		delete(stored, name)
	}
	return nil
}

func newEvent(r Resource, key parse.Key, uid types.UID, event Event) *corev1.Event {
	now := metav1.Now()
	e := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{GenerateName: FieldManager + "-", Namespace: key.Namespace},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: r.gvr().GroupVersion().String(), Kind: r.Kind, Namespace: key.Namespace, Name: key.Name, UID: uid,
		},
		Type:                corev1.EventTypeNormal,
		Reason:              event.Reason,
		Message:             event.Message,
		Source:              corev1.EventSource{Component: FieldManager},
		ReportingController: FieldManager,
		FirstTimestamp:      now,
		LastTimestamp:       now,
		Count:               1,
	}
	if event.Warning {
		e.Type = corev1.EventTypeWarning
	}
	if e.Namespace == "" {
		e.Namespace = metav1.NamespaceDefault
	}
	return e
}

func (p *Publisher) send(ctx context.Context, event *corev1.Event) {
	if _, err := p.client.core.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{}); err != nil {
		p.log.Debug("cannot send an event", "reason", event.Reason, "error", err)
	}
}
