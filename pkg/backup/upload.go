package backup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/lite/lite/pkg/backup/s3"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/pki"
)

// RemoteDir is this server's directory in the folder. Servers that share a cluster each have their own, as each has its own volumes.
func RemoteDir(dir datadir.Dir) string {
	if id, err := os.ReadFile(dir.ServerID()); err == nil && dir.SharedWith() != "" {
		return clusterID(dir) + "-" + strings.TrimSpace(string(id))
	}
	return clusterID(dir)
}

// Upload is a request for a backup in S3.
type Upload struct {
	config.S3
	// Kind Scheduled sends none if the newest there is as good.
	Kind Kind
	// Retry sends all that it can before it quiesces a pod, so that a link which keeps dropping does not keep stopping a database.
	Retry bool
	// Lock, if set, is held while the store is read, and never while the link is waited for.
	Lock     sync.Locker
	Progress Progress
	OnSent   func(bytes int)
}

// NotPrunedError is about old backups, and comes with a new one that is good.
type NotPrunedError struct{ error }

// Upload sends a backup, and then deletes those past the retention.
func (s Source) Upload(ctx context.Context, u Upload) (e Entry, err error) {
	bucket, err := s3.Open(u.S3)
	if err != nil {
		return e, err
	}
	defer bucket.Close()
	w, err := s.newWriter(ctx, bucket)
	if err != nil {
		return e, err
	}
	w.OnSent = func(bytes int) {
		if e.SentBytes += int64(bytes); u.OnSent != nil {
			u.OnSent(bytes)
		}
	}
	index, whole, err := w.Newest(ctx)
	if err != nil {
		return e, err
	}
	c, err := s.captureFor(ctx, u, func(c *Capture) bool {
		return u.Kind != Scheduled || !whole || index.Fingerprint != w.Name([]byte(c.Header.Fingerprint))
	})
	if err != nil {
		return e, err
	}
	if c.snapshot != nil {
		defer func() { _ = c.snapshot.Close() }() // in case it was never written
		// With most of their data sent beforehand, pods are quiesced only for the rest.
		if err := w.Send(ctx, &s3.Index{}, func(to io.Writer) error { return c.rehearse(ctx, to, u.Retry) }); err != nil {
			return e, err
		}
		host, _ := os.Hostname() // it only helps a person to choose
		index = s3.Index{Created: c.Header.Created, Host: host, Version: s.Version, Fingerprint: w.Name([]byte(c.Header.Fingerprint))}
		if err := w.Send(ctx, &index, func(to io.Writer) error { return c.writeTar(ctx, to, u.Progress) }); err != nil {
			return e, err
		}
		if len(c.Copy.Faults) > 0 {
			index.Partial, index.Fingerprint = true, "" // the next one may do better
		}
		if err := w.Commit(ctx, &index); err != nil {
			return e, err
		}
	}
	e.Header, e.Copy, e.Encrypted = c.Header, c.Copy, true
	e.Sequence, e.Path, e.SizeBytes, e.Created = index.Sequence, index.URL, index.Bytes, index.Created
	if u.Retention > 0 {
		if err := w.Prune(ctx, u.Retention); err != nil {
			return e, NotPrunedError{fmt.Errorf("old backups in S3 are not deleted: %w", err)}
		}
	}
	return e, nil
}

// captureFor takes no snapshot of a backup that is not wanted.
func (s Source) captureFor(ctx context.Context, u Upload, wanted func(*Capture) bool) (*Capture, error) {
	if u.Lock != nil {
		u.Lock.Lock()
		defer u.Lock.Unlock()
	}
	content := WithConfig
	if u.Volumes {
		content = WithVolumes
	}
	c, err := s.survey(ctx, u.Kind, content)
	if err != nil || !wanted(c) {
		return c, err
	}
	return c, s.snapshot(ctx, c, s.scratchDirs(s.DataDir), u.Progress)
}

func (s Source) newWriter(ctx context.Context, bucket *s3.Bucket) (*s3.Writer, error) {
	recipients, err := s.recipients()
	if err != nil {
		return nil, err
	} else if len(recipients) == 0 {
		return nil, errors.New("backup-recipient is not set, and nothing goes to S3 unencrypted")
	}
	key, err := os.ReadFile(pki.In(s.DataDir.PKI()).ServerCA.Key)
	if err != nil {
		return nil, err
	}
	// Other recipients give other names, so no backup rests on a chunk that its own key cannot read.
	secret := sha256.Sum256(fmt.Appendf(key, "chunks for %q", s.Recipients))
	return bucket.NewWriter(ctx, RemoteDir(s.DataDir), secret, func(to io.Writer, chunk []byte) error {
		return pack(to, recipients, func(w io.Writer) error {
			_, err := w.Write(chunk)
			return err
		})
	})
}

// ListUploads returns this server's backups in S3, oldest first.
func ListUploads(ctx context.Context, settings config.S3, dir datadir.Dir) ([]Entry, error) {
	bucket, err := s3.Open(settings)
	if err != nil {
		return nil, err
	}
	indexes, err := bucket.List(ctx, RemoteDir(dir))
	list := []Entry{}
	for _, i := range indexes {
		kind := Kind("s3")
		if i.Partial {
			kind = partial
		}
		list = append(list, Entry{
			Sequence: i.Sequence, Path: i.URL, SizeBytes: i.Bytes, Encrypted: true,
			Header: Header{Format: format, Kind: kind, Created: i.Created, Version: i.Version},
		})
	}
	return list, err
}
