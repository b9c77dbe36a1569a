// Package admin is how lite's verbs reach a running server: over its API port,
// as the administrator of the data directory's kubeconfig.
package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lite/lite/pkg/datadir"
)

// ErrNotRunning is wrapped by Connect's error when no server has the data directory.
var ErrNotRunning = errors.New("no server is running")

// NotRunning says what to do about ErrNotRunning.
func NotRunning(dir datadir.Dir) error {
	return fmt.Errorf("%w in %s: start the service or `lite server`, or pass the --data-dir that it uses", ErrNotRunning, dir)
}

// OnAgent is the answer to whatever only a server can do.
const OnAgent Refusal = "this machine is an agent, and that needs a server: run it on one of the cluster's servers"

// Client calls one server.
type Client struct {
	// REST is for Kubernetes clients.
	REST *rest.Config
	http *http.Client
}

// Connect prepares a client. The calling process must not hold the directory's lock.
func Connect(dir datadir.Dir) (*Client, error) {
	if _, held, err := dir.Holder(); err != nil {
		return nil, err
	} else if !held {
		return nil, NotRunning(dir)
	}
	var config *rest.Config
	kubeconfig, err := Kubeconfig(dir)
	if err == nil {
		config, err = clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// The server is on this host, whatever HTTPS_PROXY says.
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.QPS = -1
	client, err := rest.HTTPClientFor(config)
	return &Client{config, client}, err
}

// Close ends the client's connections.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// Open sends a request and returns the body of a successful answer. The body
// of any other answer becomes the error.
func (c *Client) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.REST.Host+path, body)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	var status struct{ Message string }
	if json.Unmarshal(text, &status) != nil || status.Message == "" {
		status.Message = strings.TrimSpace(string(text))
	}
	if status.Message == "" {
		status.Message = response.Status
	}
	if response.StatusCode == http.StatusConflict {
		return nil, Refusal(status.Message)
	}
	return nil, errors.New(status.Message)
}

// Refusal is an answer that waiting does not change.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Call sends in as JSON and decodes the answer into out. Either may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	var request bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&request).Encode(in); err != nil {
			return err
		}
	}
	body, err := c.Open(ctx, method, path, &request)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if out == nil {
		return nil
	}
	return json.NewDecoder(body).Decode(out)
}
