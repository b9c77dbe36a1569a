// Package worker is the child process that does one job with Helm's SDK. No other package imports Helm.
package worker

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"syscall"

	"helm.sh/helm/v4/pkg/action"
	"k8s.io/klog/v2"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/parse"
)

const maxMessage = 1500

// Main reads a job from standard input, and writes its result.
func Main() error {
	confine()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())
	var j job.Job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return fmt.Errorf("reading the job: %w", err)
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1) // the server has gone
	}()
	return json.NewEncoder(os.Stdout).Encode(Do(j))
}

// confine is best effort: without a limit, the job still has its deadline.
func confine() {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	bytes, seconds := uint64(job.MemoryLimit()), uint64(job.CPULimit.Seconds())
	_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: bytes, Max: bytes})
	_ = syscall.Setrlimit(syscall.RLIMIT_CPU, &syscall.Rlimit{Cur: seconds, Max: seconds})
}

// worker is the state of one job.
type worker struct {
	job.Job
	config *action.Configuration
	result job.Result
	// secrets must not show in an error.
	secrets []string
}

// Do does a job in this process.
func Do(j job.Job) job.Result {
	w := &worker{Job: j}
	if err := w.do(); err != nil {
		message := strings.Join(strings.Fields(parse.Redact(err.Error(), w.secrets)), " ")
		if len(message) > maxMessage {
			message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
		}
		w.result.Error = message
	}
	return w.result
}

func (w *worker) do() error {
	if err := w.connect(); err != nil {
		return err
	}
	switch w.Action {
	case job.Uninstall:
		return w.uninstall()
	case job.Apply:
		defer w.describe()
		return w.apply()
	}
	return w.preview()
}
