package postgres

import (
	"context"
	"net"
	"sync"
	"time"
)

// silence is the longest that any read or write waits, whatever its query's context.
const silence = 25 * time.Second

// connections are those that are open. A database that has failed over may
// never close them, and TCP would take a quarter of an hour to give up.
type connections struct {
	mu   sync.Mutex
	open map[*connection]struct{}
}

func (c *connections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: queryTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	made := &connection{conn, c}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[made] = struct{}{}
	return made, nil
}

// hangUp fails every query that is under way. The next ones connect anew.
func (c *connections) hangUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for conn := range c.open {
		conn.abandon()
	}
	clear(c.open)
}

// A connection uses timers, as its deadlines are pgx's to set.
type connection struct {
	net.Conn
	all *connections
}

func (c *connection) abandon() { _ = c.Conn.Close() }

func (c *connection) Read(p []byte) (int, error) {
	defer time.AfterFunc(silence, c.abandon).Stop()
	return c.Conn.Read(p)
}

func (c *connection) Write(p []byte) (int, error) {
	defer time.AfterFunc(silence, c.abandon).Stop()
	return c.Conn.Write(p)
}

func (c *connection) Close() error {
	c.all.mu.Lock()
	delete(c.all.open, c)
	c.all.mu.Unlock()
	return c.Conn.Close()
}
