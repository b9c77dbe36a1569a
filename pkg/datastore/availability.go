package datastore

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
)

// Availability remembers whether a store on the network works, and logs when that changes.
type Availability struct {
	// Endpoint has no password in it.
	Endpoint string
	Log      *slog.Logger
	problem  atomic.Pointer[string]
}

// Refusal says why a store that answers takes no writes, and what to do.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Unreachable words a failure to use the store at an endpoint.
func Unreachable(endpoint string, cause error) error {
	if refusal, ok := errors.AsType[Refusal](cause); ok {
		return fmt.Errorf("cannot write to the datastore at %s: %w", endpoint, refusal)
	}
	return fmt.Errorf("cannot use the datastore at %s: %s: check that it runs, and the datastore-* settings",
		endpoint, strings.Join(strings.Fields(cause.Error()), " "))
}

// Note takes the outcome of each check.
func (r *Availability) Note(err error) {
	if err == nil {
		if r.problem.Swap(nil) != nil {
			r.Log.Info("the datastore works again")
		}
	} else if text := Unreachable(r.Endpoint, err).Error(); r.problem.Swap(&text) == nil {
		r.Log.Error(text)
	}
}

// Problem is empty while the store works.
func (r *Availability) Problem() string {
	if text := r.problem.Load(); text != nil {
		return *text
	}
	return ""
}

// NotSQLite is the answer to what only lite's own database can do.
func NotSQLite(endpoint string) error {
	return fmt.Errorf("the cluster is in %s, and this works only on SQLite", endpoint)
}
