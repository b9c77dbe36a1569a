package requests

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// dial serves a program that answers without reading, and returns a client's connection and the requests that the program has had.
func dial(t *testing.T) (net.Conn, <-chan *http.Request) {
	seen := make(chan *http.Request, 9)
	server := httptest.NewServer(NewHandler(Limits{Timeout: time.Hour, MaxBody: 99, Concurrency: 1},
		func(w http.ResponseWriter, r *http.Request, turn Turn) (bool, error) {
			defer turn.End()
			seen <- r
			_, err := io.WriteString(w, "taken")
			return true, err
		}, log.New(t.Output(), "", 0)))
	t.Cleanup(server.Close)
	connection, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = connection.Close() })
	_ = connection.SetDeadline(time.Now().Add(time.Minute))
	return connection, seen
}

func post(t *testing.T, connection net.Conn, rest string) {
	t.Helper()
	_, _ = fmt.Fprint(connection, "POST / HTTP/1.1\r\nHost: a\r\n", rest)
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		t.Fatal(err)
	}
	if text, err := io.ReadAll(response.Body); string(text) != "taken" || err != nil {
		t.Fatalf("got %q, %v", text, err)
	}
}

func TestABodyOutlastsItsAnswerAndSoDoesTheConnection(t *testing.T) {
	connection, seen := dial(t)
	for range 5 {
		post(t, connection, "Transfer-Encoding: chunked\r\n\r\n4\r\nnews\r\n0\r\nSum: 42\r\n\r\n")
		r := <-seen
		if text, err := io.ReadAll(r.Body); string(text) != "news" || err != nil || r.Trailer.Get("Sum") != "42" {
			t.Errorf("got %q, %v, and the trailers %v", text, err, r.Trailer)
		}
	}
}

func TestABodyThatStallsAfterItsAnswerFailsAndEndsTheConnection(t *testing.T) {
	connection, seen := dial(t)
	post(t, connection, "Content-Length: 9\r\n\r\nhalf")
	if text, err := io.ReadAll((<-seen).Body); string(text) != "half" || err == nil {
		t.Errorf("got %q, %v", text, err)
	}
	if more, err := io.ReadAll(connection); len(more) > 0 || err != nil {
		t.Errorf("after the answer: %q, %v", more, err)
	}
}
