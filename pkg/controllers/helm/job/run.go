package job

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/manifest/chart"
)

// Run does a job with the rights of api, which is nil for Render.
func Run(ctx context.Context, j Job, api *rest.Config) Result {
	if !Available {
		return Result{Error: chart.ErrCoreBuild.Error()}
	}
	// An upgrade and its rollback each have hooks before and after.
	limit := 4*j.Timeout + CPULimit
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	result, err := run(ctx, j, api)
	switch {
	case err == nil:
		return result
	case ctx.Err() != nil:
		err = fmt.Errorf("the chart was not done after %v: look for a hook that does not end", limit)
	}
	return Result{Error: err.Error()}
}

func run(ctx context.Context, j Job, api *rest.Config) (result Result, err error) {
	if api != nil {
		j.Token = rand.Text()
		j.API, err = relay(ctx, api, j.Token)
		if err != nil {
			return result, fmt.Errorf("connecting Helm to the API: %w", err)
		}
	}
	// This one is still the running binary after an upgrade has replaced the file.
	self := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		self, err = os.Executable()
		if err != nil {
			return result, err
		}
	}
	var out, complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, self)
	cmd.Args, cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = []string{Program}, environment(), "/", &out, &complaints
	// The input stays open, and the child ends when it closes. So none outlives a server that is killed.
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return result, fmt.Errorf("starting Helm: %w", err)
	}
	_ = json.NewEncoder(input).Encode(j) // Wait tells why the child did not read it
	if err := cmd.Wait(); err != nil {
		return result, explain(err, complaints.String(), cmd.ProcessState)
	}
	return result, json.Unmarshal(out.Bytes(), &result)
}

func explain(err error, complaints string, state *os.ProcessState) error {
	first, _, _ := strings.Cut(strings.TrimSpace(complaints), "\n")
	switch {
	case strings.Contains(complaints, "out of memory"), strings.Contains(complaints, "cannot allocate memory"),
		strings.Contains(complaints, "stack overflow"):
		return fmt.Errorf("the chart needs more than %d MiB of memory: look for a runaway loop in its templates", MemoryLimit()>>20)
	case state.UserTime()+state.SystemTime() >= CPULimit-time.Second:
		return fmt.Errorf("the chart needs more than %v of CPU: look for a runaway loop in its templates", CPULimit)
	case first == "":
		return fmt.Errorf("the process of Helm ended (%w): see whether the machine ran out of memory", err)
	}
	return fmt.Errorf("the process of Helm ended (%w): %s", err, first)
}

// environment passes on only what a download needs, and no home, where Helm would find the host's credentials.
func environment() []string {
	passed := []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}
	return append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(passed, strings.ToUpper(name))
	}), "HOME=/nonexistent", "GOGC=50", fmt.Sprint("GOMEMLIMIT=", MemoryLimit()/2), "GOMAXPROCS=2", "GOTRACEBACK=none")
}

// relay serves the API on loopback until ctx ends, to whoever has the token. The child so holds no credential that outlives it.
func relay(ctx context.Context, api *rest.Config, token string) (url string, err error) {
	target, _, err := rest.DefaultServerUrlFor(api)
	if err != nil {
		return "", err
	}
	transport, err := rest.TransportFor(api)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	quiet := log.New(io.Discard, "", 0) // the child reports what fails
	proxy := &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, ErrorLog: quiet, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header = http.Header{}
		for _, name := range []string{"Accept", "Content-Type", "User-Agent"} {
			r.Out.Header[name] = r.In.Header[name]
		}
	}}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		// The API server is called directly, and must not take this server's values for its own.
		call, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(r.Context(), cancel)()
		proxy.ServeHTTP(w, r.WithContext(call))
	})
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), nil
}
