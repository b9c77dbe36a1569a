package wasi

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func newRequest(h *Host, server *httptest.Server, path string) *outgoingRequest {
	r := clientInterface()["[constructor]outgoing-request"].(func(*Host, *fields) *outgoingRequest)(h, &fields{})
	scheme, authority, _ := strings.Cut(server.URL, "://")
	r.scheme, r.authority, r.path = &word{Case: strings.ToUpper(scheme)}, &authority, &path
	return r
}

func await(h *Host, f *futureResponse) (*incomingResponse, httpError) {
	h.await(f.event())
	result := outcome(f.future, &f.taken).Value
	return result.Value, result.Error
}

// Both ends are WASI's. The server echoes a body that is larger than every buffer on the way, and then its trailers.
func TestBodiesAndTrailersStreamBothWays(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		h := newHost(t)
		exchange := NewExchange(h, r)
		go func() {
			response := serverInterface()["[constructor]outgoing-response"].(func(*Host, *fields) *outgoingResponse)(h, &fields{})
			in, out := must(exchange.Request.body.take()), must(response.unused.take())
			exchange.Outparam.answer <- answer{Value: response}
			for from, to, err := must(in.stream()), must(out.stream()), (streamError{}); err.Case == ""; {
				_, err = to.blockingSplice(from, chunk)
			}
			trailers := in.finish()
			h.await(trailers.event())
			must(0, out.finish(trailers.get().Value.Value))
		}()
		must(exchange.Relay(h.Context, w))
	}))
	defer server.Close()

	h := newHost(t)
	request := newRequest(h, server, "/")
	request.method = methodOf(http.MethodPost)
	out := must(request.unused.take())
	future := must(send(h, request, nil))
	go func() {
		writeAll(must(out.stream()), large)
		must(0, out.finish(must(fieldsFromList([]field{{"sum", []byte("42")}}))))
	}()
	in := must(must(await(h, future)).body.take())
	got, end := readAll(must(in.stream()))
	expect(t, "the echo", bytes.Equal(got, large) && end == "closed", true)
	trailers := in.finish()
	h.await(trailers.event())
	expect(t, "the trailer", string(trailers.get().Value.Value.get("SUM")[0]), "42")
	expect(t, "asking again", trailers.get().Error, true)
}

func TestARequestThatFailsSaysHow(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/half" {
			_, _ = io.WriteString(w, "half")
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}))
	defer silent.Close()
	untrusted, closed := httptest.NewTLSServer(nil), httptest.NewServer(nil)
	defer untrusted.Close()
	closed.Close()
	h, short := newHost(t), new(uint64(50*time.Millisecond))
	for server, want := range map[*httptest.Server]string{
		silent: "connection-read-timeout", untrusted: "TLS-certificate-error", closed: "connection-refused",
	} {
		_, err := await(h, must(send(h, newRequest(h, server, "/"), &requestOptions{firstByte: short})))
		expect(t, "the error", err.Case, want)
	}
	response := must(await(h, must(send(h, newRequest(h, silent, "/half"), &requestOptions{betweenBytes: short}))))
	_, end := readAll(must(must(response.body.take()).stream()))
	expect(t, "a body that stalls", end, "last-operation-failed")
}

func TestABodyMustHaveItsLengthAndBeFinished(t *testing.T) {
	newBody := func() *outgoingBody {
		return newOutgoingBody(newHost(t), must(fieldsFromList([]field{{"Content-Length", []byte("4")}})), "wrong")
	}
	short, long, dropped := newBody(), newBody(), newBody()
	writeAll(short.output, []byte("abc"))
	expect(t, "too short", short.finish(nil).Case, "wrong")
	expect(t, "too long", long.output.blockingWrite([]byte("abcde")).Case, "last-operation-failed")
	dropped.Drop()
	_, err := io.ReadAll(dropped.pipe)
	expect(t, "dropped", err, errUnfinished)
}

// answerWith relays an answer that promises four bytes.
func answerWith(t *testing.T, method string, write func(*outgoingBody)) (Exchange, *httptest.ResponseRecorder, error) {
	h, w := newHost(t), httptest.NewRecorder()
	exchange := NewExchange(h, httptest.NewRequest(method, "/", nil))
	headers := must(fieldsFromList([]field{{"content-length", []byte("4")}}))
	response := serverInterface()["[constructor]outgoing-response"].(func(*Host, *fields) *outgoingResponse)(h, headers)
	write(must(response.unused.take()))
	exchange.Outparam.answer <- answer{Value: response}
	_, err := exchange.Relay(h.Context, w)
	return exchange, w, err
}

func TestWhenAnAnswerIsWhole(t *testing.T) {
	unfinished := func(text string) func(*outgoingBody) {
		return func(b *outgoingBody) {
			must(0, b.output.blockingWrite([]byte(text)))
			b.Drop()
		}
	}
	exchange, w, _ := answerWith(t, http.MethodGet, unfinished("<p>a"))
	expect(t, "with all of its length", exchange.IsWhole(), true)
	expect(t, "the type that nobody gave", w.Header().Get("Content-Type"), "")
	exchange, _, err := answerWith(t, http.MethodGet, unfinished("<p>"))
	expect(t, "with a part", exchange.IsWhole() || err == nil, false)
	exchange, _, err = answerWith(t, http.MethodHead, func(b *outgoingBody) { _ = b.finish(nil) })
	expect(t, "with the header that was asked for", exchange.IsWhole() && err == nil, true)
}

func TestFields(t *testing.T) {
	f := &fields{}
	expect(t, "a line break", f.add("a", []byte("b\r\nc: d")), "invalid-syntax")
	expect(t, "a space", f.add("a b", nil), "invalid-syntax")
	expect(t, "the connection's", f.add("Transfer-Encoding", nil), "forbidden")
	expect(t, "a message's", f.view().set("a", nil), "immutable")
	must(0, f.add("A", []byte("1")))
	must(0, f.set("a", [][]byte{[]byte("2"), []byte("3")}))
	expect(t, "the values", string(bytes.Join(f.get("A"), nil)), "23")
}
