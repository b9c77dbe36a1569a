package footprint

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	h "github.com/lite/lite/test/harness"
)

// A webhook holds the flood's requests, so they pile up however quick the machine is.
func TestFloodIsRefusedWhileTheClusterGoesOn(t *testing.T) {
	s := h.Start(t)
	flooding, stop := context.WithCancel(t.Context())
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		if review.Request.Name == "flood" {
			<-flooding.Done()
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID}
		_ = json.NewEncoder(w).Encode(review)
	}))
	var clients sync.WaitGroup
	defer hook.Close()
	defer clients.Wait()
	defer stop()
	s.Apply(t, h.Webhook(hook, "secrets"))
	s.KubectlShows(t, "denied the request", "create", "secret", "generic", "probe", "--dry-run=server")
	s.Kubectl(t, "create", "rolebinding", "flooder", "--clusterrole=edit", "--serviceaccount=default:default")
	s.KubectlShows(t, "yes", "auth", "can-i", "create", "secrets", "--as=system:serviceaccount:default:default")

	token := h.Must(s.Client.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), "default",
		&authenticationv1.TokenRequest{}, metav1.CreateOptions{}))
	flooder := kubernetes.NewForConfigOrDie(s.WithToken(token.Status.Token)).CoreV1().RESTClient()
	var refused atomic.Int64
	for range 1200 {
		clients.Go(func() {
			wait.UntilWithContext(flooding, func(ctx context.Context) {
				err := flooder.Post().Namespace("default").Resource("secrets").Throttle(nil).MaxRetries(0).
					Body(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "flood"}}).Do(ctx).Error()
				if apierrors.IsTooManyRequests(err) {
					refused.Add(1)
				}
			}, time.Second)
		})
	}
	h.Eventually(t, "a 429", func() error {
		if refused.Load() == 0 {
			return errors.New("none yet")
		}
		return nil
	})

	h.Must(kubernetes.NewForConfigOrDie(s.WithToken("")).Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(t.Context()))
	s.Kubectl(t, "create", "deployment", "meanwhile", "--image=app")
	s.KubectlShows(t, "meanwhile-", "get", "pods")
}
