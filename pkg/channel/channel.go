// Package channel has the channel operations that also end with a context.
package channel

import (
	"context"
	"time"
)

// Send returns once the value is taken, or ctx ends.
func Send[T any](ctx context.Context, c chan<- T, value T) error {
	select {
	case c <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Receive returns the next value, unless ctx ends first.
func Receive[T any](ctx context.Context, c <-chan T) (value T, err error) {
	select {
	case value = <-c:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return value, err
}

// Await returns once c is closed, or ctx ends.
func Await(ctx context.Context, c <-chan struct{}) error {
	_, err := Receive(ctx, c)
	return err
}

// IsClosed is for a channel on which nothing is sent.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Signal wakes the reader of a channel with room for one, and never blocks.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
