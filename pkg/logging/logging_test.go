package logging

import (
	"bytes"
	"errors"
	"log"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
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
	for port := range 100 {
		log.Printf("handshake error from 127.0.0.1:%d", port)
	}
	want := "<6>own a=1\n<3>own error\n<4>webhook failed err=\"no route\"\n<4>from kine logger=kine\n<4>handshake error from 127.0.0.1:0\n"
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}

	go klog.Fatalf("hook %s failed", "rbac")
	if err := <-upstream.Fatal(); !strings.Contains(err.Error(), "hook rbac failed") {
		t.Errorf("got %v", err)
	}
}

func TestAnUnfixedErrorIsAFewLinesAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		own := slog.New(LimitRepeats(newJournalHandler(&out, slog.LevelInfo)))
		own.Warn("broken", "file", "1.yaml")
		own.Warn("broken", "file", "2.yaml")
		for range 3601 {
			own.Error("cannot renew", "err", "disk full")
			time.Sleep(time.Second)
		}
		want := "<4>broken file=1.yaml\n<4>broken file=2.yaml\n<3>cannot renew err=\"disk full\"\n" +
			strings.Repeat("<3>cannot renew err=\"disk full\" repeats=899\n", 4)
		if out.String() != want {
			t.Errorf("got:\n%swant:\n%s", &out, want)
		}
	})
}
