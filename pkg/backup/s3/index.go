package s3

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lite/lite/pkg/channel"
)

const (
	chunksDir   = "chunks"
	indexFormat = 1
	// mostListed bounds the answer about a folder that a whole fleet shares.
	mostListed = 20
	// A restore of hours must outlast a link that drops.
	readTries, readPause = 6, 5 * time.Second
)

var (
	indexName = regexp.MustCompile(`^([0-9]{1,18})\.json$`)
	chunkName = regexp.MustCompile(`^[0-9a-f]{32}$`)
	dirName   = regexp.MustCompile(`^[0-9a-f]{12}(-[0-9a-f]+)?/$`)
)

// Index describes one stream.
type Index struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	Host    string    `json:"host"`
	Version string    `json:"version"`
	// Fingerprint is equal for streams that are as good as each other.
	Fingerprint string   `json:"fingerprint"`
	Bytes       int64    `json:"bytes"`
	Chunks      []string `json:"chunks"`
	// Partial means that the stream lacks something which it should have.
	Partial bool `json:"partial,omitempty"`

	// Sequence orders them, as the clock of a small device cannot.
	Sequence int64  `json:"-"`
	URL      string `json:"-"`
	dir      string
}

func indexKey(dir string, sequence int64) string {
	return path.Join(dir, fmt.Sprintf("%06d.json", sequence))
}

func sequencesAmong(names []string) (sequences []int64) {
	for _, name := range names {
		if match := indexName.FindStringSubmatch(name); match != nil {
			n, _ := strconv.ParseInt(match[1], 10, 64) // The pattern admits only numbers that fit.
			sequences = append(sequences, n)
		}
	}
	slices.Sort(sequences)
	return sequences
}

// errUnreadable is wrapped by the error about an index that has arrived and makes no sense.
var errUnreadable = errors.New("is not the index of a backup that this lite can read")

func (b *Bucket) index(ctx context.Context, dir string, sequence int64) (i Index, err error) {
	key := indexKey(dir, sequence)
	data, err := b.get(ctx, key)
	if err != nil {
		return i, err
	}
	if json.Unmarshal(data, &i) != nil || i.Format != indexFormat || slices.ContainsFunc(i.Chunks, isNoChunk) {
		return i, fmt.Errorf("%s %w: use a newer lite, or delete it", b.url(key), errUnreadable)
	}
	i.Sequence, i.URL, i.dir = sequence, b.url(key), dir
	return i, nil
}

func isNoChunk(name string) bool { return !chunkName.MatchString(name) }

// List returns the indexes in a directory of the folder, oldest first and without their chunks.
func (b *Bucket) List(ctx context.Context, dir string) (all []Index, err error) {
	dir = path.Join(b.folder, dir)
	names, err := b.list(ctx, dir)
	if err != nil {
		return nil, err
	}
	for _, sequence := range sequencesAmong(names) {
		i, err := b.index(ctx, dir, sequence)
		if err != nil {
			return nil, err
		}
		i.Chunks = nil
		all = append(all, i)
	}
	return all, nil
}

// Find takes the folder for an index, for a server's directory, or for a folder that has just one of those. It returns the newest.
func (b *Bucket) Find(ctx context.Context) (Index, error) {
	if named := sequencesAmong([]string{path.Base(b.folder)}); len(named) == 1 {
		return b.index(ctx, strings.TrimSuffix(path.Dir(b.folder), "."), named[0])
	}
	names, err := b.list(ctx, b.folder)
	if err != nil {
		return Index{}, err
	}
	if sequences := sequencesAmong(names); len(sequences) > 0 {
		newest, err := b.index(ctx, b.folder, slices.Max(sequences))
		if err != nil {
			return Index{}, err
		}
		return newest, b.checkWhole(ctx, newest)
	}
	dirs := slices.DeleteFunc(names, func(name string) bool { return !dirName.MatchString(name) })
	var found []Index
	for _, name := range dirs {
		dir := path.Join(b.folder, name)
		names, err := b.list(ctx, dir)
		if sequences := sequencesAmong(names); len(sequences) > 0 {
			var i Index
			i, err = b.index(ctx, dir, slices.Max(sequences))
			found = append(found, i)
		}
		if err != nil {
			return Index{}, err
		} else if len(found) == mostListed {
			break
		}
	}
	switch len(found) {
	case 0:
		return Index{}, fmt.Errorf("%s holds no backup: give the bucket and the folder that the device has in etcd-s3-bucket and "+
			"etcd-s3-folder", b.url(b.folder))
	case 1:
		return found[0], b.checkWhole(ctx, found[0])
	}
	slices.SortFunc(found, func(a, b Index) int { return cmp.Or(cmp.Compare(a.Host, b.Host), a.Created.Compare(b.Created)) })
	var choices strings.Builder
	for _, i := range found {
		fmt.Fprintf(&choices, "\n  %s  (%q, %d MiB, the newest of %s)", b.url(i.dir), i.Host, i.Bytes>>20, i.Created.Format(time.RFC3339))
	}
	return Index{}, fmt.Errorf("%s has the backups of %d clusters: name one, such as%s", b.url(b.folder), len(dirs), choices.String())
}

// checkWhole leaves it to a person to choose between the newest state and all of the data.
func (b *Bucket) checkWhole(ctx context.Context, newest Index) error {
	if !newest.Partial {
		return nil
	}
	names, err := b.list(ctx, newest.dir)
	if err != nil {
		return err
	}
	for _, sequence := range slices.Backward(sequencesAmong(names)) {
		if i, err := b.index(ctx, newest.dir, sequence); err != nil {
			return err
		} else if !i.Partial {
			return fmt.Errorf("the newest backup lacks some of the volumes' data: name the one to restore:\n"+
				"  %s  (whole, of %s)\n  %s  (partial, of %s)",
				i.URL, i.Created.Format(time.RFC3339), newest.URL, newest.Created.Format(time.RFC3339))
		}
	}
	return nil
}

// Read returns the stream's chunks one after another, each as unpack leaves it.
func (b *Bucket) Read(ctx context.Context, i Index, unpack func(io.Reader) (io.Reader, error)) io.Reader {
	return &reader{left: i.Chunks, current: bytes.NewReader(nil), fetch: func(name string) (io.Reader, error) {
		for try := 1; ; try++ {
			data, err := b.get(ctx, path.Join(i.dir, chunksDir, name))
			if err == nil {
				return unpack(bytes.NewReader(data))
			} else if try == readTries || isAnswer(err) || !channel.Sleep(ctx, readPause) {
				return nil, err
			}
		}
	}}
}

type reader struct {
	left    []string
	current io.Reader
	fetch   func(name string) (io.Reader, error)
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.current.Read(p)
	if err != io.EOF || len(r.left) == 0 {
		return n, err
	} else if n > 0 {
		return n, nil
	}
	next, err := r.fetch(r.left[0])
	if err != nil {
		return 0, err
	}
	r.current, r.left = next, r.left[1:]
	return r.Read(p)
}
