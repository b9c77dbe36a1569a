package ingress

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lite/lite/pkg/ingress"
	"github.com/lite/lite/test/harness/cached"
)

// front is the Ingress on loopback.
type front struct {
	*handler
	plain, secure string
}

func newFront(t *testing.T, objects string, changes ...func(*handler)) front {
	f := front{handler: newHandler((&net.Dialer{}).DialContext)}
	for _, change := range changes {
		change(f.handler)
	}
	f.apply(t, objects)
	keys, err := newCertificates(nil)
	if err != nil {
		t.Fatal(err)
	}
	server := newHTTPServer(f.handler, keys)
	t.Cleanup(func() { _ = server.Close() })
	for address, secure := range map[*string]bool{&f.plain: false, &f.secure: true} {
		listener, err := listen(t.Context(), netip.MustParseAddrPort("127.0.0.1:0"), &clientCount{})
		if err != nil {
			t.Fatal(err)
		}
		*address = listener.Addr().String()
		go serve(server, listener, secure)
	}
	return f
}

func (f front) apply(t *testing.T, objects string) {
	caches := cached.Objects(t, objects)
	f.follow(ingress.In(caches).Plan().Routes, caches.Discovery().V1().EndpointSlices().Lister())
}

// send writes a request as it is, and returns the connection too.
func (f front) send(t *testing.T, request string) (*http.Response, *bufio.ReadWriter) {
	t.Helper()
	conn, err := net.Dial("tcp", f.plain)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, strings.ReplaceAll(request, "\n", "\r\n"))
	both := bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	response, err := http.ReadResponse(both.Reader, nil)
	if err != nil {
		t.Fatal(err)
	}
	return response, both
}

// get returns the body of a 200, and otherwise the code and any Location.
func (f front) get(t *testing.T, host, path, headers string) string {
	t.Helper()
	response, _ := f.send(t, fmt.Sprintf("GET %s HTTP/1.1\nHost: %s\n%s\n", path, host, headers))
	if response.StatusCode != http.StatusOK {
		return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Location")))
	}
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func serviceAt(name string, addresses ...string) string {
	text := fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: a}, spec: {ports: [{port: 80, protocol: TCP}]}}\n", name)
	for i, address := range addresses {
		host, port, _ := net.SplitHostPort(address)
		text += fmt.Sprintf("---\n{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: %s}], "+
			"endpoints: [{addresses: [%s]}], metadata: {name: %s-%d, namespace: a, labels: {kubernetes.io/service-name: %[3]s}}}\n", port, host, name, i)
	}
	return text
}

func serviceOf(t *testing.T, name string, answer http.HandlerFunc) string {
	pod := httptest.NewServer(answer)
	t.Cleanup(pod.Close)
	return serviceAt(name, pod.Listener.Addr().String())
}

func object(name, annotations, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: a, annotations: {%s}}, spec: {%s}}\n",
		name, annotations, spec)
}

func to(service string) string { return "{service: {name: " + service + ", port: {number: 80}}}" }

var everything = object("all", "", "defaultBackend: "+to("web"))

