// Package offline lets an agent start its pods with no server. It stands between the node's clients and the network,
// keeps on disk what the servers tell them, and tells them that again when none answers.
//
// What it replays has the resource version 1. A watch from there is silent until a server answers, and then expires, so that
// the client lists afresh. That is how a pod that was deleted meanwhile comes to be stopped.
package offline

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lite/lite/pkg/channel"
)

const replayed = "1"

// errNoServer is not an error of the network, at which a client would go on trying to watch, and never list.
var errNoServer = errors.New("no server answers")

// Options configure a Transport.
type Options struct {
	Dir, Node string
	// Expired reports whether the node's certificate has. A refusal is then an outage, and not the end of the node's membership.
	Expired func() bool
	// Paused reports whether the pods are stopped on purpose, which is not the state to start from.
	Paused func() bool
}

// Transport is an http.RoundTripper.
type Transport struct {
	*store
	next http.RoundTripper

	state sync.Mutex
	// back is nil while servers answer. Otherwise it is closed when one does.
	back chan struct{}
}

// New reads nothing yet.
func New(next http.RoundTripper, o Options) *Transport {
	return &Transport{store: newStore(o), next: next}
}

func (t *Transport) outage() <-chan struct{} {
	t.state.Lock()
	defer t.state.Unlock()
	return t.back
}

// send notes whether a server answers.
func (t *Transport) send(r *http.Request) (response *http.Response, answered bool, err error) {
	response, err = t.next.RoundTrip(r)
	if errors.Is(r.Context().Err(), context.Canceled) {
		return response, true, err
	}
	refused := err == nil && response.StatusCode == http.StatusUnauthorized
	answered = err == nil && (!refused || !t.Expired())
	if answered && refused {
		t.erase()
	}
	t.state.Lock()
	defer t.state.Unlock()
	if !answered && t.back == nil {
		t.back = make(chan struct{})
	} else if answered && t.back != nil {
		close(t.back)
		t.back = nil
	}
	return response, answered, err
}

// RoundTrip leaves it to the requests that have no record, such as the heartbeat, to find out that a server is back.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	c := classify(r)
	if c.verb == follow && (c.version == replayed || t.wasErased(c.query)) {
		return t.expiring(r), nil
	}
	if t.outage() != nil {
		if response, ok, err := t.replay(r, c); ok {
			return response, err
		}
	}
	response, answered, err := t.send(c.fromNewest(r))
	if !answered {
		if kept, ok, failure := t.replay(r, c); ok {
			if err == nil {
				_ = response.Body.Close()
			}
			return kept, failure
		}
	}
	if err != nil || response.StatusCode/100 != 2 {
		return response, err
	}
	if err := t.record(c, response); err != nil {
		return nil, err
	}
	return response, nil
}

// replay answers only a client that knows nothing yet. One that has heard from a server keeps what it heard, which says more.
func (t *Transport) replay(r *http.Request, c call) (_ *http.Response, ok bool, err error) {
	ignorant := c.version == replayed || c.Name != ""
	var body []byte
	switch c.verb {
	case stream:
		return nil, (ignorant || c.version == "") && t.has(c.query), errNoServer
	case list:
		if ignorant || c.version == "0" {
			body = t.list(c.query)
		}
	case get:
		body = t.object(c.query, c.object)
	case token:
		body = t.token(c.object)
	}
	return respond(r, io.NopCloser(bytes.NewReader(body))), body != nil, nil
}

func respond(r *http.Request, body io.ReadCloser) *http.Response {
	return &http.Response{
		Request: r, StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body: body, ContentLength: -1,
	}
}

func (t *Transport) expiring(r *http.Request) *http.Response {
	ctx, cancel := context.WithCancel(r.Context())
	body, w := io.Pipe()
	go func() {
		if back := t.outage(); back != nil && channel.Await(ctx, back) != nil {
			_ = w.Close()
			return
		}
		expired := apierrors.NewResourceExpired("a server answers again").ErrStatus
		expired.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		event := metav1.WatchEvent{Type: string(watch.Error), Object: runtime.RawExtension{Object: &expired}}
		_ = w.CloseWithError(json.NewEncoder(w).Encode(event))
	}()
	return respond(r, closer{body, func() error {
		cancel()
		return body.Close()
	}})
}

type closer struct {
	io.Reader
	close func() error
}

func (c closer) Close() error { return c.close() }
