package console

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
)

// apiPath is followed by a path of the API's.
const apiPath = Path + "call"

// flushEvery gathers a log's lines, which come one by one.
const flushEvery = 50 * time.Millisecond

// Only these headers pass, so the API sees no other identity than the session's, and a pod neither of the session's secrets.
var (
	requestHeaders  = []string{"Accept", "Content-Type"}
	responseHeaders = []string{"Content-Type", "Content-Disposition", "Retry-After", "Warning"}
)

// clientOf has the API's own token for a link's user.
func (c *Console) clientOf(who identity) *rest.Config {
	if who.Token == "" {
		return c.Client(who.User, slices.DeleteFunc(who.Groups, func(group string) bool { return group == user.AllAuthenticated })...)
	}
	config := c.Client(user.Anonymous)
	config.BearerToken = who.Token
	return config
}

// serveAPI hands a request to the API, which authenticates, authorizes, audits and admits it like any other.
func (c *Console) serveAPI(w http.ResponseWriter, r *http.Request) {
	current, who := c.sessionOf(r)
	if current == nil {
		refuseSession(w)
		return
	}
	target := strings.TrimPrefix(r.URL.Path, apiPath)
	if why := refusal(who, r, target); why != "" {
		refuse(w, http.StatusForbidden, why)
		return
	}
	config := c.clientOf(who)
	transport, err := rest.TransportFor(config)
	if err != nil {
		refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(current.live, cancel)()
	proxy := httputil.ReverseProxy{
		Transport: transport, FlushInterval: flushEvery, ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.Path, p.Out.URL.RawPath = "https", r.Host, target, ""
			// The request is from outside, but a certificate that the browser happens to hold must not count.
			p.Out.TLS = &tls.ConnectionState{}
			p.Out.Header = only(p.In.Header, requestHeaders)
			p.Out.Header.Set("User-Agent", "lite-console")
			p.SetXForwarded()
		},
		ModifyResponse: func(answer *http.Response) error {
			answer.Header = only(answer.Header, responseHeaders)
			answer.ContentLength = 0 // with an unknown one, the proxy flushes every write
			return nil
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

func only(all http.Header, names []string) http.Header {
	kept := http.Header{}
	for _, name := range names {
		if values := all.Values(name); values != nil {
			kept[name] = values
		}
	}
	return kept
}
