package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/lite/lite/pkg/join"
)

// deletedPrefix and a node's ID make the annotation, on a token's Secret, that holds the name of a deleted Node.
const deletedPrefix = markPrefix + "deleted-"

var errBarred = errors.New("this node was deleted after the token was made: make a new one with `lite token create`")

// barTokens notes a Node that is about to be deleted on every token that exists. So no clock has to say which came first.
func barTokens(ctx context.Context, client kubernetes.Interface, name, key string) error {
	secrets := client.CoreV1().Secrets(metav1.NamespaceSystem)
	tokens, err := secrets.List(ctx, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeBootstrapToken)})
	if err != nil {
		return fmt.Errorf("listing the join tokens, which must not bring the node back: %w", err)
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, deletedPrefix+join.NodeID(key), name)
	for _, token := range tokens.Items {
		if _, ours := join.Describe(token); !ours {
			continue
		}
		_, err := secrets.Patch(ctx, token.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("keeping %s from bringing the node back: %w: delete that token first", token.Name, err)
		}
	}
	return nil
}

// isBarred reports whether a Node of this name, or with this key unless that is empty, was deleted after the token was made.
func isBarred(token *corev1.Secret, name, key string) bool {
	for annotation, deleted := range token.Annotations {
		if id, ok := strings.CutPrefix(annotation, deletedPrefix); ok && (deleted == name || key != "" && id == join.NodeID(key)) {
			return true
		}
	}
	return false
}

// Watches ends those of an agent whose Node is deleted. They were authorized when they began, and would go on giving it Secrets.
type Watches struct {
	mu   sync.Mutex
	open map[*http.Request]watch
}

type watch struct {
	node   string
	cancel context.CancelFunc
}

// Filter is for requests that have been authenticated.
func (w *Watches) Filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		asker, known := request.UserFrom(r.Context())
		info, ok := request.RequestInfoFrom(r.Context())
		if !ok || !known || info.Verb != "watch" || !slices.Contains(asker.GetGroups(), join.AgentGroup) {
			next.ServeHTTP(response, r)
			return
		}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer w.add(r, watch{strings.TrimPrefix(asker.GetName(), nodeUserPrefix), cancel})()
		next.ServeHTTP(response, r.WithContext(ctx))
	})
}

func (w *Watches) add(r *http.Request, added watch) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		w.open = map[*http.Request]watch{}
	}
	w.open[r] = added
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.open, r)
	}
}

// Follow takes the informer of Nodes.
func (w *Watches) Follow(nodes cache.SharedIndexInformer) error {
	end := func(object any) {
		name, _ := cache.DeletionHandlingObjectToName(object) // a Node has one
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, open := range w.open {
			if open.node == name.Name {
				open.cancel()
			}
		}
	}
	_, err := nodes.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: end, UpdateFunc: func(old, object any) {
		before, now := old.(*corev1.Node), object.(*corev1.Node)
		if speaker(before) != speaker(now) {
			end(now)
		}
	}})
	return err
}

// speaker is the hash of the key that may speak for a Node, or "". A finalizer does not put off a revocation.
func speaker(node *corev1.Node) string {
	if node.DeletionTimestamp != nil {
		return ""
	}
	return node.Annotations[join.KeyAnnotation]
}
