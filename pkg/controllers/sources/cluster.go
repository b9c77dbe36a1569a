package sources

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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
