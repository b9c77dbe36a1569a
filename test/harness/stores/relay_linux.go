package stores

import (
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	h "github.com/lite/lite/test/harness"
)

// Relay stands between lite and a store, as a network does.
type Relay struct {
	// Flags lead lite through it.
	Flags   []string
	Address string
	era     atomic.Int64
	cut     atomic.Bool
}

// Relay listens until the test ends.
func (s *Store) Relay(t testing.TB) *Relay {
	target := h.Must(url.Parse(s.Endpoint)).Host
	r := NewRelay(t, target)
	r.Flags = s.With("--datastore-endpoint=" + strings.Replace(s.Endpoint, target, r.Address, 1))
	return r
}

// NewRelay is Relay for any address.
func NewRelay(t testing.TB, target string) *Relay {
	listener := h.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	r := &Relay{Address: listener.Addr().String()}
	pass := func(to, from net.Conn, era int64) {
		defer func() { _ = to.Close() }()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			if r.era.Load() != era {
				<-t.Context().Done()
				return
			}
			if _, unsent := to.Write(buffer[:n]); err != nil || unsent != nil {
				return
			}
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if r.cut.Load() {
				_ = client.Close()
				continue
			}
			store, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			go pass(client, store, r.era.Load())
			go pass(store, client, r.era.Load())
		}
	}()
	return r
}

// Silence leaves the present connections open, and passes nothing more on them. New ones work.
func (r *Relay) Silence() { r.era.Add(1) }

// Cut closes each new connection at once, until Mend.
func (r *Relay) Cut() { r.cut.Store(true) }

// Mend ends Cut.
func (r *Relay) Mend() { r.cut.Store(false) }
