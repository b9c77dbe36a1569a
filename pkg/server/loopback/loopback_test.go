package loopback

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func call(ctx context.Context, t *testing.T, handler http.HandlerFunc) (*http.Response, error) {
	t.Helper()
	l := New("https://127.0.0.1:1")
	l.Serve(handler)
	client, err := rest.HTTPClientFor(l.Config("someone"))
	if err != nil {
		t.Fatal(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://127.0.0.1:1/path?q=1", strings.NewReader("body"))
	if err != nil {
		t.Fatal(err)
	}
	return client.Do(request)
}

func TestRoundTrip(t *testing.T) {
	type key struct{}
	response, err := call(context.WithValue(t.Context(), key{}, "the caller's"), t, func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(key{}) != nil {
			t.Error("the caller's context leaks into the request")
		}
		w.Header().Set("Uri", r.RequestURI)
		w.WriteHeader(http.StatusTeapot)
		_, _ = io.Copy(w, r.Body)
	})
	if err != nil {
		t.Fatal(err)
	}
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "body" ||
		response.StatusCode != http.StatusTeapot || response.Header.Get("Uri") != "/path?q=1" {
		t.Errorf("got %v, %q, %v", response, body, err)
	}
}

func TestEitherEndOfAStreamStopsTheHandler(t *testing.T) {
	for _, byContext := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan struct{})
		response, err := call(ctx, t, func(w http.ResponseWriter, r *http.Request) {
			defer close(ended)
			_, _ = io.WriteString(w, "event\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		})
		if err != nil {
			t.Fatal(err)
		}
		if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "event\n" {
			t.Errorf("got %q, %v", line, err)
		}
		if byContext {
			cancel()
			if _, err := io.ReadAll(response.Body); !errors.Is(err, context.Canceled) {
				t.Errorf("a cancelled stream ends with %v", err)
			}
		} else {
			_ = response.Body.Close()
		}
		<-ended
		cancel()
	}
}

func TestPanicIsAnErrorNotAShortAnswer(t *testing.T) {
	for _, before := range []string{"", "half a list"} {
		response, err := call(t.Context(), t, func(w http.ResponseWriter, _ *http.Request) {
			if before != "" {
				_, _ = io.WriteString(w, before)
			}
			panic(http.ErrAbortHandler)
		})
		if err == nil {
			_, err = io.ReadAll(response.Body)
		}
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %q: %v", before, err)
		}
	}
}

func TestTokens(t *testing.T) {
	l := New("")
	if response, ok, _ := l.AuthenticateToken(t.Context(), l.Config("someone", "group").BearerToken); !ok ||
		response.User.GetName() != "someone" {
		t.Errorf("got %v", response)
	}
	for _, token := range []string{"", New("").Config("someone").BearerToken} {
		if _, ok, _ := l.AuthenticateToken(t.Context(), token); ok {
			t.Errorf("%q is accepted", token)
		}
	}
}
