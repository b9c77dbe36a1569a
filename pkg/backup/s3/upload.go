package s3

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"path"
	"slices"

	"github.com/restic/chunker"
)

// Chunks are 1.25 MiB on average.
const smallestChunk, largestChunk = 256 << 10, 4 << 20

// Writer adds streams to one directory. What an interrupted one has sent counts for the next.
type Writer struct {
	bucket *Bucket
	dir    string
	// secret names and cuts the chunks, so that neither a name nor a size tells what is in one.
	secret [sha256.Size]byte
	pack   func(to io.Writer, chunk []byte) error
	// OnSent, if set, is told the size of each chunk that has arrived.
	OnSent func(bytes int)

	sequences []int64
	present   map[string]bool
}

// NewWriter looks at what the directory has. Chunks are shared between the streams of one secret, which must all be packed alike.
func (b *Bucket) NewWriter(ctx context.Context, dir string, secret [sha256.Size]byte, pack func(io.Writer, []byte) error) (*Writer, error) {
	w := &Writer{bucket: b, dir: path.Join(b.folder, dir), secret: secret, pack: pack, present: map[string]bool{}}
	names, err := b.list(ctx, w.dir)
	if err != nil {
		return nil, err
	}
	w.sequences = sequencesAmong(names)
	chunks, err := b.list(ctx, path.Join(w.dir, chunksDir))
	for _, name := range slices.DeleteFunc(chunks, isNoChunk) {
		w.present[name] = true
	}
	return w, err
}

// Name is that of some content.
func (w *Writer) Name(content []byte) string {
	mac := hmac.New(sha256.New, w.secret[:])
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Newest returns the last stream, if there is one and it has all of its chunks.
func (w *Writer) Newest(ctx context.Context) (_ Index, whole bool, err error) {
	if len(w.sequences) == 0 {
		return Index{}, false, nil
	}
	i, err := w.bucket.index(ctx, w.dir, slices.Max(w.sequences))
	if errors.Is(err, errUnreadable) {
		return Index{}, false, nil
	}
	return i, err == nil && !slices.ContainsFunc(i.Chunks, func(name string) bool { return !w.present[name] }), err
}

// Send stores the chunks of what write writes, and adds them to an index. It holds one chunk in memory at a time.
func (w *Writer) Send(ctx context.Context, i *Index, write func(io.Writer) error) error {
	polynomial, err := chunker.DerivePolynomial(rand.NewChaCha8(w.secret))
	if err != nil {
		return err
	}
	s := &splitter{BaseChunker: chunker.NewBase(polynomial, chunker.WithBaseBoundaries(smallestChunk, largestChunk))}
	var packed bytes.Buffer
	s.emit = func(chunk []byte) error {
		name := w.Name(chunk)
		i.Chunks, i.Bytes = append(i.Chunks, name), i.Bytes+int64(len(chunk))
		if w.present[name] {
			return nil
		}
		packed.Reset()
		if err := w.pack(&packed, chunk); err != nil {
			return err
		}
		if err := w.bucket.put(ctx, path.Join(w.dir, chunksDir, name), packed.Bytes()); err != nil {
			return err
		}
		if w.present[name] = true; w.OnSent != nil {
			w.OnSent(packed.Len())
		}
		return nil
	}
	if err := write(s); err != nil || len(s.chunk) == 0 {
		return err
	}
	return s.emit(s.chunk)
}

type splitter struct {
	*chunker.BaseChunker
	chunk []byte
	emit  func([]byte) error
}

func (s *splitter) Write(p []byte) (int, error) {
	for rest := p; ; {
		cut := s.NextSplitPoint(rest)
		if cut < 0 {
			s.chunk = append(s.chunk, rest...)
			return len(p), nil
		}
		s.chunk, rest = append(s.chunk, rest[:cut]...), rest[cut:]
		if err := s.emit(s.chunk); err != nil {
			return 0, err
		}
		s.chunk = s.chunk[:0]
	}
}

// Commit makes a stream whose chunks have been sent the newest.
func (w *Writer) Commit(ctx context.Context, i *Index) error {
	i.Format, i.Sequence = indexFormat, slices.Max(append(w.sequences, 0))+1
	key := indexKey(w.dir, i.Sequence)
	data, err := json.Marshal(i)
	if err != nil {
		return err
	}
	if err := w.bucket.put(ctx, key, data); err != nil {
		return err
	}
	i.URL, w.sequences = w.bucket.url(key), append(w.sequences, i.Sequence)
	return nil
}

// Prune deletes all but the newest streams and the newest that is not partial, and then the chunks that none of those has.
func (w *Writer) Prune(ctx context.Context, keep int) error {
	var kept []int64
	needed, haveWhole := map[string]bool{}, false
	for _, sequence := range slices.Backward(w.sequences) {
		if len(kept) >= keep && haveWhole {
			break
		}
		i, err := w.bucket.index(ctx, w.dir, sequence)
		if err != nil {
			return err
		} else if len(kept) >= keep && i.Partial {
			continue
		}
		kept, haveWhole = slices.Insert(kept, 0, sequence), haveWhole || !i.Partial
		for _, name := range i.Chunks {
			needed[name] = true
		}
	}
	for _, sequence := range w.sequences {
		if slices.Contains(kept, sequence) {
			continue
		}
		if err := w.bucket.remove(ctx, indexKey(w.dir, sequence)); err != nil {
			return err
		}
	}
	w.sequences = kept
	for name := range w.present {
		if needed[name] {
			continue
		}
		if err := w.bucket.remove(ctx, path.Join(w.dir, chunksDir, name)); err != nil {
			return err
		}
		delete(w.present, name)
	}
	return nil
}
