//go:build linux

package wasi

import (
	"errors"
	"reflect"
	"time"

	"github.com/lite/lite/pkg/channel"
)

// pollable returns a channel that is closed once the thing can go on. Each call may return another.
type pollable struct {
	event func() <-chan struct{}
	stop  func() bool
}

// past is the event that has happened.
var past = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func pollInterface() Interface {
	return merge(Interface{"poll": poll}, methods("pollable", Interface{
		"ready": func(p *pollable) bool { return channel.IsClosed(p.event()) },
		"block": func(h *Host, p *pollable) { h.await(p.event()) },
	}))
}

// await ends the instance if its time runs out first.
func (h *Host) await(event <-chan struct{}) {
	select {
	case <-event:
	case <-h.Context.Done():
		panic(h.Context.Err())
	}
}

func poll(h *Host, all []*pollable) (ready []uint32) {
	if len(all) == 0 || len(all) >= 1<<16 {
		panic(errors.New("poll takes from 1 to 65,535 pollables"))
	}
	events := make([]<-chan struct{}, len(all))
	for i, p := range all {
		events[i] = p.event()
	}
	for {
		for i, event := range events {
			if channel.IsClosed(event) {
				ready = append(ready, uint32(i))
			}
		}
		if ready != nil {
			return ready
		}
		cases := make([]reflect.SelectCase, 0, len(events)+1)
		for _, event := range append(events, h.Context.Done()) {
			cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(event)})
		}
		if chosen, _, _ := reflect.Select(cases); chosen == len(events) {
			panic(h.Context.Err())
		}
	}
}

// timer is a pollable that gives its timer back. A long-lived instance makes one for every wait.
func timer(after time.Duration) *pollable {
	if after <= 0 {
		return &pollable{event: func() <-chan struct{} { return past }}
	}
	rung := make(chan struct{})
	t := time.AfterFunc(after, func() { close(rung) })
	return &pollable{event: func() <-chan struct{} { return rung }, stop: t.Stop}
}

// Drop is part of Dropper.
func (p *pollable) Drop() {
	if p.stop != nil {
		p.stop()
	}
}

// future is work that another goroutine does. Its results may be read once done is closed.
type future[Value any] struct {
	done  chan struct{}
	value Value
	err   error
}

func begin[Value any](work func() (Value, error)) *future[Value] {
	f := &future[Value]{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.value, f.err = work()
	}()
	return f
}

// event has happened for no work at all.
func (f *future[Value]) event() <-chan struct{} {
	if f == nil {
		return past
	}
	return f.done
}