func TestRouting(t *testing.T) {
	var objects string
	for _, name := range []string{"root", "docs", "page", "text", "any", "rest", "star"} {
		objects += serviceOf(t, name, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
	}
	// rule takes a type, a path and a Service for each path.
	rule := func(host string, paths ...string) string {
		for i, path := range paths {
			parts := strings.Fields(path)
			paths[i] = fmt.Sprintf("{pathType: %s, path: %q, backend: %s}", parts[0], parts[1], to(parts[2]))
		}
		return fmt.Sprintf("rules: [{host: %q, http: {paths: [%s]}}]", host, strings.Join(paths, ", "))
	}
	const nginx = "nginx.ingress.kubernetes.io/"
	objects += serviceAt("idle") +
		object("shop", "", rule("shop.test", "Prefix / root", "Prefix /docs/ docs", "Exact /docs page", "ImplementationSpecific /t text",
			"Prefix /idle idle", "Prefix /typo absent")) +
		object("star", "", rule("*.shop.test", "Prefix / star")) + object("any", "", rule("", "Exact /any any")) +
		object("login", nginx+"auth-type: basic", rule("shop.test", "Prefix /admin root", "ImplementationSpecific /staff(/|$)(.*) root")) +
		object("office", nginx+"allowlist-source-range: 192.0.2.0/24", rule("shop.test", "Prefix /office root")) +
		object("local", "lite.internal/allow-source-ranges: '192.0.2.1, 127.0.0.0/8'", rule("shop.test", "Prefix /local root")) +
		object("bank", "", "ingressClassName: nginx, tls: [{hosts: [bank.test]}], "+rule("bank.test", "Prefix / root"))
	f := newFront(t, objects)
	expect := func(cases map[string]string) {
		for target, want := range cases {
			host, path, _ := strings.Cut(target, "/")
			if got := f.get(t, host, "/"+path, "X-Forwarded-For: 192.0.2.1\n"); got != want {
				t.Errorf("%s: got %s, want %s", target, got, want)
			}
		}
	}
	expect(map[string]string{
		"shop.test/": "root", "SHOP.test.:80/x": "root", "shop.test/docs": "page", "shop.test/docs/": "docs", "shop.test/docs/a": "docs",
		"shop.test/docsa": "root", "shop.test/Docs": "root", "shop.test/tea": "text", "shop.test/idle": "503", "shop.test/typo": "503",
		"a.shop.test/": "star", "a.b.shop.test/": "404", "other.test/": "404", "other.test/any": "any", "[::1]/any": "any",
		"shop.test/admin": "503", "shop.test//admin": "503", "shop.test/%61dmin/": "503", "shop.test/admin;a": "503",
		"shop.test/x/../admin": "400", "shop.test/x/%2e%2e/admin": "400", "shop.test/x/..;/admin": "400", "shop.test/staff/a": "503",
		"shop.test/office": "403", "shop.test/local": "root",
		"bank.test/a?b": "308 https://bank.test/a?b", "bank.test" + challengePath + "token": "root",
	})
	f.apply(t, objects+object("rest", "", "defaultBackend: "+to("rest")))
	expect(map[string]string{"other.test/": "rest", "other.test/any": "any", "shop.test/": "root"})
}

func TestARequestArrivesAsItWasSentButForWhoSentIt(t *testing.T) {
	f := newFront(t, everything+serviceOf(t, "web", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Host, r.RequestURI, " ", r.Header)
	}))
	got := f.get(t, "shop.test", "/a%2Fb//c?x=1;y=%zz", "X-Forwarded-For: a\nX_Forwarded_For: a\nForwarded: for=a\nX-Real-IP: a\n"+
		"X-Forwarded-Prefix: a\nProxy: a\nUpgrade: h2c\nConnection: Upgrade, X-Forwarded-Proto\nCookie: c\n")
	const want = "shop.test/a%2Fb//c?x=1;y=%zz map[Cookie:[c] X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[shop.test] " +
		"X-Forwarded-Port:[80] X-Forwarded-Proto:[http] X-Real-Ip:[127.0.0.1]]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestStreamsAndUpgrades(t *testing.T) {
	f := newFront(t, everything+serviceOf(t, "web", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, "first\n")
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
		_ = conn.Close()
	}))
	response, _ := f.send(t, "POST / HTTP/1.1\nHost: a\nContent-Length: 1\n\nx")
	if line, err := bufio.NewReader(response.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("before the answer's end came %q, %v", line, err)
	}
	_, socket := f.send(t, "GET / HTTP/1.1\nHost: a\nUpgrade: websocket\nConnection: Upgrade\n\n")
	_, _ = socket.WriteString("echo\n")
	_ = socket.Flush()
	if line, err := socket.ReadString('\n'); line != "echo\n" {
		t.Errorf("after the upgrade came %q, %v", line, err)
	}
}

func TestAClientThatStopsSendingIsLetGo(t *testing.T) {
	f := newFront(t, everything+serviceOf(t, "web", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }),
		func(h *handler) { h.patience = 100 * time.Millisecond })
	response, _ := f.send(t, "POST / HTTP/1.1\nHost: a\nContent-Length: 9\n\nhalf")
	if response.StatusCode == http.StatusOK || len(f.warnings()) > 0 {
		t.Errorf("got %s, and the warnings %v", response.Status, f.warnings())
	}
}

