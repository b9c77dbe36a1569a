package console

import (
	"net/http"
	"strings"

	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

// sandbox lacks allow-same-origin, so a browser gives the page an origin of its own.
const sandbox = "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"

// forwarded reports whether a request came through an HTTP proxy. The browser then knows the API by another origin, at which
// pods' pages work as on any cluster, and the console does not work at all.
func forwarded(r *http.Request) bool { return r.Header.Get("X-Forwarded-For") != "" }

// isolate takes the console's origin away from whatever else the API serves to a browser, such as a pod's page through the proxy.
func isolate(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	mode := r.Header.Get("Sec-Fetch-Mode")
	isBrowser := mode != "" || strings.HasPrefix(r.UserAgent(), "Mozilla/")
	// A script can claim to be a proxy, and so put a page in the browser's cache.
	if !isBrowser || forwarded(r) && mode != "cors" && mode != "same-origin" {
		return w
	}
	return responsewriter.WrapForHTTP1Or2(&isolated{ResponseWriter: w})
}

// isolated adds its header at the last moment, as a proxy clears them all after an informational answer.
type isolated struct {
	http.ResponseWriter
	sent bool
}

func (w *isolated) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *isolated) WriteHeader(code int) {
	if !w.sent && code >= http.StatusOK {
		w.sent = true
		w.Header().Add("Content-Security-Policy", sandbox)
		// With the first, a worker could answer in the console's place. The second would log the user out.
		w.Header().Del("Service-Worker-Allowed")
		w.Header().Del("Clear-Site-Data")
	}
	w.ResponseWriter.WriteHeader(code)
}

func (w *isolated) Write(data []byte) (int, error) {
	w.begin()
	return w.ResponseWriter.Write(data)
}

func (w *isolated) Flush() {
	w.begin()
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the next Write reports it
}

func (w *isolated) begin() {
	if !w.sent {
		w.WriteHeader(http.StatusOK)
	}
}
