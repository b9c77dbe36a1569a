package console

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apiserver/pkg/authentication/request/bearertoken"

	"github.com/lite/lite/pkg/server/loopback"
)

const origin = "https://device:6443"

// site is a console in front of an API that says what it was asked, and by whom.
type site struct {
	*Console
	t        *testing.T
	watching chan struct{}
}

func newSite(t *testing.T, dir string) site {
	inner := loopback.New(origin)
	s := site{t: t, watching: make(chan struct{}), Console: New(Options{
		Client: inner.Config, SessionsFile: filepath.Join(dir, "sessions"), ClientCA: filepath.Join(dir, "ca"),
		Log: slog.New(slog.DiscardHandler),
	})}
	inner.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/watch" {
			close(s.watching)
			<-r.Context().Done()
			return
		}
		name := r.Header.Get("Authorization")
		if who, ok, _ := bearertoken.New(inner).AuthenticateRequest(r); ok {
			name = who.User.GetName()
		}
		w.Header().Set("Set-Cookie", "from=pod")
		_, _ = fmt.Fprint(w, name, " ", r.URL.RequestURI(), " ", len(r.TLS.PeerCertificates), " ", r.Header)
	}))
	return s
}

// ask sends what the page would, and then the pairs of headers.
func (s site) ask(held secrets, method, path, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, origin+path, strings.NewReader(body))
	r.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}}
	r.Header.Set("Origin", origin)
	r.Header.Set(keyHeader, held.key)
	r.AddCookie(cookieFor(r, held.cookie, 0))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	s.Filter(http.NotFoundHandler()).ServeHTTP(w, r)
	return w
}

func (s site) expect(code int, held secrets, method, path string, headers ...string) {
	s.t.Helper()
	if w := s.ask(held, method, path, "", headers...); w.Code != code {
		s.t.Errorf("%s %s %q: want %d, got %d %s", method, path, headers, code, w.Code, w.Body)
	}
}

func (s site) useLink(code string) (held secrets, ok bool) {
	w := s.ask(secrets{key: "none"}, http.MethodPost, sessionPath, `{"code":"`+code+`"}`)
	var answer welcome
	if json.Unmarshal(w.Body.Bytes(), &answer) != nil {
		return held, false
	}
	return secrets{w.Result().Cookies()[0].Value, answer.Key}, true
}

func TestALinkWorksOnceAndBothItAndItsSessionExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, t.TempDir())
		used, late := s.links.add(identity{User: "ann"}, time.Minute), s.links.add(identity{User: "ann"}, time.Minute)
		held, first := s.useLink(used)
		_, second := s.useLink(used)
		_, empty := s.useLink("")
		time.Sleep(time.Minute)
		if _, expired := s.useLink(late); !first || second || empty || expired {
			t.Errorf("logged in: at first %v, again %v, with no code %v, too late %v", first, second, empty, expired)
		}
		s.expect(200, held, "GET", sessionPath)
		time.Sleep(sessionLife)
		s.expect(401, held, "GET", sessionPath)
	})
}

func TestOnlyThePageWithBothSecretsReachesTheAPI(t *testing.T) {
	s := newSite(t, t.TempDir())
	held, other := s.sessions.begin(identity{User: "ann"}), s.sessions.begin(identity{User: "bob"})
	const pods = apiPath + "/api/v1/pods"
	s.expect(200, held, "POST", pods)
	s.expect(200, held, "GET", pods, "Origin", "")
	s.expect(401, secrets{held.cookie, other.key}, "GET", pods) // all that another port of the host has
	s.expect(401, secrets{key: held.key}, "GET", pods)
	s.expect(403, secrets{cookie: held.cookie}, "GET", pods)
	for _, foreign := range []string{"", "null", "https://device:8443", "http://device:6443"} {
		s.expect(403, held, "POST", pods, "Origin", foreign)
		s.expect(403, held, "DELETE", sessionPath, "Origin", foreign)
	}
	s.expect(403, held, "GET", pods, "Origin", "", "Sec-Fetch-Site", "same-site")
	s.expect(403, held, "GET", Path, "X-Forwarded-For", "127.0.0.1")
	s.expect(403, held, "POST", apiPath+LinkPath)
	s.expect(403, held, "POST", apiPath+"/api/%2e%2e"+LinkPath)

	viewer := s.sessions.begin(identity{User: Viewer, ReadOnly: true})
	s.expect(200, viewer, "GET", pods)
	s.expect(200, viewer, "POST", apiPath+accessReview)
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
		s.expect(403, viewer, method, pods)
	}
}

// The API here allows everything, as after a careless grant to all who are authenticated.
func TestNoRightsTakeASessionBeyondTheConsolesNeeds(t *testing.T) {
	s := newSite(t, t.TempDir())
	admin, viewer := s.sessions.begin(identity{User: "ann"}), s.sessions.begin(identity{User: Viewer, ReadOnly: true})
	const in = "/api/v1/namespaces/a"
	for target, want := range map[string][2]int{
		in + "/pods/b/log": {200, 200},
		in + "/pods/proxy": {200, 200},
		"/lite/status":     {200, 200},
		"/apis/rbac.authorization.k8s.io/v1/clusterroles/lite%3Aviewer": {200, 200},

		"/api/v1/secrets":        {200, 403},
		"/api/v1/watch/secrets":  {200, 403},
		in + "/secrets/b":        {200, 403},
		"/lite/report":           {200, 403},
		"/lite/nodes/invitation": {200, 403},

		in + "/pods/b/exec":             {403, 403},
		in + "/services/b:80/proxy/off": {403, 403},
		"/api/v1/nodes/b/proxy/pods":    {403, 403},
		in + "/pods/b%2flog":            {403, 403},
	} {
		s.expect(want[0], admin, "GET", apiPath+target)
		s.expect(want[1], viewer, "GET", apiPath+target)
	}
}

