// Package probe finds the status of a server from outside: it asks the server, or else reads its data directory.
package probe

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/status"
)

// answerTimeout bounds one question, since a starting server has a port that does not answer yet.
const answerTimeout = 5 * time.Second

// Get asks the server that has the data directory, or else reads the
// directory. It fails only if that cannot be read.
func Get(ctx context.Context, dir datadir.Dir) (status.Report, error) {
	report, answered, err := ask(ctx, dir)
	if err == nil && !answered {
		addAtRest(&report, dir)
	}
	return report, err
}

func ask(ctx context.Context, dir datadir.Dir) (report status.Report, answered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	pid, _, err := dir.Holder()
	if err != nil {
		return status.Report{}, false, err
	}
	client, err := admin.Connect(dir)
	if err == nil {
		defer client.Close()
		if err = client.Call(ctx, http.MethodGet, status.Path, nil, &report); err == nil {
			return report, true, nil
		}
	}
	report = status.Report{State: status.Down, DataDir: string(dir), Problems: []string{err.Error()}, Warnings: []string{}}
	if !errors.Is(err, admin.ErrNotRunning) {
		report.State, report.PID = status.Starting, pid
		report.Problems[0] = "the API does not answer: " + err.Error() + ": if this lasts, see lite's log (`journalctl -u lite`)"
	}
	return report, false, nil
}

// waitEvery is the pause between the questions of Wait.
const waitEvery = 50 * time.Millisecond

// Wait asks until the server is up or ctx ends, and returns the last answer.
func Wait(ctx context.Context, dir datadir.Dir) (status.Report, error) {
	report, answered, err := ask(ctx, dir)
	for err == nil && !report.Up() && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(waitEvery):
			// A question that the deadline cut short says nothing new.
			if next, ok, failure := ask(ctx, dir); ctx.Err() == nil || ok {
				report, answered, err = next, ok, failure
			}
		}
	}
	if err == nil && !answered {
		addAtRest(&report, dir)
	}
	return report, err
}
