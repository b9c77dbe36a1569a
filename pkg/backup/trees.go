package backup

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/backup/tree"
	"github.com/lite/lite/pkg/datadir"
)

const (
	endName    = "lite-backup-end.json"
	volumesDir = "volumes"
	// mostNamed keeps a failing disk from filling the memory with names.
	mostNamed = 10
)

// dataTrees are the directories of the data directory that go with the volumes.
var dataTrees = []string{"images", "static", "sources"}

// Node is the local node, whose pods may be writing to the volumes. Claims are named as by wellknown.ClaimLabel.
type Node interface {
	// Ready reports whether it knows its claims and its pods yet.
	Ready(context.Context) bool
	// Skipped lists the claims that ask to be left out, Quiet those whose pods ask to be quiesced, and Missing those with no directory.
	Skipped() []string
	Quiet() []string
	Missing() []string
	// Quiesce lasts until resume, which says what went wrong meanwhile. dumped are the claims whose pods have run their first hook.
	Quiesce(context.Context) (dumped []string, resume func() error)
}

// Copy says what is wrong with the copy of the volumes.
type Copy struct {
	// Changed names the claims that were written to while they were read.
	Changed []string `json:"changed,omitempty"`
	// Faults are files that could not be read, and hooks that failed.
	Faults []string `json:"faults,omitempty"`
}

// Warnings words them, with the remedy.
func (c Copy) Warnings() (warnings []string) {
	if len(c.Changed) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s changed while the backup read it, so a database there may not open: "+
			"give its pod the annotation lite.internal/backup: stop, or a lite.internal/pre-backup command", strings.Join(c.Changed, ", ")))
	}
	for _, fault := range c.Faults {
		warnings = append(warnings, "the backup is not whole: "+fault)
	}
	return warnings
}

func (c *Copy) fault(text string) {
	if len(c.Faults) < mostNamed {
		c.Faults = append(c.Faults, text)
	}
}

// end is an archive's last member.
type end struct {
	SHA256 string `json:"sha256"`
	Copy
}

// directory is one that goes into an archive whole.
type directory struct {
	name, path string
	// claim is set for a volume, and quiet for one whose pods are quiesced.
	claim string
	quiet bool
	state tree.State
}

// storageDirs lists the present storage directory, and each earlier one that has had a volume.
func (s Setup) storageDirs(dir datadir.Dir) []string {
	recorded, _ := os.ReadFile(dir.StorageRoots()) // there is none before the first volume
	all := append(strings.FieldsFunc(string(recorded), func(r rune) bool { return r == '\n' }), s.storage(dir))
	slices.Sort(all)
	return slices.Compact(all)
}

func isVolume(name string) bool {
	return strings.HasPrefix(name, "pvc-") && strings.Contains(name, "_")
}