func TestGRPC(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	pod, state := grpc.NewServer(), health.NewServer()
	healthpb.RegisterHealthServer(pod, state)
	go func() { _ = pod.Serve(listener) }()
	defer pod.Stop()
	f := newFront(t, everything+serviceAt("web", listener.Addr().String()))
	conn, err := grpc.NewClient(f.secure, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true})))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := healthpb.NewHealthClient(conn)
	if _, err := client.Check(ctx, &healthpb.HealthCheckRequest{Service: "absent"}); err == nil || !strings.Contains(err.Error(), "NotFound") {
		t.Errorf("the status came as %v", err)
	}
	stream, err := client.Watch(ctx, &healthpb.HealthCheckRequest{})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"SERVING", "NOT_SERVING"} {
		if got, err := stream.Recv(); got.GetStatus().String() != want {
			t.Fatalf("got %v, %v, want %s", got, err, want)
		}
		state.Shutdown()
	}
}

// Each pod stops before its endpoint goes, as one does that has no preStop hook.
func TestNoRequestIsDroppedInARollingUpdate(t *testing.T) {
	start := func() *httptest.Server {
		pod := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		}))
		// No proxy can save a POST that meets a connection just as its pod closes it.
		pod.Config.SetKeepAlivesEnabled(false)
		pod.Start()
		t.Cleanup(pod.Close)
		return pod
	}
	old := start()
	f := newFront(t, everything+serviceAt("web", old.Listener.Addr().String()))
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	ask := func(method, body string) {
		request, _ := http.NewRequest(method, "http://"+f.plain, strings.NewReader(body))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = response.Body.Close() }()
		if got, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || string(got) != body {
			t.Errorf("%s: got %s, %q", method, response.Status, got)
		}
	}
	for range 4 {
		clients.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				ask(http.MethodGet, "")
			}
		})
	}
	for range 5 {
		next := start()
		f.apply(t, everything+serviceAt("web", old.Listener.Addr().String(), next.Listener.Addr().String()))
		_ = old.Config.Shutdown(t.Context())
		for range 10 {
			ask(http.MethodPost, "order")
		}
		f.apply(t, everything+serviceAt("web", next.Listener.Addr().String()))
		old = next
	}
}

func TestABackendThatDoesNotAnswerIsReported(t *testing.T) {
	f := newFront(t, everything+serviceOf(t, "web", func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/broken" {
			panic(http.ErrAbortHandler)
		}
	}))
	if got := f.get(t, "a", "/broken", ""); got != "502" || !strings.Contains(fmt.Sprint(f.warnings()), "the Service a/web has failed") {
		t.Errorf("got %s, and the warnings %v", got, f.warnings())
	}
	if got := f.get(t, "a", "/", ""); got != "" || f.warnings() != nil {
		t.Errorf("got %s, and the warnings %v", got, f.warnings())
	}
}

func TestNoClientTakesEveryConnection(t *testing.T) {
	clients, one := &clientCount{}, netip.MustParseAddr("2001:db8::1")
	var release func()
	for range maxConnectionsEach {
		release = clients.admit(one)
	}
	if clients.admit(one.Next()) != nil {
		t.Error("a host got more by another of its addresses")
	}
	release()
	release()
	if clients.admit(one) == nil || clients.admit(one) != nil {
		t.Error("one closed connection did not make room for just one")
	}
	others := 0
	for address := netip.MustParseAddr("10.0.0.1"); clients.admit(address) != nil; address = address.Next() {
		others++
	}
	if others != maxConnections-maxConnectionsEach {
		t.Errorf("%d others got in", others)
	}
}

func TestAServiceWithNoPodIsWarnedOfUntilItHasOne(t *testing.T) {
	f := newFront(t, everything+serviceAt("web"))
	if got := f.get(t, "a", "/", ""); got != "503" || !strings.Contains(fmt.Sprint(f.warnings()), "no pod that is ready") {
		t.Errorf("got %s, and the warnings %v", got, f.warnings())
	}
	f.apply(t, everything+serviceAt("web", "192.0.2.1:80"))
	if f.warnings() != nil {
		t.Errorf("got the warnings %v", f.warnings())
	}
}
