package wagi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lite/lite/pkg/node/runtime/wasm/requests"
)

var roomy = requests.Limits{Timeout: time.Minute, MaxBody: 100, Concurrency: 2}

func serve(t *testing.T, limits requests.Limits, run func(context.Context, Call) error) *httptest.Server {
	server := httptest.NewServer(New(limits, []string{"HTTP_TOKEN=pod", "PATH_INFO=pod", "OWN=pod"}, run, log.New(io.Discard, "", 0)))
	t.Cleanup(server.Close)
	return server
}

// send writes a request as it is given, which no client library would.
func send(t *testing.T, server *httptest.Server, request string) (response *http.Response, body string, err error) {
	t.Helper()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if _, err := io.WriteString(conn, strings.ReplaceAll(request, "\n", "\r\n")); err != nil {
		t.Fatal(err)
	}
	response, err = http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(response.Body)
	return response, string(text), errors.Join(err, response.Body.Close())
}

const plainGet = "GET / HTTP/1.1\nHost: x\n\n"

func TestAHeaderBecomesOnlyItsOwnVariable(t *testing.T) {
	server := serve(t, roomy, func(_ context.Context, c Call) error {
		_, err := fmt.Fprint(c.Stdout, "\n", strings.Join(c.Env, "\n"))
		return err
	})
	_, body, _ := send(t, server, "GET /a%20b?c=d HTTP/1.1\nHost: x\nproxy: forged\nToken: forged\nX_User: forged\nX.User: "+
		"forged\nX-User: real\nOwn: header\nCookie: a\nCookie: b\n\n")
	env := strings.Split(body, "\n")
	for _, want := range []string{
		"HTTP_TOKEN=pod", "HTTP_X_USER=real", "OWN=pod", "HTTP_OWN=header", "HTTP_COOKIE=a; b",
		"PATH_INFO=/a b", "QUERY_STRING=c=d", "CONTENT_LENGTH=0",
	} {
		if !slices.Contains(env, want) {
			t.Errorf("%q is missing from %q", want, env)
		}
	}
	if forged := slices.DeleteFunc(env, func(v string) bool { return !strings.Contains(v, "forged") }); len(forged) > 0 {
		t.Errorf("the client has set %q", forged)
	}
}

func TestThePathIsResolvedAndTheHostIsTheRequests(t *testing.T) {
	server := serve(t, roomy, func(_ context.Context, c Call) error {
		_, err := fmt.Fprint(c.Stdout, "\n", strings.Join(c.Env, "\n"))
		return err
	})
	for request, wanted := range map[string]string{
		"/%2e%2e/ HTTP/1.1\nHost: x":           "PATH_INFO=/ PATH_TRANSLATED=/ REQUEST_URI=/ X_RAW_PATH_INFO=/ X_FULL_URL=http://x/",
		"/a/..%2f..%2Fb/?.. HTTP/1.1\nHost: x": "PATH_INFO=/b/ REQUEST_URI=/b/?..",
		"/a/./b/.. HTTP/1.1\nHost: x":          "PATH_INFO=/a/",
		"/%252e%252e/.. HTTP/1.1\nHost: x":     "PATH_INFO=/",
		"/a%2Fb//..c HTTP/1.1\nHost: x":        "PATH_INFO=/a/b//..c X_RAW_PATH_INFO=/a%2Fb//..c",
		"/a?b HTTP/1.1\nHost: shop.test:8081":  "SERVER_NAME=shop.test SERVER_PORT=8081 X_FULL_URL=http://shop.test:8081/a?b",
		"/ HTTP/1.1\nHost: [::1]":              "SERVER_NAME=[::1] SERVER_PORT=80",
		"/ HTTP/1.0":                           "SERVER_NAME=127.0.0.1 X_FULL_URL=" + server.URL + "/",
	} {
		_, body, _ := send(t, server, "GET "+request+"\n\n")
		for want := range strings.FieldsSeq(wanted) {
			if !slices.Contains(strings.Split(body, "\n"), want) {
				t.Errorf("%q gives no %s", request, want)
			}
		}
	}
}

