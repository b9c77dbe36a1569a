package console

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authentication "k8s.io/client-go/kubernetes/typed/authentication/v1"

	"github.com/lite/lite/pkg/admin"
)

const (
	sessionPath = Path + "session"
	keyHeader   = "X-Lite-Console"
	// loginTime bounds a request that nobody has authenticated yet.
	loginTime = 20 * time.Second
)

// login has a link's code or a token of the API's.
type login struct {
	Code  string `json:"code,omitempty"`
	Token string `json:"token,omitempty"`
}

// welcome describes a session to its page.
type welcome struct {
	User     string `json:"user"`
	ReadOnly bool   `json:"readOnly"`
	// Key is sent only at the login.
	Key string `json:"key,omitempty"`
}

func (c *Console) serveSession(w http.ResponseWriter, r *http.Request) {
	current, who := c.sessionOf(r)
	switch {
	case r.Method == http.MethodPost:
		c.logIn(w, r, current)
	case current == nil:
		refuseSession(w)
	case r.Method == http.MethodDelete:
		http.SetCookie(w, cookieFor(r, "", -1))
		if _, err := c.sessions.end(func(s *session) bool { return s == current }); err != nil {
			refuse(w, http.StatusInternalServerError, err.Error())
		}
	default:
		admin.WriteJSON(w, welcome{User: who.User, ReadOnly: who.ReadOnly})
	}
}

func refuseSession(w http.ResponseWriter) {
	refuse(w, http.StatusUnauthorized, "the session has ended")
}

// logIn also ends the session that the browser had before, which it is about to forget.
func (c *Console) logIn(w http.ResponseWriter, r *http.Request, before *session) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(loginTime))
	var asked login
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 32<<10)).Decode(&asked); err != nil {
		refuse(w, http.StatusBadRequest, "reading the login: "+err.Error())
		return
	}
	who, ok := c.links.use(asked.Code)
	if token := strings.TrimSpace(asked.Token); token != "" {
		var err error
		if who, err = c.holderOf(r.Context(), token); err != nil {
			refuse(w, http.StatusUnauthorized, err.Error())
			return
		}
	} else if !ok {
		refuse(w, http.StatusUnauthorized, "this link has expired or has been used, or lite has restarted: run `lite console` again")
		return
	}
	if before != nil {
		before.cancel()
	}
	held := c.sessions.begin(who)
	c.Log.Info("logged in to the console", "user", who.User, "from", r.RemoteAddr)
	http.SetCookie(w, cookieFor(r, held.cookie, int(sessionLife.Seconds())))
	admin.WriteJSON(w, welcome{User: who.User, ReadOnly: who.ReadOnly, Key: held.key})
}

// holderOf asks the API whose token it is.
func (c *Console) holderOf(ctx context.Context, token string) (identity, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	who := identity{Token: token}
	client, err := authentication.NewForConfig(c.clientOf(who))
	if err != nil {
		return who, err
	}
	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if apierrors.IsUnauthorized(err) {
		return who, errors.New("the server does not accept this token: it may have expired, or belong to another cluster")
	} else if err != nil {
		return who, fmt.Errorf("checking the token: %w", err)
	}
	who.User = review.Status.UserInfo.Username
	return who, nil
}

// cookieFor names the cookie after the port, so that consoles which are forwarded to one host do not log each other out.
func cookieFor(r *http.Request, value string, seconds int) *http.Cookie {
	_, port, _ := net.SplitHostPort(r.Host)
	return &http.Cookie{
		Name: "__Secure-lite-console-" + port, Value: value, Path: Path, MaxAge: seconds,
		Secure: true, HttpOnly: true, SameSite: http.SameSiteStrictMode,
	}
}

// sessionOf tries each cookie of that name, as a page on another port of the host can add one that the browser sends first.
func (c *Console) sessionOf(r *http.Request) (*session, identity) {
	for _, cookie := range r.CookiesNamed(cookieFor(r, "", 0).Name) {
		if found, who := c.sessions.find(secrets{cookie.Value, r.Header.Get(keyHeader)}); found != nil {
			return found, who
		}
	}
	return nil, identity{}
}
