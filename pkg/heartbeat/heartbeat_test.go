package heartbeat

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/status"
)

func TestItPostsChangesAndHeartbeats(t *testing.T) {
	type post struct {
		path string
		Message
	}
	var refusing, degraded atomic.Bool
	posts := make(chan post)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := post{path: r.URL.RequestURI()}
		if err := json.NewDecoder(r.Body).Decode(&p.Message); err != nil || refusing.Load() {
			http.Redirect(w, r, "/login", http.StatusFound)
		} else {
			_ = channel.Send(r.Context(), posts, p)
		}
	}))
	defer receiver.Close()
	s := &Sender{
		URL: receiver.URL + "/hunter2/{name}/{code}?status={status}", Interval: 10 * time.Millisecond, Name: "shop-7", Log: slog.New(slog.DiscardHandler),
		Status: func(context.Context) status.Report {
			r := status.Report{
				State: status.Ready, Version: "v1", Sources: []status.Source{{Name: "oci://site", Digest: "sha256:aa"}},
				Backups: &status.Backups{Count: 1, Last: time.Now().Add(-time.Hour)},
			}
			if degraded.Load() {
				r.AddPart("api", []string{"it is slow"})
			}
			return r
		},
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() { _ = s.Run(ctx) }()
	if p := <-posts; p.Event != "start" || p.path != "/hunter2/shop-7/0?status=up" || p.Sources[0].Digest != "sha256:aa" || *p.BackupAgeSeconds < 3600 {
		t.Errorf("got %+v", p)
	}
	if p := <-posts; p.Event != "heartbeat" {
		t.Errorf("got %+v", p)
	}

	// A change that could not be posted is posted later.
	refusing.Store(true)
	var r status.Report
	for ; len(r.Warnings) == 0; s.Check(ctx, &r) {
		select {
		case <-posts:
		case <-time.After(time.Millisecond):
		}
	}
	if w := r.Warnings[0]; !strings.Contains(w, "302") || strings.Contains(w, "hunter2") {
		t.Error(w)
	}
	degraded.Store(true)
	refusing.Store(false)
	p := <-posts
	for p.State == status.Ready {
		p = <-posts
	}
	if p.Event != "change" || p.path != "/hunter2/shop-7/3?status=down" || !strings.Contains(p.Text, "it is slow") {
		t.Errorf("got %+v", p)
	}
}
