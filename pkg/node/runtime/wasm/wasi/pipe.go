//go:build linux

package wasi

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"sync"
)

// pipeRoom is how much of a body an instance can write before anyone reads it, as it may before it hands the message over.
const pipeRoom = 256 << 10

// pipe is io.Pipe with a buffer.
type pipe struct {
	mu      sync.Mutex
	changed sync.Cond
	buffer  bytes.Buffer
	// ended is what the reader gets after the buffer, and broken what both get at once.
	ended, broken error
	spare         func() bool
}

func newPipe(ctx context.Context) *pipe {
	p := &pipe{}
	p.changed.L = &p.mu
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare = context.AfterFunc(ctx, func() { p.end(ctx.Err()) })
	return p
}

func (p *pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.buffer.Len() >= pipeRoom && p.ended == nil && p.broken == nil {
		p.changed.Wait()
	}
	if p.ended != nil || p.broken != nil {
		return 0, io.ErrClosedPipe
	}
	p.changed.Broadcast()
	return p.buffer.Write(data)
}

func (p *pipe) Read(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.wouldWait() {
		p.changed.Wait()
	}
	if p.buffer.Len() == 0 || p.broken != nil {
		return 0, cmp.Or(p.broken, p.ended)
	}
	p.changed.Broadcast()
	return p.buffer.Read(data)
}

func (p *pipe) wouldWait() bool { return p.buffer.Len() == 0 && p.ended == nil && p.broken == nil }

// isEmpty reports whether Read would wait.
func (p *pipe) isEmpty() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.wouldWait()
}

// end is the writer's close. Only the first counts.
func (p *pipe) end(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spare()
	p.ended = cmp.Or(p.ended, err)
	p.changed.Broadcast()
}

// Close is the reader's.
func (p *pipe) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broken = io.ErrClosedPipe
	p.changed.Broadcast()
	return nil
}
