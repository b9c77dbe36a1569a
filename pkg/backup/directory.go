package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"filippo.io/age"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/ioerr"
)

// reserve is the room that a scheduled backup leaves free.
const reserve = 64 << 20

var archiveName = regexp.MustCompile(`^lite-([0-9]{1,18})-[a-z]+\.tar\.gz(\.age)?$`)

// Entry is an archive in the backup directory.
type Entry struct {
	// Sequence orders backups, as the clock of a small device cannot.
	Sequence  int64  `json:"sequence,omitempty"`
	Path      string `json:"path"`
	SizeBytes int64  `json:"sizeBytes"`
	Header
	// Copy is known only of a backup that has just been taken, and so is SentBytes of one in S3.
	Copy      Copy  `json:"copy,omitzero"`
	SentBytes int64 `json:"sentBytes,omitempty"`
	// Encrypted means that it takes an age key to read.
	Encrypted bool `json:"encrypted,omitempty"`
	// Problem says why the header could not be read.
	Problem string `json:"problem,omitempty"`
}

// List returns the backups of a server with this setup, oldest first. It reads
// only their headers.
func (s Setup) List(dataDir datadir.Dir) ([]Entry, error) {
	dir := s.Dir(dataDir)
	names, err := entries(dir)
	if err != nil {
		return nil, fmt.Errorf("listing backups: %w", ioerr.Explain(err))
	}
	list := []Entry{}
	for _, name := range names {
		match := archiveName.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		e := Entry{Path: filepath.Join(dir, name), Encrypted: match[2] != ""}
		e.Sequence, _ = strconv.ParseInt(match[1], 10, 64) // The pattern admits only numbers that fit.
		e.Header, err = readHeader(e.Path, dataDir)
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			return nil, fmt.Errorf("listing backups: %w", ioerr.Explain(err))
		} else if err != nil {
			e.Problem = err.Error()
		}
		if info, err := os.Stat(e.Path); err == nil {
			e.SizeBytes = info.Size()
		}
		list = append(list, e)
	}
	slices.SortStableFunc(list, func(a, b Entry) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return list, nil
}

func readHeader(path string, dir datadir.Dir) (h Header, err error) {
	err = withOwn(path, dir, func(a *Archive) error {
		return a.read(context.Background(), func(r *archiveReader) error { h = r.header; return nil })
	})
	return h, err
}

// Own lists the backups of this cluster, newest first. A cluster that starts
// afresh must neither rotate out nor fall back on those of an earlier one.
func (s Setup) Own(dataDir datadir.Dir) ([]Entry, error) {
	list, err := s.List(dataDir)
	cluster := clusterID(dataDir)
	if cluster == "" && err == nil {
		err = ioerr.OutOfDescriptors()
	}
	list = slices.DeleteFunc(list, func(e Entry) bool { return e.Problem != "" || e.Cluster != cluster })
	slices.Reverse(list)
	return list, err
}

// Create adds a backup to the backup directory, and reads it back.
func (s Source) Create(ctx context.Context, kind Kind, content Content, progress Progress) (e Entry, err error) {
	dir := s.Dir(s.DataDir)
	if err := atomicfile.MkdirAll(dir, 0o700); err != nil {
		return Entry{}, fmt.Errorf("creating the backup directory: %w: make it writable or pass another --backup-dir", err)
	}
	list, err := s.List(s.DataDir)
	if err != nil {
		return Entry{}, err
	}
	e.Sequence, e.Encrypted = 1, s.encryptsIn(dir, s.DataDir)
	if len(list) > 0 {
		e.Sequence = list[len(list)-1].Sequence + 1
	}
	suffix, places, recipients := Suffix, []string{dir}, []age.Recipient(nil)
	if e.Encrypted {
		own, err := ownRecipient(s.DataDir)
		if err != nil {
			return Entry{}, err
		}
		if recipients, err = s.recipients(); err != nil {
			return Entry{}, err
		}
		suffix, places, recipients = Suffix+EncryptedSuffix, s.scratchDirs(s.DataDir), append(recipients, own)
	}
	c, err := s.survey(ctx, kind, content)
	if err != nil {
		return Entry{}, err
	}
	if err := s.checkSpace(ctx, dir, c); err != nil {
		return Entry{}, err
	}

	// The name is fixed so that the next backup clears what a crash left.
	temporary := filepath.Join(dir, ".backup-"+clusterID(s.DataDir)+".tmp")
	_ = os.Remove(temporary) // If it stays, creating it fails below.
	defer func() { _ = os.Remove(temporary) }()
	err = createFile(temporary, func(w io.Writer) error {
		if err := s.snapshot(ctx, c, places, progress); err != nil {
			return err
		}
		c.recipients = recipients
		return c.Write(ctx, w, progress)
	})
	if err != nil {
		return Entry{}, err
	}
	if err := verifyOwn(ctx, temporary, s.DataDir); err != nil {
		return Entry{}, err
	}
	info, err := os.Stat(temporary)
	if err != nil {
		return Entry{}, err
	}
	e.Header, e.Copy, e.SizeBytes = c.Header, c.Copy, info.Size()
	if len(c.Copy.Faults) > 0 {
		kind = partial
	}
	e.Path = filepath.Join(dir, fmt.Sprintf("lite-%06d-%s%s", e.Sequence, kind, suffix))
	return e, publish(temporary, e.Path)
}

// checkSpace refuses a backup that could fill the file system of dir: at worst
// it needs the size of the database twice, for the snapshot and for the archive.
func (s Source) checkSpace(ctx context.Context, dir string, c *Capture) error {
	used, err := s.Store.UsedBytes(ctx)
	if err != nil {
		return err
	}
	need := 2*used + c.Header.VolumeBytes + c.Header.DataBytes
	for _, m := range c.members {
		need += m.size
	}
	if c.Header.Kind == Scheduled {
		need += reserve
	}
	return needSpace(dir, need)
}

// prune deletes all but the newest keep backups of a kind. It spares the newest whole one, which a failing disk would rotate out.
func (s Source) prune(kind Kind, keep int) error {
	list, err := s.Own(s.DataDir)
	if err != nil {
		return err
	}
	list = slices.DeleteFunc(list, func(e Entry) bool { return e.Kind != kind })
	var errs []error
	whole := slices.IndexFunc(list, func(e Entry) bool { return !strings.Contains(filepath.Base(e.Path), string(partial)) })
	for i, e := range list {
		if i >= keep && i != whole {
			errs = append(errs, os.Remove(e.Path))
		}
	}
	return errors.Join(errs...)
}
