package logging

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

func TestUpstreamInTheJournal(t *testing.T) {
	var out bytes.Buffer
	handler := newJournalHandler(&out, slog.LevelInfo)
	upstream := CaptureUpstream(handler)
	klog.ErrorS(nil, "while starting")
	upstream.SetQuiet(false)

	slog.New(handler).With("a", 1).Info("own")
	slog.New(handler).Error("own error")
	klog.Info("chatter")
	klog.Warning("chatter")
	klog.Background().Info("chatter")
	logrus.Info("chatter")
	klog.ErrorS(errors.New("the object has been modified"), "a lost race")
	for range 100 {
		klog.ErrorS(errors.New("no route"), "webhook failed")
	}
	logrus.Error("from kine")
	want := "<6>own a=1\n<3>own error\n<4>webhook failed err=\"no route\"\n<4>from kine logger=kine\n"
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}

	go klog.Fatalf("hook %s failed", "rbac")
	if err := <-upstream.Fatal(); !strings.Contains(err.Error(), "hook rbac failed") {
		t.Errorf("got %v", err)
	}
}

func TestAnUnfixedErrorIsAFewLinesAnHour(t *testing.T) {
	var r repeats
	lines, counted, start := 0, 0, time.Now()
	for second := range 3601 {
		if skipped, ok := r.admit("same", start.Add(time.Duration(second)*time.Second)); ok {
			lines, counted = lines+1, counted+skipped+1
		}
	}
	if lines != 5 || counted != 3601 {
		t.Errorf("%d lines account for %d errors", lines, counted)
	}
}
