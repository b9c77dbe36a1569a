package console

import (
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// accessReview is the one POST that changes nothing.
const accessReview = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"

var (
	resolver = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	// Through these, even a GET acts on a pod or a node.
	connecting = sets.New("proxy", "exec", "attach", "portforward")
)

// refusal says why a session may not send a request to the given path of the API's, whatever its user's rights, or is "".
func refusal(who identity, r *http.Request, target string) string {
	info, err := resolver.NewRequestInfo(&http.Request{Method: r.Method, URL: &url.URL{Path: target}})
	switch {
	// The page takes names from its URL and from events, which anyone may write. A name must not choose another path.
	case strings.Contains(strings.ToUpper(r.URL.RawPath), "%2F"):
		return "no object has a slash in its name"
	// A session that could make links would never have to end.
	case err != nil, target != path.Clean(target), strings.HasPrefix(target, "/lite"+Path), connecting.Has(info.Subresource):
		return "the console does not reach " + target
	// These hold even if someone has granted more to all who are authenticated.
	case who.ReadOnly && r.Method != http.MethodGet && target != accessReview:
		return "this session is read-only"
	case who.ReadOnly && info.APIGroup == "" && info.Resource == "secrets":
		return "a viewer's session reads no Secret"
	case who.ReadOnly && strings.HasPrefix(target, "/lite/") && !slices.Contains(viewerPaths, target):
		return "a viewer's session does not reach " + target
	}
	return ""
}
