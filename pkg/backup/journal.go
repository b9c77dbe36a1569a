package backup

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/ioerr"
)

// step is called after each change that a restore makes. Tests die in it.
var step = func() {}

// journal records a restore. Until it is on disk the live files are
// untouched. From then on the restore only goes forward: whoever next takes the
// directory's lock finishes it.
//
// The entries of each directory move, not the directory, which may be a mount
// point or a link.
type journal struct {
	// Dirs are the directories whose entries are replaced.
	Dirs []string `json:"parts"`
	// Replaced is where their old entries go, in the data directory.
	Replaced string `json:"replaced"`
	Revision int64  `json:"revision"`
	// Hidden are the hidden entries of the manifests directory that are replaced too.
	Hidden []string `json:"hidden,omitempty"`
	// Inputs are those of the archive's header.
	Inputs []string `json:"inputs,omitempty"`
	// Swaps are the volumes, and the entries of the other directories that an archive holds whole.
	Swaps []swap `json:"swaps,omitempty"`
	// Loss is the notice of a restore that nobody asked for.
	Loss string `json:"loss,omitempty"`
	// Cleared is set once all old entries have gone.
	Cleared bool `json:"cleared"`
}

func journalFile(dir datadir.Dir) string { return staged(dir, "plan.json") }

func (p journal) save(dir datadir.Dir) error {
	defer step()
	return atomicfile.WriteJSON(journalFile(dir), p)
}

// commit swaps the staged files in. It returns where the old ones are, if there
// were any.
func (p journal) commit(dir datadir.Dir) (replaced string, err error) {
	for n := 1; p.Replaced == ""; n++ {
		name := filepath.Join("replaced", strconv.Itoa(n))
		// The user may have cleared out replaced/, and not the volumes' own.
		if slices.ContainsFunc(p.Swaps, func(s swap) bool {
			_, err := os.Lstat(filepath.Join(s.Aside[0], strconv.Itoa(n)))
			return err == nil
		}) {
			continue
		}
		if _, err := os.Lstat(dir.Join(name)); errors.Is(err, fs.ErrNotExist) {
			p.Replaced = name
		} else if err != nil {
			return "", errors.Join(err, discard(dir))
		}
	}
	if err := p.save(dir); err != nil {
		return "", errors.Join(err, discard(dir))
	}
	if err := p.finish(dir); err != nil {
		return "", err
	}
	if _, err := os.Stat(dir.Join(p.Replaced)); err != nil {
		return "", nil
	}
	return dir.Join(p.Replaced), nil
}

// Resume finishes a restore that was interrupted, or clears away one that had
// not touched the live files yet. It must run under the directory's lock, before
// anything reads the keys or the database.
func Resume(dir datadir.Dir) (finished bool, err error) {
	data, err := os.ReadFile(journalFile(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, discard(dir)
	}
	if err != nil {
		return false, fmt.Errorf("looking for an interrupted restore: %w", ioerr.Explain(err))
	}
	var p journal
	if err := json.Unmarshal(data, &p); err != nil {
		return false, fmt.Errorf("cannot read the journal of an interrupted restore: %w: delete %s and run `lite restore` again",
			err, staged(dir))
	}
	return true, p.finish(dir)
}

func (p journal) finish(dir datadir.Dir) error {
	if err := p.apply(dir); err != nil {
		return fmt.Errorf("the restore is unfinished: %w: mend that, and the next start of lite finishes it", err)
	}
	return nil
}

func (p journal) apply(dir datadir.Dir) error {
	if !p.Cleared {
		for _, top := range p.Dirs {
			if err := moveEntries(dir.Join(top), dir.Join(p.Replaced, top), p.hiddenIn(top), setAside); err != nil {
				return err
			}
		}
		p.Cleared = true
		if err := p.save(dir); err != nil {
			return err
		}
	}
	for _, top := range p.Dirs {
		if err := moveEntries(staged(dir, top), dir.Join(top), p.hiddenIn(top), move); err != nil {
			return err
		}
	}
	for _, s := range p.Swaps {
		if err := s.apply(filepath.Base(p.Replaced)); err != nil {
			return err
		}
	}
	if err := placeInputs(dir, p.Inputs); err != nil {
		return err
	}
	if err := sqlite.MarkRestored(StoreOptions(dir), p.Revision, p.Loss); err != nil {
		return err
	}
	step()
	if err := hostfs.Remove(dir.SharedMarker()); err != nil {
		return err
	}
	if err := atomicfile.Write(dir.RestoredMarker(), nil, 0o600); err != nil {
		return err
	}
	step()
	// The journal must be gone for good before a server writes, or a power cut
	// could have the restore run again.
	if err := errors.Join(os.Remove(journalFile(dir)), atomicfile.Sync(staged(dir))); err != nil {
		return err
	}
	step()
	return discard(dir)
}

func (p journal) hiddenIn(top string) []string {
	if top == manifestsDir {
		return p.Hidden
	}
	return nil
}

// setAside is move that never overwrites what an interrupted run has kept.
func setAside(from, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return errors.Join(os.Remove(from), atomicfile.Sync(filepath.Dir(from)))
	}
	return move(from, to)
}

func moveEntries(from, to string, hidden []string, move func(from, to string) error) error {
	names, err := entries(from, hidden...)
	if err != nil || len(names) == 0 {
		return err
	}
	if err := atomicfile.MkdirAll(to, 0o700); err != nil {
		return err
	}
	for _, name := range names {
		if err := move(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
		step()
	}
	return nil
}
