// Package datadir names the files of a data directory, and guards it with a
// lock and a format version.
package datadir

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Dir is the absolute path of a data directory.
type Dir string

// Join returns the path of a file in the directory.
func (d Dir) Join(elem ...string) string {
	return filepath.Join(append([]string{string(d)}, elem...)...)
}

// DB is the directory of the datastore.
func (d Dir) DB() string { return d.Join("db") }

// PKI is the directory of keys and certificates.
func (d Dir) PKI() string { return d.Join("pki") }

// AgentPKI holds an agent's key and certificates.
func (d Dir) AgentPKI() string { return d.Join("pki", "agent") }

// AgentRecord is the name of the file in AgentPKI that an agent has once it has joined.
const AgentRecord = "cluster.json"

// NodeIdentity holds the local node's name and ID. With the keys, it is in every backup.
func (d Dir) NodeIdentity() string { return d.Join("pki", "node") }

// Manifests is the default manifests directory.
func (d Dir) Manifests() string { return d.Join("manifests") }

// Sources holds the bundles that were pulled. Each source has a link there to the one that is applied.
func (d Dir) Sources() string { return d.Join("sources") }

// AgeKey is the default file of the key with which manifests are decrypted.
func (d Dir) AgeKey() string { return d.Join("pki", "age.key") }

// Static holds the archives that HelmCharts of k3s's name by a URL of the API server.
func (d Dir) Static() string { return d.Join("static") }

// Backups is the default backup directory.
func (d Dir) Backups() string { return d.Join("backups") }

// Node holds the local node's containers, images and pods' files.
func (d Dir) Node() string { return d.Join("node") }

// NodeAddress holds the address that the local node has chosen among the host's.
func (d Dir) NodeAddress() string { return d.Join("node", "address") }

// TakenPorts lists the Ingress's ports that another program had when lite last looked.
func (d Dir) TakenPorts() string { return d.Join("node", "taken-ports.json") }

// Images holds archives for the local node to import.
func (d Dir) Images() string { return d.Join("images") }

// Wasm holds the local node's WebAssembly images and the records of their pods.
func (d Dir) Wasm() string { return d.Join("node", "wasm") }

// Storage holds the local node's persistent volumes.
func (d Dir) Storage() string { return d.Join("storage") }

// StorageRoots lists the directories that have had a volume, each on a line.
func (d Dir) StorageRoots() string { return d.Join("node", "storage-directories") }

// Offline holds what an agent needs to start its pods with no server.
func (d Dir) Offline() string { return d.Join("node", "offline") }

// Uploaded describes the last backup that went to S3.
func (d Dir) Uploaded() string { return d.Join("uploaded.json") }

// Upgrade describes the last `lite upgrade`.
func (d Dir) Upgrade() string { return d.Join("upgrade.json") }

// Cloned exists in a card's image, until a copy of that has given itself a name.
func (d Dir) Cloned() string { return d.Join("cloned") }

// Kubeconfig is the administrator's kubeconfig, which lite's own verbs use.
func (d Dir) Kubeconfig() string { return d.Join("kubeconfig") }

// RestoredMarker exists from a restore until the manifests controller has
// recorded that it must not prune on the strength of the restored state.
func (d Dir) RestoredMarker() string { return d.Join("restored") }

// HalfImported is what is wrong with a directory that has the file Importing.
const HalfImported = "is only half imported: run `lite import k3s` again"

// Importing exists until `lite import` has filled the directory.
func (d Dir) Importing() string { return d.Join("importing") }

// SharedMarker exists if the cluster is in PostgreSQL or etcd, and names that.
func (d Dir) SharedMarker() string { return d.Join("shared-datastore") }

// SharedWith returns what SharedMarker holds, or "".
func (d Dir) SharedWith() string {
	text, err := os.ReadFile(d.SharedMarker())
	if _, absent := os.Lstat(d.SharedMarker()); err != nil && absent == nil {
		// A marker that cannot be read still says that the cluster is elsewhere.
		return "the datastore that " + d.SharedMarker() + " names"
	}
	return strings.TrimSpace(string(text))
}

// SharedRevision holds the highest revision that this server has seen there.
func (d Dir) SharedRevision() string { return d.Join("shared-revision") }

// ServerID holds what tells a server from its peers.
func (d Dir) ServerID() string { return d.Join("server-id") }

// Waiting says what a server that has no API yet is waiting for.
func (d Dir) Waiting() string { return d.Join("waiting") }

// LastError holds why the last server ended, until another is ready.
func (d Dir) LastError() string { return d.Join("last-error") }

// Running describes the server's process, and is emptied when that stops in order.
func (d Dir) Running() string { return d.Join("running.json") }

// ConsoleSessions holds who is logged in to the web console.
func (d Dir) ConsoleSessions() string { return d.Join("console-sessions.json") }

// VolumePlugins is where upstream looks for FlexVolume drivers.
func (d Dir) VolumePlugins() string { return d.Join("volume-plugins") }

// FormatName is the file that shows that a server has used a directory.
const FormatName = "format"

func (d Dir) formatFile() string { return d.Join(FormatName) }
func (d Dir) lockFile() string   { return d.Join("lock") }

// names are all the entries that lite writes.
var names = []string{
	FormatName, "lock", "db", "pki", "kubeconfig", "manifests", "backups", "volume-plugins",
	"datastore.json", "last-run.json", "last-error", "running.json", "restored", "shared-datastore", "shared-revision", "waiting",
	"importing", "sources", "console-sessions.json", "uploaded.json", "upgrade.json", "cloned", "backup-config",
	"server-id", "replaced", "other-manifests", "node", "images", "storage", "static", "restore.tmp", ".probe.tmp",
}

// IsOwn reports whether lite writes an entry of this name to a data directory.
func IsOwn(name string) bool {
	return strings.HasPrefix(name, ".snapshot-") ||
		slices.ContainsFunc(names, func(own string) bool { return name == own || name == "."+own+".tmp" })
}
