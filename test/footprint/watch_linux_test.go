package footprint

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	h "github.com/lite/lite/test/harness"
)

// With no watch cache, watches must still do what their clients are used to.

func TestAWatchEndsWhenItsKindsSchemaChanges(t *testing.T) {
	t.Parallel()
	s := h.Start(t)
	s.Apply(t, h.CRD("Thing"))
	s.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all")
	things := s.Dynamic.Resource(schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "things"})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	events := h.Must(things.Watch(ctx, metav1.ListOptions{}))
	s.Apply(t, strings.Replace(h.CRD("Thing"), "type: object,", "type: object, description: changed,", 1))
	if event, open := <-events.ResultChan(); open || ctx.Err() != nil {
		t.Errorf("the watch goes on with the old schema, which would drop new fields: %v", event)
	}
}

func TestAQuietKindResumesFromBeforeTheHistory(t *testing.T) {
	t.Parallel()
	s, ctx := h.Start(t, "--datastore-history=1s"), t.Context()
	core := s.Client.CoreV1()
	from := metav1.ListOptions{ResourceVersion: h.Must(core.Pods("default").List(ctx, metav1.ListOptions{})).ResourceVersion}
	h.Eventually(t, "a kind that has changed to need that history", func() error {
		h.Must(core.Secrets("default").Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "s-"},
		}, metav1.CreateOptions{}))
		events := h.Must(core.Secrets("default").Watch(ctx, from))
		defer events.Stop()
		if event := <-events.ResultChan(); event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
			return fmt.Errorf("got %v", event.Type)
		}
		return nil
	})
	events := h.Must(core.Pods("default").Watch(ctx, from))
	defer events.Stop()
	h.Must(core.Pods("default").Create(ctx, h.Pod("first"), metav1.CreateOptions{}))
	if event := <-events.ResultChan(); event.Type != watch.Added {
		t.Errorf("got %v", event)
	}
}

func TestAKindThatAWebhookConvertsIsListedWhileThatIsDown(t *testing.T) {
	t.Parallel()
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review extensionsv1.ConversionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &extensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
		for _, object := range review.Request.Objects {
			object.Raw = regexp.MustCompile(`example.com/v\d`).ReplaceAll(object.Raw, []byte(review.Request.DesiredAPIVersion))
			review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, object)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review) // lite reports a bad answer
	}))
	defer webhook.Close()
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	s := h.Start(t)
	s.Apply(t, h.CRD("Thing")+fmt.Sprintf(`
    - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}}`,
		webhook.URL, authority))
	s.Kubectl(t, "wait", "--for=condition=Established", "crd", "--all")
	s.Apply(t, `{apiVersion: example.com/v1, kind: Thing, metadata: {name: stored}}`)
	const list = "/apis/example.com/v2/things?resourceVersion=0"
	s.KubectlShows(t, `"name":"stored"`, "get", "--raw", list)
	webhook.Close()
	s.KubectlShows(t, `"name":"stored"`, "get", "--raw", list)
}
