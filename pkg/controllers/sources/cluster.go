package sources

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/signing"
)

const (
	// recordsSecret has a copy of each source's record. It tells a new leader, and a device restored from a backup, which bundle
	// the objects are from, and so which are older.
	recordsSecret  = "lite-sources"
	recordsTimeout = 30 * time.Second
)

// adopt takes the cluster's record if that is the later one.
func (s *source) adopt(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, recordsTimeout)
	defer cancel()
	var shared record
	secret, err := s.Secrets.Get(ctx, recordsSecret, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	} else if err == nil && json.Unmarshal(secret.Data[s.store.id], &shared) == nil && shared.Serial > s.record.Serial {
		s.record = shared
	}
	s.unshared = shared.Serial < s.record.Serial
	return nil
}

// save makes a record the source's.
func (s *source) save(ctx context.Context, r record) error {
	r.Serial++
	if err := s.store.save(r); err != nil {
		return err
	}
	s.record, s.unshared = r, true
	s.share(ctx)
	return nil
}

// share brings the cluster's copy up to date. Each poll tries again, as a bundle may be what mends the cluster.
func (s *source) share(ctx context.Context) {
	if !s.unshared {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, recordsTimeout)
	defer cancel()
	text, _ := json.Marshal(s.record) // it has been saved or read as JSON
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: recordsSecret}, Data: map[string][]byte{s.store.id: text}}
	patch, _ := json.Marshal(secret)
	_, err := s.Secrets.Patch(ctx, recordsSecret, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		_, err = s.Secrets.Create(ctx, secret, metav1.CreateOptions{})
	}
	if s.unshared = err != nil; s.unshared {
		s.Log.Warn("cannot tell the cluster which bundle is applied", "err", err)
	}
}

// recall fetches the bundles that another leader has taken. The source may have moved on from the one to run or to go back to.
func (s *source) recall(ctx context.Context) {
	keeper, keeps := s.origin.(bundle.Keeper)
	if !s.Shared || !keeps {
		return
	}
	for _, b := range slices.Compact([]*taken{s.record.current(), s.record.Good}) {
		if b == nil || b.ByHand || s.store.has(b) || slices.Contains(s.lost, b.Digest) {
			continue
		}
		err := s.fetchAgain(ctx, keeper, b)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bundle.ErrDamaged) || errors.As(err, new(bundle.Unverified)) {
			s.lost = append(s.lost, b.Digest)
			s.Log.Warn("cannot fetch a bundle that another server has taken", "digest", b.Digest, "err", err)
		}
	}
}

func (s *source) fetchAgain(ctx context.Context, keeper bundle.Keeper, b *taken) error {
	keys, err := signing.ReadKeys(s.PublicKeys)
	if err != nil {
		return bundle.Refusef("%v", err) // the poll tells of it
	}
	offer, err := keeper.Recall(b.Digest)
	if err != nil {
		return err
	}
	defer offer.Close()
	if _, err := offer.Describe(ctx, keys); err != nil {
		return err
	}
	staged, err := s.store.stage()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staged) }() // tidy tries again
	if err := offer.Unpack(ctx, staged); err != nil {
		return err
	} else if err := s.store.keep(staged, b); err != nil {
		return err
	}
	return s.show()
}
