//go:build linux

package policy

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
)

// longestWait ends an agent's request from time to time, so that it is authenticated again.
const longestWait = 10 * time.Minute

// Serve answers the request that Remote has made on a node.
func (s *Source) Serve(w http.ResponseWriter, r *http.Request, node string) {
	values := r.URL.Query()
	q := Query{Known: values.Get("known"), Namespace: values.Get("namespace"), Pod: values.Get("pod")}
	ctx, cancel := context.WithTimeout(r.Context(), longestWait)
	defer cancel()
	answer, err := s.Get(ctx, node, q)
	if err != nil && answer.Version == "" {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	// The node asks again for the Filter. A request that has waited may be that of a Node which is deleted by now.
	if q.Known != "" {
		answer = Answer{Version: answer.Version}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // the agent has gone
}

// Remote asks the Source that a server has at a path.
func Remote(client rest.Interface, path string) func(context.Context, Query) (Answer, error) {
	return func(ctx context.Context, q Query) (answer Answer, err error) {
		body, err := client.Get().AbsPath(path).Param("known", q.Known).Param("namespace", q.Namespace).Param("pod", q.Pod).DoRaw(ctx)
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			return answer, errors.New("the server does not serve them: upgrade the servers first or, " +
				"if they have network-policy disabled, restart this agent")
		} else if err != nil {
			return answer, err
		}
		err = json.Unmarshal(body, &answer)
		return answer, err
	}
}
