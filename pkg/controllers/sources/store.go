package sources

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/hostfs"
)

// record is what a source remembers. It is written before the link is moved, so the link follows from it after any crash.
type record struct {
	Source string `json:"source"`
	// Serial rises with each change, whichever server makes it.
	Serial int `json:"serial,omitempty"`
	// Good is the bundle to go back to. Trial, if there is one, is applied in its place.
	Good  *taken `json:"good,omitempty"`
	Trial *trial `json:"trial,omitempty"`
	// Failed lists the latest bundles that have failed the gate.
	Failed []failure `json:"failed,omitempty"`
	// Standing is the one of those that the source last offered, until it offers another.
	Standing string `json:"standing,omitempty"`
	// WentBack is set from a return to Good until another bundle is good.
	WentBack bool `json:"wentBack,omitempty"`
}

type taken struct {
	bundle.Info
	// ByHand means that a person brought it as a file, so the source may still have an older one.
	ByHand bool `json:"byHand,omitempty"`
}

type trial struct {
	taken
	// Sick names what was not healthy before it.
	Sick []string `json:"sick,omitempty"`
	// Starts counts the starts of lite since it began.
	Starts int `json:"starts,omitempty"`
}

type failure struct {
	Digest string `json:"digest"`
	Cause  string `json:"cause"`
}

const maxFailed = 20

// current is the bundle that is applied, or nil.
func (r record) current() *taken {
	if r.Trial != nil {
		return &r.Trial.taken
	}
	return r.Good
}

func (r record) failure(digest string) (failure, bool) {
	if i := slices.IndexFunc(r.Failed, func(f failure) bool { return f.Digest == digest }); i >= 0 {
		return r.Failed[i], true
	}
	return failure{}, false
}

// store is one source's files: ID.json, a folder .ID-HASH for each bundle, and the link ID to one of those.
type store struct{ dir, id string }

var notInID = regexp.MustCompile(`[^a-z0-9]+`)

func newStore(dir, name string) store {
	slug := strings.Trim(notInID.ReplaceAllString(strings.ToLower(path.Base(name)), "-"), "-")
	return store{dir, fmt.Sprintf("%.24s-%.4x", slug, sha256.Sum256([]byte(name)))}
}

func (s store) link() string { return filepath.Join(s.dir, s.id) }

func (s store) prefix() string { return "." + s.id + "-" }

// folder returns an empty one's name for no bundle.
func (s store) folder(b *taken) string {
	if b == nil {
		return s.prefix() + "none"
	}
	_, hash, _ := strings.Cut(b.Digest, ":")
	return fmt.Sprintf("%s%.32s", s.prefix(), hash)
}

func (s store) has(b *taken) bool {
	_, err := os.Stat(filepath.Join(s.dir, s.folder(b)))
	return b != nil && err == nil
}

func (s store) load() (r record, _ error) {
	text, err := os.ReadFile(s.link() + ".json")
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	} else if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err != nil {
		return record{}, fmt.Errorf("%s.json: %w", s.link(), err)
	}
	return r, nil
}

func (s store) save(r record) error { return atomicfile.WriteJSON(s.link()+".json", r) }

// show points the link at a bundle. The link itself needs no sync, as each start makes it anew.
func (s store) show(b *taken) error {
	if !s.has(b) {
		b = nil
		if err := atomicfile.MkdirAll(filepath.Join(s.dir, s.folder(nil)), 0o700); err != nil {
			return err
		}
	}
	if target, _ := os.Readlink(s.link()); target == s.folder(b) {
		return nil
	}
	temp := filepath.Join(s.dir, s.prefix()+"link")
	if err := cmp.Or(hostfs.Remove(temp), os.Symlink(s.folder(b), temp)); err != nil {
		return err
	}
	return os.Rename(temp, s.link())
}

// stage makes a folder whose name no bundle can know, and so cannot reach by a path that leaves it and comes back.
func (s store) stage() (string, error) {
	dir := filepath.Join(s.dir, s.prefix()+"new-"+rand.Text()[:10])
	return dir, os.Mkdir(dir, 0o700)
}

// keep makes a staged folder durable, and then that of a bundle.
func (s store) keep(staged string, b *taken) error {
	if s.has(b) {
		return nil
	}
	if err := filepath.WalkDir(staged, func(name string, _ fs.DirEntry, err error) error {
		return cmp.Or(err, atomicfile.Sync(name))
	}); err != nil {
		return err
	}
	return atomicfile.Rename(staged, filepath.Join(s.dir, s.folder(b)))
}

// tidy removes the folders that the record does not name. What stays is tried again the next time.
func (s store) tidy(r record) {
	entries, _ := os.ReadDir(s.dir)
	shown, _ := os.Readlink(s.link())
	kept := []string{shown, s.folder(r.Good), s.folder(r.current())}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, s.prefix()) && !slices.Contains(kept, name) {
			// Half a bundle must never have a bundle's name.
			doomed := filepath.Join(s.dir, s.prefix()+"old-"+rand.Text()[:10])
			if atomicfile.Rename(filepath.Join(s.dir, name), doomed) == nil {
				_ = os.RemoveAll(doomed)
			}
		}
	}
}

// unlinkAllBut keeps the modules of sources that are no longer configured from being imported. Their bundles stay, in case that was a slip.
func unlinkAllBut(dir string, links []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := filepath.Join(dir, entry.Name()); entry.Type() == fs.ModeSymlink && !slices.Contains(links, name) {
			_ = os.Remove(name)
		}
	}
}