// directories lists them with the quiet ones first, so that their pods wait for no others.
func (s Source) directories(ctx context.Context) (all []directory, err error) {
	var skipped, quiet []string
	if s.Node != nil {
		skipped, quiet = s.Node.Skipped(), s.Node.Quiet()
	}
	for _, root := range s.storageDirs(s.DataDir) {
		names, err := entries(root)
		if err != nil {
			return nil, fmt.Errorf("listing the volumes: %w", err)
		}
		for _, name := range names {
			_, claim, _ := strings.Cut(name, "_")
			d := directory{
				name: path.Join(volumesDir, name), path: filepath.Join(root, name), claim: claim, quiet: slices.Contains(quiet, claim),
			}
			switch {
			case !isVolume(name) || slices.Contains(skipped, claim):
			case d.quiet:
				all = slices.Insert(all, 0, d)
			default:
				all = append(all, d)
			}
		}
	}
	for _, name := range dataTrees {
		if _, err := os.Stat(s.DataDir.Join(name)); err == nil {
			all = append(all, directory{name: name, path: s.DataDir.Join(name)})
		}
	}
	for i := range all {
		if all[i].state, err = tree.Scan(ctx, all[i].path); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// noteMissing keeps a backup from passing for whole while a volume's disk is dead or not mounted.
func (c *Capture) noteMissing() {
	if c.node == nil {
		return
	}
	skipped := c.node.Skipped()
	for _, claim := range c.node.Missing() {
		if !slices.Contains(skipped, claim) {
			c.Copy.fault(volumeOf(claim) + " is missing from this machine")
		}
	}
}

func volumeOf(claim string) string { return "the volume of " + strings.Replace(claim, "_", "/", 1) }

// summing sums all that a restore takes from the members.
type summing struct {
	*tar.Writer
	sum hash.Hash
}

func sumHeader(sum hash.Hash, h *tar.Header) {
	_, _ = fmt.Fprintf(sum, "%q %c %q %o %d %d %d\n", h.Name, h.Typeflag, h.Linkname, h.Mode, h.Uid, h.Gid, h.Size)
}

func (s summing) WriteHeader(h *tar.Header) error {
	sumHeader(s.sum, h)
	return s.Writer.WriteHeader(h)
}

func (s summing) Write(p []byte) (int, error) {
	s.sum.Write(p)
	return s.Writer.Write(p)
}

// addDirectories follows the head.
func (c *Capture) addDirectories(ctx context.Context, a *archiveWriter, progress Progress) error {
	to, done := summing{a.tar, sha256.New()}, int64(0)
	add := func(quiet bool, dumped []string) error {
		for _, d := range c.directories {
			if d.quiet != quiet {
				continue
			}
			if err := c.addDirectory(ctx, to, d, slices.Contains(dumped, d.claim)); err != nil {
				return err
			}
			done += d.state.Bytes
			progress.tell(float64(done) / float64(max(1, c.Header.VolumeBytes+c.Header.DataBytes)))
		}
		return nil
	}
	if len(c.directories) > 0 && c.directories[0].quiet {
		dumped, resume := c.node.Quiesce(ctx)
		err := add(true, dumped)
		if fault := resume(); fault != nil {
			c.Copy.fault(fault.Error())
		}
		if err != nil {
			return err
		}
	}
	if err := add(false, nil); err != nil {
		return err
	}
	last, err := json.Marshal(end{hex.EncodeToString(to.sum.Sum(nil)), c.Copy})
	if err != nil {
		return err
	}
	return a.addBytes(endName, last)
}

func (c *Capture) addDirectory(ctx context.Context, to tree.Sink, d directory, dumped bool) error {
	before, err := tree.Scan(ctx, d.path)
	if err != nil {
		return err
	}
	unreadable := func(name string, err error) { c.Copy.fault(fmt.Sprintf("%s: %v", name, err)) }
	if err := tree.Write(ctx, to, d.path, d.name, unreadable); err != nil {
		return err
	}
	if _, err := os.Stat(d.path); err != nil && d.claim != "" {
		c.Copy.fault(volumeOf(d.claim) + " has gone while the backup was taken")
	}
	after, err := tree.Scan(ctx, d.path)
	// A pod that writes a dump when it is told to goes on writing its other files.
	if after != before && d.claim != "" && !dumped {
		c.Copy.Changed = append(c.Copy.Changed, volumeOf(d.claim))
	}
	return err
}

// rehearse writes the quiet volumes as they are, with their pods running. If there are any, all adds the other directories.
func (c *Capture) rehearse(ctx context.Context, w io.Writer, all bool) error {
	to := tar.NewWriter(w)
	for _, d := range c.directories {
		if !d.quiet && (!all || !c.directories[0].quiet) {
			break
		}
		if err := tree.Write(ctx, to, d.path, d.name, func(string, error) {}); err != nil {
			return err
		}
	}
	return to.Flush()
}

// walkDirectories comes after walk, and is like it. A member's name is safe for a tree.Extractor.
func (a *archiveReader) walkDirectories(ctx context.Context, visit func(*tar.Header, io.Reader) error) (Copy, error) {
	if a.header.Format == plainFormat {
		return Copy{}, nil
	}
	sum := sha256.New()
	for {
		entry, err := a.tar.Next()
		if err != nil {
			return Copy{}, damaged(err)
		}
		if entry.Name == endName {
			var last end
			if err := json.NewDecoder(io.LimitReader(a.tar, 1<<20)).Decode(&last); err != nil {
				return Copy{}, damaged(err)
			} else if last.SHA256 != hex.EncodeToString(sum.Sum(nil)) {
				return Copy{}, errors.New("it is damaged: the checksum of its volumes does not match")
			}
			return last.Copy, a.checkEnd()
		}
		top, below, _ := strings.Cut(entry.Name, "/")
		if !isLocal(entry.Name) || !slices.Contains(dataTrees, top) && (top != volumesDir || !isVolume(strings.Split(below, "/")[0])) {
			return Copy{}, fmt.Errorf("it holds %q, which no lite backup does", entry.Name)
		}
		sumHeader(sum, entry)
		content := a.content(ctx, sum)
		if err := visit(entry, content); err != nil {
			return Copy{}, err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return Copy{}, err
		}
	}
}
