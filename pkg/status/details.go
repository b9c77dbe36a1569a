package status

import "time"

// Datastore describes the store at one moment.
type Datastore struct {
	// Endpoint is that of PostgreSQL or etcd, without any password. They have no WAL, lag or commits to show.
	Endpoint        string `json:"endpoint,omitempty"`
	Sync            string `json:"sync,omitempty"`
	SizeBytes       int64  `json:"sizeBytes"`
	WALBytes        int64  `json:"walBytes"`
	Revision        int64  `json:"revision"`
	CompactRevision int64  `json:"compactRevision"`
	// CompactionLag is the number of revisions that are past their time but
	// whose rows are still in the file.
	CompactionLag int64 `json:"compactionLag"`
	// Commits counts the transactions since the store opened.
	Commits int64 `json:"commits"`
	// Problem is a fault that has not cleared yet.
	Problem string `json:"problem,omitempty"`
	// Lagging means that this server has yet to see writes that a shared store has had for seconds.
	Lagging bool `json:"lagging,omitempty"`
	// Recovery says what was lost, or may have been, before this start.
	Recovery string `json:"recovery,omitempty"`
	// Loss is the same for writes that should have lasted. It stays, across restarts, until it is acknowledged.
	Loss string `json:"loss,omitempty"`
	// Rewound means that such a loss came about at this start.
	Rewound bool `json:"-"`
}

// Memory describes the process's memory.
type Memory struct {
	// UsedBytes is what Go holds. The program's own file is not in it.
	UsedBytes int64 `json:"usedBytes"`
	// AvailableBytes is the machine's memory or the cgroup's limit, whichever is lower.
	AvailableBytes int64 `json:"availableBytes,omitempty"`
	// SoftLimitBytes is what the collector tries to stay under.
	SoftLimitBytes int64 `json:"softLimitBytes,omitempty"`
}

// Certificate describes one certificate. Its JSON form is in the output of
// `lite certificate check` and `lite status`.
type Certificate struct {
	Name      string `json:"name"`
	File      string `json:"file"`
	Authority bool   `json:"authority"`
	Subject   string `json:"subject,omitempty"`
	// Expires is zero if the certificate never does, or cannot be read.
	Expires time.Time `json:"expires,omitzero"`
	Hosts   []string  `json:"hosts,omitempty"`
	// Problem says what is wrong, and what to do.
	Problem string `json:"problem,omitempty"`
}

// FirstToExpire returns the certificate that expires first, if any does.
func FirstToExpire(all []Certificate) (nearest Certificate, ok bool) {
	for _, c := range all {
		if !c.Expires.IsZero() && (!ok || c.Expires.Before(nearest.Expires)) {
			nearest, ok = c, true
		}
	}
	return nearest, ok
}

// Disk describes the file system of the datastore.
type Disk struct {
	FreeBytes int64 `json:"freeBytes"`
	SizeBytes int64 `json:"sizeBytes"`
}

// Backups describes the cluster's usable backups in the backup directory.
type Backups struct {
	Count int `json:"count"`
	// Last is when the newest was taken, and LastFile is where it is.
	Last     time.Time `json:"last,omitzero"`
	LastFile string    `json:"lastFile,omitempty"`
	S3       *Uploads  `json:"s3,omitempty"`
}

// Uploads describes the backups that go to S3.
type Uploads struct {
	// URL is what `lite restore` takes.
	URL string `json:"url"`
	// Last is when the newest was taken. It is zero if none has arrived.
	Last time.Time `json:"last,omitzero"`
	// SendingBytes is how much of one that is under way has been sent.
	SendingBytes int64 `json:"sendingBytes,omitempty"`
	// Error is why the last try failed.
	Error string `json:"error,omitempty"`
}

// UpgradeState is how far `lite upgrade` has come.
type UpgradeState string

// The states of an upgrade.
const (
	UpgradeOnTrial UpgradeState = "trial"
	UpgradeDone    UpgradeState = "done"
	UpgradeUndone  UpgradeState = "undone"
	UpgradeStuck   UpgradeState = "stuck"
)

// Upgrade describes the last `lite upgrade`.
type Upgrade struct {
	State UpgradeState `json:"state"`
	From  string       `json:"from"`
	To    string       `json:"to"`
	Time  time.Time    `json:"time"`
	// Reason says why it is stuck, or why it was undone and what that has lost.
	Reason string `json:"reason,omitempty"`
}

// Manifests is the state of the manifests directories in brief.
type Manifests struct {
	Files   int `json:"files"`
	Objects int `json:"objects"`
	Applied int `json:"applied"`
	// Held counts the objects that are held back from pruning.
	Held   int      `json:"held"`
	Paused []Paused `json:"paused,omitempty"`
	// Errors need a person's attention, and have one line each.
	Errors []string `json:"errors,omitempty"`
}

// Paused is an object that lite leaves alone for now, as a person has asked.
type Paused struct {
	Group     string    `json:"group,omitempty"`
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	File      string    `json:"file"`
	Until     time.Time `json:"until,omitzero"`
}

// Finding is one thing that keeps the site from working.
type Finding struct {
	Cause string `json:"cause"`
	// Object has the form Kind/namespace/name.
	Object  string `json:"object"`
	Message string `json:"message"`
}

// LossProblem words status.Datastore.Loss.
func LossProblem(loss string) string {
	return "writes were lost: " + loss + ": check what the cluster holds, then run `lite datastore acknowledge`"
}
