package console

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/lite/lite/pkg/admin"
)

// These paths are behind the API's authentication and authorization.
const (
	// LinkPath makes a link that logs in as the caller, and ViewerLinkPath one that logs in as the Viewer. Both take a query ttl.
	LinkPath       = "/lite/console/links"
	ViewerLinkPath = LinkPath + "/read-only"
	// SessionsPath, when deleted, ends every session and every link.
	SessionsPath = "/lite/console/sessions"
)

// LongestLink is the most that a link may last.
const LongestLink = time.Hour

// Link logs in once.
type Link struct {
	// Code goes in the URL's fragment, which reaches no log and no preview.
	Code string `json:"code"`
	// Address is the host and port by which other machines reach the server, if they can.
	Address string `json:"address,omitempty"`
}

// URL is the link for a browser that knows the server by the given host and port.
func (l Link) URL(address string) string { return "https://" + address + Path + "#login=" + l.Code }

// Routes adds the paths of `lite console`.
func (c *Console) Routes(mux *http.ServeMux) {
	mux.HandleFunc("POST "+LinkPath, func(w http.ResponseWriter, r *http.Request) {
		caller, _ := request.UserFrom(r.Context())
		c.serveLink(w, r, identity{User: caller.GetName(), Groups: caller.GetGroups()})
	})
	mux.HandleFunc("POST "+ViewerLinkPath, func(w http.ResponseWriter, r *http.Request) {
		c.serveLink(w, r, identity{User: Viewer, ReadOnly: true})
	})
	mux.HandleFunc("DELETE "+SessionsPath, func(w http.ResponseWriter, _ *http.Request) {
		c.links.clear()
		ended, err := c.sessions.end(func(*session) bool { return true })
		if err != nil {
			refuse(w, http.StatusInternalServerError, err.Error())
			return
		}
		admin.WriteJSON(w, ended)
	})
}

func (c *Console) serveLink(w http.ResponseWriter, r *http.Request, who identity) {
	ttl, err := time.ParseDuration(r.URL.Query().Get("ttl"))
	if err != nil || ttl <= 0 || ttl > LongestLink {
		refuse(w, http.StatusBadRequest, fmt.Sprintf("ttl must be a duration of at most %v", LongestLink))
		return
	}
	admin.WriteJSON(w, Link{Code: c.links.add(who, ttl), Address: c.Address()})
}

// links live in memory, on the monotonic clock.
type links struct {
	mu     sync.Mutex
	unused map[[sha256.Size]byte]link // by hash, so that look-up time reveals no code
}

type link struct {
	who identity
	end time.Time
}

func (l *links) add(who identity, ttl time.Duration) (code string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unused == nil {
		l.unused = map[[sha256.Size]byte]link{}
	}
	maps.DeleteFunc(l.unused, func(_ [sha256.Size]byte, old link) bool { return time.Now().After(old.end) })
	code = rand.Text()
	l.unused[sha256.Sum256([]byte(code))] = link{who, time.Now().Add(ttl)}
	return code
}

func (l *links) use(code string) (who identity, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	hash := sha256.Sum256([]byte(code))
	found, ok := l.unused[hash]
	delete(l.unused, hash)
	return found.who, ok && time.Now().Before(found.end)
}

func (l *links) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unused = nil
}
