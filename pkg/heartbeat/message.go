package heartbeat

import (
	"fmt"
	"strings"
	"time"

	"github.com/lite/lite/pkg/status"
)

// maxProblems and maxText keep a message within what chat services take.
const (
	maxProblems = 10
	maxText     = 1500
)

// Message is the body of a post, so fields are only ever added.
type Message struct {
	// Text is the line that Slack and its like show, and Content the same for Discord.
	Text    string `json:"text"`
	Content string `json:"content"`
	// Event is start, change or heartbeat.
	Event             string            `json:"event"`
	Name              string            `json:"name"`
	Labels            map[string]string `json:"labels,omitempty"`
	State             status.State      `json:"state"`
	Problems          []string          `json:"problems"`
	Version           string            `json:"version"`
	KubernetesVersion string            `json:"kubernetesVersion"`
	UptimeSeconds     int64             `json:"uptimeSeconds"`
	Sources           []Source          `json:"sources,omitempty"`
	// BackupAgeSeconds is absent if there is no backup.
	BackupAgeSeconds *int64 `json:"backupAgeSeconds,omitempty"`

	// gist is what has to differ for a change. It leaves out the problems' words, which count restarts and bytes.
	gist string
}

// Source is a status.Source in brief.
type Source struct {
	Name     string             `json:"name"`
	State    status.SourceState `json:"state"`
	Digest   string             `json:"digest,omitempty"`
	Revision string             `json:"revision,omitempty"`
}

func newMessage(name string, labels map[string]string, r status.Report, now time.Time) Message {
	m := Message{
		Name: name, Labels: labels, State: r.State, Problems: append([]string{}, r.Problems[:min(len(r.Problems), maxProblems)]...),
		Version: r.Version, KubernetesVersion: r.KubernetesVersion, UptimeSeconds: r.UptimeSeconds,
	}
	text := fmt.Sprintf("%s is %s, with lite %s", name, r.State, r.Version)
	for _, s := range r.Sources {
		m.Sources = append(m.Sources, Source{s.Name, s.State, s.Digest, s.Revision})
		text += fmt.Sprintf("; %s: %s, running %s", s.Name, s.State, s.Applied())
	}
	m.gist = text
	for _, part := range r.Parts {
		m.gist += fmt.Sprintln(part.Name, part.State, len(part.Problems))
	}
	if r.Backups != nil && r.Backups.Count > 0 {
		m.BackupAgeSeconds = new(max(0, int64(now.Sub(r.Backups.Last).Seconds())))
	}
	m.Text = fmt.Sprintf("%.*s", maxText, strings.Join(append([]string{text}, m.Problems...), "\n"))
	m.Content = m.Text
	return m
}
