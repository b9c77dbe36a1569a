package openapi

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/munnerz/goautoneg"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
)

// answersBytes bounds the answers that are kept. All of the built-in groups' in JSON take about half of it.
const answersBytes = 2 << 20

// answers keeps what has been served, compressed to a fifteenth. Each `kubectl apply` asks for some, and need not wait for a build.
type answers struct {
	mu    sync.Mutex
	kept  map[answerKey]answer
	bytes int
}

type answerKey struct{ path, contentType string }

type answer struct {
	// inputs is a hash of what the document was built from.
	inputs  string
	etag    string
	gzipped []byte
}

func (a *answers) get(key answerKey, inputs string) (answer, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.kept[key], a.kept[key].inputs == inputs
}

func (a *answers) put(key answerKey, inputs string, write func(io.Writer) error) (answer, error) {
	var compressed bytes.Buffer
	packer, hash := gzip.NewWriter(&compressed), sha256.New()
	if err := errors.Join(write(io.MultiWriter(packer, hash)), packer.Close()); err != nil {
		return answer{}, err
	}
	made := answer{inputs: inputs, etag: fmt.Sprintf(`"%X"`, hash.Sum(nil)), gzipped: bytes.Clone(compressed.Bytes())}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.bytes += len(made.gzipped) - len(a.kept[key].gzipped)
	if a.kept == nil || a.bytes > answersBytes {
		a.kept, a.bytes = map[answerKey]answer{}, len(made.gzipped)
	}
	a.kept[key] = made
	return made, nil
}

// writer builds a document into w.
type writer func(b *built, w io.Writer) error

// serve answers with a document, which it calls build for unless it has one from the same inputs.
// Those are asked for again after a wait, so that all who have waited share one build.
func (d *Documents) serve(w http.ResponseWriter, r *http.Request, key answerKey, inputs func() string, build writer) {
	found, ok := d.answers.get(key, inputs())
	if !ok {
		err := d.use(func(b *built) (err error) {
			now := inputs()
			found, ok = d.answers.get(key, now)
			if ok || r.Context().Err() != nil {
				return r.Context().Err()
			}
			found, err = d.answers.put(key, now, func(w io.Writer) error { return build(b, w) })
			return err
		})
		if err != nil {
			w.Header().Del("Cache-Control")
			w.Header().Del("Expires")
			responsewriters.InternalError(w, r, err)
			return
		}
	}
	w.Header().Add("Vary", "Accept")
	w.Header().Add("Vary", "Accept-Encoding")
	w.Header().Set("Content-Type", key.contentType)
	w.Header().Set("Etag", found.etag)
	body := found.gzipped
	if slices.Contains(strings.Split(strings.ReplaceAll(r.Header.Get("Accept-Encoding"), " ", ""), ","), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
	} else {
		// put has made it, so it can be read.
		reader, _ := gzip.NewReader(bytes.NewReader(body))
		body, _ = io.ReadAll(reader)
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
}

// negotiate returns the content type to answer in: JSON, or a version's protobuf under either of its names. It is empty after a refusal.
func negotiate(w http.ResponseWriter, r *http.Request, version string) string {
	protobuf := "application/com.github.proto-openapi.spec." + version + ".v1.0+protobuf"
	older := "application/com.github.proto-openapi.spec." + version + "@v1.0+protobuf"
	switch goautoneg.Negotiate(cmp.Or(r.Header.Get("Accept"), jsonType), []string{jsonType, protobuf, older}) {
	case jsonType:
		return jsonType
	case protobuf, older:
		return protobuf
	}
	w.WriteHeader(http.StatusNotAcceptable)
	return ""
}
