package wagi

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lite/lite/pkg/node/runtime/wasm/requests"
)

const maxHeaderBytes = 64 << 10

// plainName matches the header names whose variable no other header could have.
var plainName = regexp.MustCompile(`^[A-Za-z0-9-]+$`)

// environment lets no header replace a variable of the container's, and neither of them one of CGI's.
func environment(r *http.Request, length int64, base []string) ([]string, error) {
	if strings.ContainsRune(r.URL.Path, 0) {
		return nil, requests.Refusal{Code: http.StatusBadRequest, Text: "a path cannot hold a NUL"}
	}
	vars := map[string]string{"HTTP_HOST": r.Host}
	for name, values := range r.Header {
		// Many libraries would send their own requests through HTTP_PROXY.
		if name == "Proxy" || !plainName.MatchString(name) {
			continue
		}
		separator := ", "
		if name == "Cookie" {
			separator = "; "
		}
		vars["HTTP_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))] = strings.Join(values, separator)
	}
	for _, pair := range base {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	local := fmt.Sprint(r.Context().Value(http.LocalAddrContextKey))
	// The port is the one that the client has asked for, which a Service may have changed. HTTP/1.0 need not name a host.
	target := resolved(r.URL)
	target.Scheme, target.Host = "http", cmp.Or(r.Host, local)
	server := target.Hostname()
	if strings.Contains(server, ":") {
		server = "[" + server + "]"
	}
	client, clientPort, _ := net.SplitHostPort(r.RemoteAddr)
	maps.Copy(vars, map[string]string{
		"GATEWAY_INTERFACE": "CGI/1.1", "SERVER_SOFTWARE": "WAGI/1", "SERVER_PROTOCOL": r.Proto,
		"SERVER_NAME": server, "SERVER_PORT": cmp.Or(target.Port(), "80"),
		"REMOTE_ADDR": client, "REMOTE_HOST": client, "REMOTE_PORT": clientPort,
		"REQUEST_METHOD": r.Method, "REQUEST_URI": target.RequestURI(), "QUERY_STRING": r.URL.RawQuery,
		"SCRIPT_NAME": "", "PATH_INFO": target.Path, "PATH_TRANSLATED": target.Path,
		"CONTENT_LENGTH": strconv.FormatInt(length, 10), "CONTENT_TYPE": r.Header.Get("Content-Type"),
		"X_MATCHED_ROUTE": "/...", "X_RAW_PATH_INFO": target.EscapedPath(), "X_FULL_URL": target.String(),
	})
	env := make([]string, 0, len(vars))
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		env = append(env, name+"="+vars[name])
	}
	return env, nil
}

// resolved takes the segments . and .. out of a path, however they were escaped, as RFC 3875 asks in section 9.8.
// A path that has none stays as it was sent.
func resolved(sent *url.URL) *url.URL {
	target := &url.URL{Path: sent.Path, RawPath: sent.RawPath, RawQuery: sent.RawQuery, ForceQuery: sent.ForceQuery}
	segments := strings.Split(sent.Path, "/")
	if !slices.Contains(segments, ".") && !slices.Contains(segments, "..") {
		return target
	}
	target.Path, target.RawPath = path.Clean("/"+sent.Path), ""
	if last := segments[len(segments)-1]; target.Path != "/" && (last == "" || last == "." || last == "..") {
		target.Path += "/"
	}
	return target
}

// relayHeader reads the program's output up to the empty line, and makes that the response's header.
func relayHeader(w http.ResponseWriter, output *bufio.Reader) error {
	const form = "a module that declares a port must write header lines such as Content-Type, an empty line, and then the body"
	header := http.Header{}
	for size := 0; ; {
		raw, err := output.ReadSlice('\n')
		size += len(raw)
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("the output ended early: " + form)
		case errors.Is(err, bufio.ErrBufferFull) || size > maxHeaderBytes:
			return errors.New("the header is too long: " + form)
		case err != nil:
			return err
		}
		line := strings.TrimRight(string(raw), "\r\n")
		if line == "" {
			break
		}
		name, value, found := strings.Cut(line, ":")
		if !found || name == "" || strings.ContainsAny(name, " \t") {
			return fmt.Errorf("the output has the line %.80q: %s", line, form)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	code := http.StatusOK
	if status := header.Get("Status"); status != "" {
		code, _ = strconv.Atoi(strings.Fields(status)[0])
		if code < 200 || code > 599 {
			return fmt.Errorf("the status %q does not start with a number from 200 to 599", status)
		}
	} else if header.Get("Location") != "" {
		code = http.StatusFound
	}
	for _, name := range []string{"Status", "Connection", "Transfer-Encoding"} {
		header.Del(name)
	}
	maps.Copy(w.Header(), header)
	w.WriteHeader(code)
	return nil
}
