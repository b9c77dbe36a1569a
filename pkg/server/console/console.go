// Package console serves the web console: one page, and a door through which that page reaches the API as its user.
//
// A session takes two secrets. One is a cookie that no script can read, but that browsers also send to other ports of the host.
// The other is a header, from storage that is private to the origin. Pods' pages, which share that origin, are kept out of it: see isolate.
package console

import (
	_ "embed"
	"log/slog"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"
)

// Path is where a browser finds the console.
const Path = "/console/"

// The page holds its script and its styles, and the policy allows those two by their hashes. To allow the origin would be to allow
// any script that a pod serves. `make console` writes both files.
var (
	//go:embed dist/index.html
	page string
	//go:embed dist/policy.txt
	pagePolicy string
)

// Options are what the console needs from its server.
type Options struct {
	// Client returns an in-process client that is known to the API as the given user.
	Client func(name string, groups ...string) *rest.Config
	// SessionsFile lets sessions outlast a restart.
	SessionsFile string
	// ClientCA is the file of the clients' authority. Replacing it ends every session, as it revokes every kubeconfig.
	ClientCA string
	// Address is the host and port by which other machines reach the server, or "" if none can.
	Address func() string
	Log     *slog.Logger
}

// Console has no goroutine, and reads no file until it is used.
type Console struct {
	Options
	links    links
	sessions sessions
	routes   *http.ServeMux
}

// New returns a console. It serves through Filter and Routes.
func New(o Options) *Console {
	c := &Console{Options: o, sessions: sessions{file: o.SessionsFile, authority: o.ClientCA, log: o.Log}, routes: http.NewServeMux()}
	c.routes.HandleFunc(Path, servePage)
	c.routes.Handle(sessionPath, fromPage(c.serveSession))
	c.routes.Handle(apiPath+"/", fromPage(c.serveAPI))
	return c
}

// Filter goes in front of the API's authentication, as the page and the login are open to all.
func (c *Console) Filter(api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, Path) && r.URL.Path != Path[:len(Path)-1] {
			api.ServeHTTP(isolate(w, r), r)
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if forwarded(r) {
			refuse(w, http.StatusForbidden, "the console does not work through an HTTP proxy such as `kubectl proxy`, "+
				"where pods' pages could read its session: forward the port itself, as with `ssh -L`")
			return
		}
		c.routes.ServeHTTP(w, r)
	})
}

// servePage answers every view's URL with the same page.
func servePage(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Security-Policy", strings.TrimSpace(pagePolicy))
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = strings.NewReader(page).WriteTo(w) // the client has gone
}

// fromPage admits only what the console's own script sends. No form or link can add its header, and no other origin is allowed to.
func fromPage(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
		// Browsers leave the origin out of a GET to that same origin.
		ownOrigin := origin == "https://"+r.Host || origin == "" && r.Method == http.MethodGet
		if !ownOrigin || site != "" && site != "same-origin" || r.Header.Get(keyHeader) == "" {
			refuse(w, http.StatusForbidden, "only the console's own page may ask for this")
			return
		}
		next(w, r)
	}
}

func refuse(w http.ResponseWriter, code int, message string) { http.Error(w, message, code) }