func TestAnotherPortsCookieDoesNotLockTheUserOut(t *testing.T) {
	s := newSite(t, t.TempDir())
	held := s.sessions.begin(identity{User: "ann"})
	const name = "__Secure-lite-console-6443="
	s.expect(200, held, "GET", sessionPath, "Cookie", name+"other; "+name+held.cookie)
}

func TestTheAPISeesOnlyTheSessionsUser(t *testing.T) {
	s := newSite(t, t.TempDir())
	for want, who := range map[string]identity{"ann": {User: "ann"}, "Bearer own": {User: "bob", Token: "own"}} {
		held := s.sessions.begin(who)
		w := s.ask(held, "GET", apiPath+"/api?limit=1", "", "Authorization", "Bearer smuggled", "Impersonate-User", "smuggled")
		seen := w.Body.String()
		if !strings.HasPrefix(seen, want+" /api?limit=1 0 ") || regexp.MustCompile("smuggled|"+held.key+"|"+held.cookie).MatchString(seen) {
			t.Errorf("the API saw %s", seen)
		}
		if w.Header().Get("Set-Cookie") != "" || !strings.Contains(w.Header().Get("Content-Security-Policy"), "sandbox") {
			t.Errorf("the answer has the headers %v", w.Header())
		}
	}
}

func TestSessionsOutlastARestartButNotALogoutOrANewAuthority(t *testing.T) {
	dir := t.TempDir()
	s := newSite(t, dir)
	stays, leaves := s.sessions.begin(identity{User: "ann", Token: "precious"}), s.sessions.begin(identity{User: "bob"})
	streamed := make(chan struct{})
	go func() {
		defer close(streamed)
		s.ask(leaves, "GET", apiPath+"/watch", "")
	}()
	<-s.watching
	s.expect(200, leaves, "DELETE", sessionPath)
	<-streamed

	text, err := os.ReadFile(s.SessionsFile)
	if err != nil || regexp.MustCompile("precious|"+stays.key+"|"+stays.cookie).Match(text) {
		t.Errorf("the file holds %s (%v)", text, err)
	}
	s = newSite(t, dir)
	s.expect(200, stays, "GET", sessionPath)
	s.expect(401, leaves, "GET", sessionPath)
	if err := os.WriteFile(s.ClientCA, []byte("new"), 0o600); err != nil {
		t.Fatal(err)
	}
	newSite(t, dir).expect(401, stays, "GET", sessionPath)
}

func TestSessionsNeedNoDiskAndAreBounded(t *testing.T) {
	s := newSite(t, filepath.Join(t.TempDir(), "missing"))
	other, oldest := s.sessions.begin(identity{User: "ann"}), s.sessions.begin(identity{User: "bob"})
	for range sessionsPerUser {
		s.expect(200, oldest, "GET", sessionPath)
		s.sessions.begin(identity{User: "bob"})
	}
	s.expect(401, oldest, "GET", sessionPath)
	s.expect(200, other, "DELETE", sessionPath)
	s.expect(401, other, "GET", sessionPath)
}

func TestAProxiedPageIsSandboxedWhereverTheConsoleWorks(t *testing.T) {
	pod := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Service-Worker-Allowed", "/")
		_, _ = io.WriteString(w, "page")
	}))
	defer pod.Close()
	api := httptest.NewServer(newSite(t, t.TempDir()).Filter(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: pod.Listener.Addr().String()})))
	defer api.Close()
	for _, c := range []struct {
		headers   http.Header
		sandboxed bool
	}{
		{http.Header{"Sec-Fetch-Mode": {"navigate"}}, true},
		{http.Header{"User-Agent": {"Mozilla/5.0"}}, true},
		{http.Header{"Sec-Fetch-Mode": {"cors"}, "X-Forwarded-For": {"127.0.0.1"}}, true},
		{http.Header{"Sec-Fetch-Mode": {"navigate"}, "X-Forwarded-For": {"127.0.0.1"}}, false},
		{http.Header{"User-Agent": {"kubectl"}}, false},
	} {
		r := httptest.NewRequest("GET", api.URL+"/api/v1/namespaces/a/pods/b/proxy/", nil)
		r.Header, r.RequestURI = c.headers, ""
		answer, err := api.Client().Do(r)
		if err != nil {
			t.Fatal(err)
		}
		_ = answer.Body.Close()
		if got := answer.Header; (got.Get("Content-Security-Policy") == sandbox) != c.sandboxed || (got.Get("Service-Worker-Allowed") == "") != c.sandboxed {
			t.Errorf("%v gets %v", c.headers, got)
		}
	}
}

func TestThePageIsSmallAndItsPolicyAllowsOnlyItself(t *testing.T) {
	w := newSite(t, t.TempDir()).ask(secrets{}, "GET", Path+"workloads", "")
	policy := w.Header().Get("Content-Security-Policy")
	for _, tag := range []string{"script", "style"} {
		hash := sha256.Sum256(regexp.MustCompile("(?s)<" + tag + ">(.*)</" + tag + ">").FindSubmatch(w.Body.Bytes())[1])
		if want := tag + "-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "';"; !strings.Contains(policy, want) {
			t.Errorf("want %s in %s", want, policy)
		}
	}
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || w.Body.Len() > 1e6 {
		t.Errorf("the page has %d bytes, and the policy %s", w.Body.Len(), policy)
	}
}
