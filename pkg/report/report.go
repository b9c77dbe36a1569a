// Package report writes the archive for a bug report. It holds what can be had, and for the rest says why not.
package report

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/status"
	"github.com/lite/lite/pkg/version"
)

// Path is where a running server gives one.
const Path = "/lite/report"

// Report says what to report on.
type Report struct {
	Config config.Config
	// Invalid is what is wrong with that, if anything.
	Invalid error
	Status  status.Report
	// Cluster is nil where there is none to read.
	Cluster Cluster
}

// FileName suggests one.
func FileName() string {
	return "lite-report-" + time.Now().UTC().Format("20060102-150405") + ".tar.gz"
}

// member is a file of the archive.
type member struct {
	name string
	text func(context.Context) (string, error)
}

// Write writes a gzipped tar file.
func (r Report) Write(ctx context.Context, w io.Writer) error {
	hide, unread := r.newRedactor(ctx)
	zip := gzip.NewWriter(w)
	archive := tar.NewWriter(zip)
	for _, m := range r.members(unread) {
		text, err := m.text(ctx)
		if err != nil {
			text += fmt.Sprintf("\nlite could not get all of this: %v\n", err)
		}
		text = hide.redact(text)
		header := &tar.Header{Name: "lite-report/" + m.name, Size: int64(len(text)), Mode: 0o600, ModTime: time.Now()}
		if err := errors.Join(ctx.Err(), archive.WriteHeader(header)); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, text); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zip.Close())
}

// members leaves out the cluster's own texts if its Secrets are unread, as nothing could find one in those.
func (r Report) members(unread error) []member {
	ofCluster := func(text func(context.Context, Cluster) (string, error)) func(context.Context) (string, error) {
		return func(ctx context.Context) (string, error) {
			if unread != nil {
				return "", unread
			}
			return text(ctx, r.Cluster)
		}
	}
	return append([]member{
		{"versions.txt", func(context.Context) (string, error) {
			return fmt.Sprintf("lite %s\nKubernetes %s\n%s %s/%s\nat %s\n", version.Lite(), version.Kubernetes,
				runtime.Version(), runtime.GOOS, runtime.GOARCH, time.Now().Format(time.RFC3339)), nil
		}},
		{"status.json", func(context.Context) (string, error) {
			text, err := json.MarshalIndent(r.Status, "", "  ")
			return string(text) + "\n", err
		}},
		{"config.yaml", func(context.Context) (string, error) {
			var text strings.Builder
			err := r.Config.Write(&text)
			return text.String(), errors.Join(err, r.Invalid)
		}},
		{"events.txt", ofCluster(events)},
		{"pods.txt", ofCluster(pods)},
	}, hostMembers(r.Config)...)
}
