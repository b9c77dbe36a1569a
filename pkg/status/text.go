package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Text is the report for people. Unlike the JSON form, it may change.
func (r Report) Text() string {
	const indent = "\n              "
	var out strings.Builder
	line := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&out, "%-14s%s\n", label+":", strings.ReplaceAll(printable(text), "\n", indent))
		}
	}
	line("State", string(r.State))
	if r.URL != "" {
		line("Server", fmt.Sprintf("%s, process %d, up %s", r.URL, r.PID, uptime(time.Duration(r.UptimeSeconds)*time.Second)))
		line("Version", fmt.Sprintf("lite %s, Kubernetes %s", r.Version, r.KubernetesVersion))
	} else {
		line("Last version", r.Version)
	}
	line("Role", r.roleText())
	line("API", strings.Join(r.Servers, ", "))
	line("Kubeconfig", r.Kubeconfig)
	line("Parts", r.partsText())
	line("Node", r.nodeText())
	line("Manifests", r.manifestsText())
	for _, s := range r.Sources {
		line("Source", s.String())
	}
	line("Pods", r.podsText())
	line("Datastore", r.datastoreText())
	if r.Datastore != nil && r.Datastore.Loss == "" {
		line("Recovered", r.Datastore.Recovery)
	}
	line("Backups", r.backupsText())
	line("Off-device", r.uploadsText())
	if nearest, ok := FirstToExpire(r.Certificates); ok {
		line("Certificates", fmt.Sprintf("the first to expire is %s, on %s", nearest.Name, nearest.Expires.Format(time.DateOnly)))
	}
	line("Memory", r.memoryText())
	for _, problem := range r.Problems {
		line("Problem", problem)
	}
	for _, warning := range r.Warnings {
		line("Warning", warning)
	}
	return out.String()
}

// printable keeps a name from the cluster from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func uptime(d time.Duration) string {
	if days := int(d.Hours()) / 24; days >= 2 {
		return fmt.Sprintf("%d days", days)
	}
	return d.String()
}

func (r Report) roleText() string {
	switch e := r.Election; {
	case e == nil && r.Role == "all":
		return ""
	case e == nil || e.Leader == "":
		return r.Role
	case e.Leader == e.Candidate:
		return r.Role + ", leading as " + e.Leader
	default:
		return r.Role + ", standing by for " + e.Leader
	}
}

func (r Report) partsText() string {
	var groups []string
	for _, state := range []State{Degraded, Ready, Starting} {
		var names []string
		for _, part := range r.Parts {
			if part.State == state {
				names = append(names, part.Name)
			}
		}
		if len(names) > 0 {
			groups = append(groups, string(state)+": "+strings.Join(names, ", "))
		}
	}
	return strings.Join(groups, "\n")
}

func (r Report) nodeText() string {
	n := r.LocalNode
	if n == nil {
		return r.Node
	}
	text := fmt.Sprintf("%s at %s, with %s", n.Name, n.Address, cmp.Or(n.Runtime, "no container runtime"))
	if n.Wasm != "" {
		text += " and " + n.Wasm
	}
	if n.OwnNetwork && !n.NetworkPolicy {
		text += "; NetworkPolicy is not enforced"
	}
	return text
}

func (r Report) manifestsText() string {
	s := r.Manifests
	if s == nil {
		return ""
	}
	text := fmt.Sprintf("%s, %d of %s applied", english.Plural(s.Files, "file", ""), s.Applied, english.Plural(s.Objects, "object", ""))
	if s.Held > 0 {
		text += fmt.Sprintf(", %d held back from pruning: see `lite manifests list`", s.Held)
	}
	return text
}

func (r Report) podsText() string {
	p := r.Pods
	if p == nil {
		return ""
	}
	var counts []string
	for _, phase := range []struct {
		name string
		pods int
	}{
		{"ready", p.Ready}, {"running but not ready", p.Running - p.Ready},
		{"pending", p.Pending}, {"succeeded", p.Succeeded}, {"failed", p.Failed}, {"unknown", p.Unknown},
	} {
		if phase.pods > 0 {
			counts = append(counts, fmt.Sprint(phase.pods, " ", phase.name))
		}
	}
	if counts == nil {
		return "none"
	}
	return strings.Join(counts, ", ")
}

func (r Report) datastoreText() string {
	s := r.Datastore
	if s == nil {
		return ""
	}
	if s.Endpoint != "" {
		return fmt.Sprintf("%s, %s, revision %d", s.Endpoint, size(s.SizeBytes), s.Revision)
	}
	text := fmt.Sprintf("%s, WAL %s, revision %d", size(s.SizeBytes), size(s.WALBytes), s.Revision)
	if r.Up() {
		text += fmt.Sprintf(", compaction lag %d, sync %s", s.CompactionLag, s.Sync)
	}
	if r.Disk != nil {
		text += ", " + size(r.Disk.FreeBytes) + " free"
	}
	return text
}

func (r Report) uploadsText() string {
	if r.Backups == nil || r.Backups.S3 == nil {
		return ""
	}
	s3 := r.Backups.S3
	text := s3.URL + ", waiting for the first upload"
	if !s3.Last.IsZero() {
		text = s3.URL + ", the newest of " + s3.Last.UTC().Format(time.RFC3339)
	}
	if s3.SendingBytes > 0 {
		text += fmt.Sprintf(", %s of the next sent", humanize.IBytes(uint64(s3.SendingBytes)))
	}
	return text
}

func (r Report) backupsText() string {
	switch b := r.Backups; {
	case b == nil:
		return ""
	case b.Count == 0:
		return "none yet"
	default:
		return fmt.Sprintf("%d, the newest of %s", b.Count, b.Last.UTC().Format(time.RFC3339))
	}
}

func (r Report) memoryText() string {
	switch m := r.Memory; {
	case m == nil:
		return ""
	case m.AvailableBytes == 0:
		return size(m.UsedBytes)
	default:
		return size(m.UsedBytes) + " of " + size(m.AvailableBytes)
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
