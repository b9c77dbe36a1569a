// Package heartbeat posts a device's status to a webhook or a dead man's switch.
package heartbeat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/status"
)

const (
	// lookEvery is how soon a change is posted, and so the least time between two posts.
	lookEvery   = 10 * time.Second
	postTimeout = 30 * time.Second
)

// Sender posts on each change, and at an interval.
type Sender struct {
	// URL is a secret. It may have the placeholders {name}, {state}, {status} and {code}.
	URL      string
	Interval time.Duration
	Name     string
	Labels   map[string]string
	Status   func(context.Context) status.Report
	Log      *slog.Logger

	failure atomic.Pointer[string]
}

// Run works until ctx ends. Nothing is queued: after an outage, the receiver learns how things are then.
func (s *Sender) Run(ctx context.Context) error {
	var (
		sent  string
		due   time.Time
		pause = min(lookEvery, s.Interval)
	)
	for retry := pause; ; {
		wait := pause
		if m := newMessage(s.Name, s.Labels, s.Status(ctx), time.Now()); m.gist != sent || !time.Now().Before(due) {
			if m.Event = "heartbeat"; sent == "" {
				m.Event = "start"
			} else if m.gist != sent {
				m.Event = "change"
			}
			if err := s.post(ctx, m); err == nil {
				// Early rather than late, as a switch goes off when a heartbeat is overdue.
				sent, due, retry = m.gist, time.Now().Add(s.Interval-rand.N(s.Interval/10)), pause
				s.failure.Store(nil)
			} else if ctx.Err() == nil {
				if s.failure.Swap(new(err.Error())) == nil {
					s.Log.Warn("cannot post to report-url", "err", err)
				}
				wait, retry = retry, min(2*retry, s.Interval)
			}
		}
		if left := time.Until(due); left > 0 && wait == pause {
			wait = min(wait, left)
		}
		if !channel.Sleep(ctx, wait) {
			return nil
		}
	}
}

// Check only warns: the device works without.
func (s *Sender) Check(_ context.Context, r *status.Report) {
	if failure := s.failure.Load(); failure != nil {
		r.Warnf("cannot post to report-url, and keeps trying: %s", *failure)
	}
}

func (s *Sender) post(ctx context.Context, m Message) error {
	upOrDown, code := "up", "0"
	if m.State != status.Ready {
		upOrDown, code = "down", "3" // as `lite status` exits
	}
	target := strings.NewReplacer("{name}", s.Name, "{state}", string(m.State), "{status}", upOrDown, "{code}", code).Replace(s.URL)
	body, err := json.Marshal(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return errors.New("it is not a URL")
	}
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "lite/"+m.Version)
	// A captive portal redirects, and would pass for a receiver.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // without the URL
	} else if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s answers %d %s", request.URL.Host, response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
