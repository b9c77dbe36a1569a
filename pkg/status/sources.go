package status

import (
	"cmp"
	"fmt"
	"time"
)

// SourceState is how a source of manifests stands.
type SourceState string

// The states of a source. In all but the first three, the last good bundle stays applied.
const (
	// SourcePending has no answer from its first poll, or a bundle that is about to be applied.
	SourcePending SourceState = "pending"
	// SourceChecking has applied a bundle that has yet to pass the health gate.
	SourceChecking SourceState = "checking"
	SourceApplied  SourceState = "applied"
	// SourceStaged offers a bundle whose rollout does not include this device yet.
	SourceStaged      SourceState = "staged"
	SourceUnreachable SourceState = "unreachable"
	SourceRefused     SourceState = "refused"
	// SourceRolledBack offers a bundle that has failed the health gate.
	SourceRolledBack SourceState = "rolled-back"
)

// SourceStates lists them all.
var SourceStates = []SourceState{
	SourcePending, SourceChecking, SourceApplied, SourceStaged, SourceUnreachable, SourceRefused, SourceRolledBack,
}

// Source is a place from which lite pulls bundles of manifests.
type Source struct {
	// Name is the URL or the path, without any password or query.
	Name  string      `json:"name"`
	State SourceState `json:"state"`
	// Digest is that of the bundle that is applied, if one is. Revision is what its publisher called it.
	Digest   string `json:"digest,omitempty"`
	Revision string `json:"revision,omitempty"`
	Signed   bool   `json:"signed,omitempty"`
	// Checking means that it has yet to pass the health gate, whatever the State.
	Checking bool `json:"checking,omitempty"`
	// Directory is where the files of that bundle are.
	Directory string    `json:"directory"`
	LastPoll  time.Time `json:"lastPoll,omitzero"`
	// Error says what is wrong, and Message what is only worth knowing.
	Error   string `json:"error,omitempty"`
	Message string `json:"message,omitempty"`
}

// ShortDigest is enough of a digest to tell bundles apart.
func ShortDigest(digest string) string { return digest[:min(len(digest), len("sha256:")+12)] }

// Applied describes the bundle that is applied.
func (s Source) Applied() string {
	text := cmp.Or(ShortDigest(s.Digest), "no bundle")
	if s.Revision != "" {
		text += " (" + s.Revision + ")"
	}
	if s.Signed {
		text += ", signed"
	}
	return text
}

func (s Source) String() string {
	text := fmt.Sprintf("%s: %s; running %s", s.Name, s.State, s.Applied())
	if s.Message != "" {
		text += "\n" + s.Message
	}
	return text
}
