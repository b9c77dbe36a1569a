package datastore

import (
	"context"
	"net"
	"sync"
	"time"
)

// Connections are those that are open to a store on the network. One that has
// failed over may never close them, and TCP would take a quarter of an hour to give up.
type Connections struct {
	// Silence, if set, is the longest that any read or write waits, whatever its request's context.
	Silence time.Duration

	open sync.Map // its keys are of type *connection
}

// Dial adds one.
func (c *Connections) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	made := &connection{conn, c}
	c.open.Store(made, nil)
	return made, nil
}

// HangUp fails every request that is under way. The next ones connect anew.
func (c *Connections) HangUp() {
	for conn := range c.open.Range {
		conn.(*connection).abandon()
	}
}

// A connection uses timers, as its deadlines are its user's to set.
type connection struct {
	net.Conn
	all *Connections
}

func (c *connection) abandon() { _ = c.Close() }

func (c *connection) Read(p []byte) (int, error) {
	if c.all.Silence > 0 {
		defer time.AfterFunc(c.all.Silence, c.abandon).Stop()
	}
	return c.Conn.Read(p)
}

func (c *connection) Write(p []byte) (int, error) {
	if c.all.Silence > 0 {
		defer time.AfterFunc(c.all.Silence, c.abandon).Stop()
	}
	return c.Conn.Write(p)
}

func (c *connection) Close() error {
	c.all.open.Delete(c)
	return c.Conn.Close()
}
