package logging

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

// debugVerbosity is the klog verbosity that --log-level=debug shows.
const debugVerbosity = 2

// Upstream owns the process-wide loggers of the libraries. Their chatter goes
// to debug level. Their errors become warnings, since they retry by themselves.
type Upstream struct {
	out     slog.Handler
	quiet   atomic.Bool
	repeats repeats
	// Either of these explains an exit.
	lastError, lastFatal atomic.Pointer[string]
	fatal                chan error
}

// CaptureUpstream redirects klog, logrus and the standard logger to out. It starts quiet.
func CaptureUpstream(out slog.Handler) *Upstream {
	u := &Upstream{out: out, fatal: make(chan error, 1)}
	u.quiet.Store(true)
	handler := upstreamHandler{out, u}
	logger := slog.New(handler)

	if out.Enabled(context.Background(), slog.LevelDebug) {
		var flags flag.FlagSet
		klog.InitFlags(&flags)
		_ = flags.Set("v", strconv.Itoa(debugVerbosity)) // a number always parses
	}
	klog.SetLoggerWithOptions(logr.FromSlogHandler(handler), klog.ContextualLogger(true),
		klog.WriteKlogBuffer(func(line []byte) { u.logKlogLine(logger, string(line)) }))
	klog.OsExit = u.exit

	logrus.SetOutput(io.Discard)
	logrus.AddHook(logrusHook{logger.With("logger", "kine")})
	logrus.StandardLogger().ExitFunc = u.exit

	log.SetFlags(0)
	log.SetOutput(slog.NewLogLogger(handler, slog.LevelError).Writer())
	return u
}

// SetQuiet keeps even errors at debug level. While components start or stop, they
// fail to reach each other as a matter of course.
func (u *Upstream) SetQuiet(quiet bool) { u.quiet.Store(quiet) }

// Fatal delivers the reason when a library tries to end the process.
func (u *Upstream) Fatal() <-chan error { return u.fatal }

// repairHookTimeout is how one start-up hook gives up after a minute, which a
// stalled disk can outlast. Its work goes on in the background, and its caller
// marks it done if klog.Fatal returns.
const repairHookTimeout = `PostStartHook "start-service-ip-repair-controllers" failed: ` +
	`unable to perform initial IP and Port allocation check (timeout)`

// kubeletFatalMessages are what the kubelet logs just before it calls os.Exit itself.
var kubeletFatalMessages = []string{
	"Failed to start cAdvisor", "Failed to start ContainerManager", "Failed to initialize internal modules",
	"Kubelet failed to get node info", "Failed to listen and serve", "Failed to create listener for podResources endpoint",
	"Failed to create listener for pods API endpoint", "Failed to serve", "Failed to register CRI auth plugins",
}

// exit stands in for os.Exit, so that the server can stop in order. Its
// callers do not expect it to return.
func (u *Upstream) exit(int) {
	reason := "no reason given"
	if last := cmp.Or(u.lastFatal.Swap(nil), u.lastError.Load()); last != nil {
		reason = *last
	}
	if reason == repairHookTimeout {
		return
	}
	select {
	case u.fatal <- fmt.Errorf("an upstream component gave up: %s: --log-level=debug shows what led to it", reason):
	default:
	}
	select {}
}

// logKlogLine logs "E0102 15:04:05.000000 1 file.go:12] message". Only this
// form tells klog.Fatal from klog.Info.
func (u *Upstream) logKlogLine(logger *slog.Logger, line string) {
	header, message, _ := strings.Cut(strings.TrimSpace(line), "] ")
	level := slog.LevelInfo
	if strings.HasPrefix(header, "E") || strings.HasPrefix(header, "F") {
		level = slog.LevelError
	}
	if strings.HasPrefix(header, "F") {
		u.lastFatal.Store(&message)
	}
	logger.Log(context.Background(), level, message, sourceKey, header[strings.LastIndexByte(header, ' ')+1:])
}

type logrusHook struct{ logger *slog.Logger }

func (logrusHook) Levels() []logrus.Level { return logrus.AllLevels }

func (h logrusHook) Fire(entry *logrus.Entry) error {
	level := slog.LevelInfo
	if entry.Level <= logrus.ErrorLevel {
		level = slog.LevelError
	}
	h.logger.Log(context.Background(), level, entry.Message)
	return nil
}

