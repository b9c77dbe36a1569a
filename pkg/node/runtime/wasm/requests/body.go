package requests

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// How much of a body is taken in after the answer, and for how long. The answer's end waits for that.
const (
	restSize = 1 << 20
	restTime = time.Second
)

// body is a request's, and can be read after the handler has returned, which net/http's cannot.
type body struct {
	mu    sync.Mutex
	from  io.Reader
	ended atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n, err := b.from.Read(p)
	if err == io.EOF {
		b.ended.Store(true)
	} else if err != nil {
		b.from = failedReader{err}
	}
	return n, err
}

func (*body) Close() error { return nil }

// detach takes in what the program has not read before its answer, as it may still want that.
// In full duplex, net/http also breaks the connection's next request if it finds a body unread.
func (b *body) detach(w http.ResponseWriter) {
	if b.ended.Load() {
		return
	}
	connection := http.NewResponseController(w)
	_, _ = connection.Flush(), connection.SetReadDeadline(time.Now().Add(restTime)) // if they fail, so does the read
	b.mu.Lock()
	defer b.mu.Unlock()
	rest, err := io.ReadAll(http.MaxBytesReader(nil, io.NopCloser(b.from), restSize))
	b.from = io.MultiReader(bytes.NewReader(rest), failedReader{cmp.Or(err, io.EOF)})
	if err != nil {
		// Exceeding a limit is the only way to end a connection after an answer whose header has gone.
		_, _ = io.ReadAll(http.MaxBytesReader(w, io.NopCloser(strings.NewReader("over")), 0))
	}
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