func TestOutputBecomesTheResponse(t *testing.T) {
	for _, c := range []struct {
		output, body string
		failure      error
		code         int
		broken       bool
	}{
		{output: "Content-Type: text/plain\n\nhi", code: 200, body: "hi"},
		{output: "Status: 418 Teapot\r\nTransfer-Encoding: identity\r\n\r\nhi", code: 418, body: "hi"},
		{output: "Location: /there\n\n", code: 302},
		{output: "Status: 204\n\nignored", code: 204},
		{output: "Status: 101\n\n", code: 500},
		{output: "Hello, world: no header\n\n", code: 500},
		{output: "A: " + strings.Repeat("x", 20<<10) + "\n\n", code: 500},
		{output: strings.Repeat("A: b\n", 20<<10) + "\n", code: 500},
		{code: 500},
		{failure: errors.New("exit 1"), code: 500},
		{output: "A: b\n\nhalf", failure: errors.New("exit 1"), code: 200, body: "half", broken: true},
	} {
		response, body, err := send(t, serve(t, roomy, func(_ context.Context, call Call) error {
			_, _ = io.WriteString(call.Stdout, c.output)
			return c.failure
		}), plainGet)
		if response.StatusCode != c.code || c.code != 500 && body != c.body || (err != nil) != c.broken ||
			response.Header.Get("Status") != "" {
			t.Errorf("%.40q gives %s, %q, %v", c.output, response.Status, body, err)
		}
	}
}

func TestBodiesHaveLimits(t *testing.T) {
	server := serve(t, roomy, func(_ context.Context, c Call) error {
		length := c.Env[slices.IndexFunc(c.Env, func(v string) bool { return strings.HasPrefix(v, "CONTENT_LENGTH=") })]
		_, err := io.Copy(c.Stdout, io.MultiReader(strings.NewReader("\n"+length+" "), c.Stdin))
		return err
	})
	const post, chunked = "POST / HTTP/1.1\nHost: x\n", "Transfer-Encoding: chunked\n\n"
	for range roomy.Concurrency + 1 { // a refusal must give its turn back
		for request, want := range map[string]string{
			post + "Content-Length: 3\n\nabc":                              "200 CONTENT_LENGTH=3 abc",
			post + chunked + "2\nab\n1\nc\n0\n\n":                          "200 CONTENT_LENGTH=3 abc",
			post + "Content-Length: 101\n\n":                               "413 ",
			post + chunked + "65\n" + strings.Repeat("x", 101) + "\n0\n\n": "413 ",
			"GET /%00 HTTP/1.1\nHost: x\n\n":                               "400 ",
		} {
			if response, body, _ := send(t, server, request); !strings.HasPrefix(fmt.Sprint(response.StatusCode, " ", body), want) {
				t.Errorf("%q gives %s, %q", request, response.Status, body)
			}
		}
	}
}

func TestBodiesAreStreamedBothWays(t *testing.T) {
	server := serve(t, roomy, func(_ context.Context, c Call) error {
		_, err := io.Copy(c.Stdout, io.MultiReader(strings.NewReader("\n"), c.Stdin))
		return err
	})
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\nfirst\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // that would wait for the rest
	if err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("before the request's end came %q, %v", line, err)
	}
}

func TestAProgramThatHangsKeepsItsTurnButNotItsClient(t *testing.T) {
	hang := make(chan struct{})
	defer close(hang)
	server := serve(t, requests.Limits{Timeout: 50 * time.Millisecond, Concurrency: 1}, func(context.Context, Call) error {
		<-hang
		return nil
	})
	for _, want := range []int{http.StatusGatewayTimeout, http.StatusServiceUnavailable} {
		if response, body, _ := send(t, server, plainGet); response.StatusCode != want {
			t.Errorf("got %s, %q, want %d", response.Status, body, want)
		}
	}
}