const sourceKey = "at"

type upstreamHandler struct {
	out slog.Handler
	*Upstream
}

func (h upstreamHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelError || (level >= -debugVerbosity && h.out.Enabled(ctx, slog.LevelDebug))
}

func (h upstreamHandler) Handle(ctx context.Context, r slog.Record) error {
	isError := r.Level >= slog.LevelError
	r.Level = slog.LevelDebug
	if isError {
		text, kind := describe(r)
		h.lastError.Store(&text)
		if slices.Contains(kubeletFatalMessages, r.Message) {
			h.exit(1)
		}
		if !h.quiet.Load() && !isBenign(text) {
			var ok bool
			r, ok = h.repeats.pass(r, kind)
			if ok {
				r.Level = slog.LevelWarn
			}
		}
	}
	if !h.out.Enabled(ctx, r.Level) {
		return nil
	}
	return h.out.Handle(ctx, r)
}

func (h upstreamHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return upstreamHandler{h.out.WithAttrs(attrs), h.Upstream}
}

func (h upstreamHandler) WithGroup(name string) slog.Handler {
	return upstreamHandler{h.out.WithGroup(name), h.Upstream}
}

// numbers differ between the repeats of one error: ports, counts, times and ids.
var numbers = regexp.MustCompile(`[0-9a-f]*[0-9][0-9a-f]*`)

// describe returns an error record's text, and what its repeats have in common.
func describe(r slog.Record) (text, kind string) {
	text, kind = r.Message, numbers.ReplaceAllString(r.Message, "0")
	r.Attrs(func(a slog.Attr) bool {
		switch a.Key {
		case "err":
			text += ": " + a.Value.String()
			cause := numbers.ReplaceAllString(a.Value.String(), "0")
			kind += ": " + cause[:min(len(cause), 32)]
		case sourceKey:
			kind = a.Value.String()
		}
		return true
	})
	return text, kind
}

// isBenign reports whether an error is a race that controllers are built to lose.
func isBenign(text string) bool {
	for _, phrase := range []string{
		"the object has been modified",
		"because it is being terminated",
		"Precondition failed: UID in",
		"context canceled",
		"is not as new as written version",
		"unexpected items still remain in namespace",
		"the server could not find the requested resource",
		// The check of Services' addresses may hear of a new Service before it hears of its IPAddress.
		"is not allocated; repairing",
		// The allocator of pods' ranges may look at a new Node again before it hears of the range that it gave it.
		"node updates may not change podCIDR", "Node already has a CIDR allocated",
		// lite gives these waits a fraction of upstream's time, and they go on in the background.
		"timed out waiting for dependency graph builder sync",
		"Timed out waiting for quota monitor sync",
		"Unable to sync caches",
		// The kubelet and the proxy say these at every start, and at the end of every exec.
		"container runtime status check may not have completed yet",
		"checkpoint is not found",
		"RuntimeConfig from runtime service failed: rpc error: code = Unimplemented",
		"Node does not have NodeReady condition",
		"Stats initialization may not have completed yet",
		"no imagefs label for configured runtime",
		"Failed to list existing sets: receiveAckAware: netlink receive: no such file",
		"use of closed network connection",
		// The kubelet may hear of a pod just before the authorizer does, or just after it has gone.
		"no relationship found between node",
		// It then tries the pod's ConfigMaps and Secrets again later than it waits for them. The pod's events say so too.
		"failed to sync configmap cache: timed out", "failed to sync secret cache: timed out",
		// The client gets this error too, and the manifests controller then writes the object in another way.
		"failed to create typed patch object",
	} {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return gone.MatchString(text) && !strings.Contains(text, "webhook")
}

// gone matches the absence of an object that went while it was being worked on. That of one which another refers to,
// such as a Secret, a role or a class, is news.
var gone = regexp.MustCompile(`(?i)(^|\s)(pod|node|namespace|endpoint|endpointslice|event|lease|` +
	`replicaset|deployment|daemonset|statefulset|job|cronjob|controllerrevision|replicationcontroller|` +
	`resourcequota|poddisruptionbudget|horizontalpodautoscaler|customresourcedefinition|apiservice)s?(\.[a-z0-9.]+)? "[^"]*" not found$`)
