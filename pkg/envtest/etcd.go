package envtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const dataDirPath = "/lite/data-dir"

// ServeEtcd answers envtest's health check, and tells the API server its data directory, until it is stopped.
func ServeEtcd(args []string) error {
	dir, address, err := parseEtcdFlags(args)
	if err != nil {
		return err
	}
	ctx := UntilStopped(context.Background())
	defer RemoveIfAbandoned(ctx, dir)
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--listen-client-urls: %w", err)
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"health":"true"}`) })
	routes.HandleFunc("GET "+dataDirPath, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, dir) })
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this is lite's stand-in for etcd, which serves no etcd API", http.StatusNotImplemented)
	})
	// Before version 0.9, envtest waits for these words.
	fmt.Fprintln(os.Stderr, "serving insecure client requests on", listener.Addr())
	failed := make(chan error, 1)
	go func() { failed <- http.Serve(listener, routes) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

func parseEtcdFlags(args []string) (dir, address string, err error) {
	flags, err := ParseFlags(args)
	errs := []error{err}
	for _, flag := range flags {
		switch flag.Name {
		case "data-dir":
			dir = flag.Value
		case "listen-client-urls":
			u, err := url.Parse(flag.Value)
			if err != nil || u.Scheme != "http" || u.Port() == "" || strings.Contains(flag.Value, ",") {
				errs = append(errs, fmt.Errorf("--listen-client-urls: %q is not one URL such as http://127.0.0.1:2379", flag.Value))
				continue
			}
			address = u.Host
		// There are no peers, no fsync, no quota and no log for these to change.
		case "advertise-client-urls", "listen-peer-urls", "name", "unsafe-no-fsync", "quota-backend-bytes", "log-level":
		default:
			errs = append(errs, fmt.Errorf("etcd's --%s cannot be honoured: lite keeps the cluster in SQLite: leave it out", flag.Name))
		}
	}
	if err := errors.Join(errs...); err != nil || dir == "" || address == "" {
		return "", "", cmp.Or(err, errors.New("this stand-in for etcd is envtest's to start, with --data-dir and --listen-client-urls"))
	}
	dir, err = filepath.Abs(dir)
	return dir, address, err
}

// DataDirOf asks the stand-in for etcd at a URL for its directory.
func DataDirOf(etcd string) (string, error) {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(strings.TrimSuffix(etcd, "/") + dataDirPath)
	if err != nil {
		return "", fmt.Errorf("%w: start the etcd of `lite envtest` first", err)
	}
	defer func() { _ = response.Body.Close() }()
	dir, err := io.ReadAll(io.LimitReader(response.Body, 4096))
	if err != nil || response.StatusCode != http.StatusOK || !filepath.IsAbs(string(dir)) {
		return "", fmt.Errorf("%s is not the etcd of `lite envtest`: unset TEST_ASSET_ETCD and ControlPlane.Etcd.Path", etcd)
	}
	return string(dir), nil
}
