package offline

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

type verb int

const (
	other verb = iota
	list
	// stream is a watch that starts with a list, and follow is any other.
	stream
	follow
	get
	token
)

// query is a list that a client keeps up to date.
type query struct {
	// ID tells it from all others, and names its directory.
	ID        string `json:"-"`
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	// Name is set if it is of one object.
	Name    string `json:"name,omitempty"`
	Kubelet bool   `json:"kubelet,omitempty"`
	// These are of the list.
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// call is a request that has to do with the records.
type call struct {
	query
	verb    verb
	version string
	// continued is set for a list's later pages.
	continued bool
	// object is the file that a get or a token request is for.
	object string
}

func hash(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func fileOf(namespace, name string) string { return hash(namespace, name) + ".json" }

func queryID(resource, path, fields, labels string, kubelet bool) string {
	return resource + "." + hash(path, fields, labels, fmt.Sprint(kubelet))
}

func classify(r *http.Request) (c call) {
	parser := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := parser.NewRequestInfo(r)
	if err != nil || !info.IsResourceRequest || strings.Contains(r.Header.Get("Accept"), ";as=") {
		return c
	}
	values, kubelet := r.URL.Query(), strings.HasPrefix(r.UserAgent(), "kubelet/")
	c.version, c.continued = values.Get("resourceVersion"), values.Has("continue")
	c.query = query{
		ID:       queryID(info.Resource, r.URL.Path, values.Get("fieldSelector"), values.Get("labelSelector"), kubelet),
		Resource: info.Resource, Namespace: info.Namespace, Name: info.Name, Kubelet: kubelet,
	}
	switch {
	case info.Verb == "list":
		c.verb = list
	case info.Verb == "watch" && values.Get("sendInitialEvents") == "true":
		c.verb = stream
	case info.Verb == "watch":
		c.verb = follow
	case !kubelet:
		// Whatever else reads a single object does so to be sure, as before it discards a volume.
	case info.Verb == "get" && info.Subresource == "" && strings.HasPrefix(info.Resource, "persistentvolume"):
		c.verb, c.ID, c.object = get, queryID(info.Resource, "/api/v1/"+info.Resource, "", "", false), fileOf(info.Namespace, info.Name)
	case info.Verb == "create" && info.Subresource == "token" && r.GetBody != nil:
		if body, err := r.GetBody(); err == nil {
			spec, _ := io.ReadAll(body) // it is in memory
			c.verb, c.object = token, hash(r.URL.Path, string(spec))+".json"
		}
	}
	return c
}

// fromNewest keeps a replay's version from the server, to which it means the start of time.
func (c call) fromNewest(r *http.Request) *http.Request {
	if c.version != replayed {
		return r
	}
	r = r.Clone(r.Context())
	values := r.URL.Query()
	values.Del("resourceVersion")
	r.URL.RawQuery = values.Encode()
	return r
}
