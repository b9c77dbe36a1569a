package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

// The ledger is in Secrets because it holds hashes of objects that may be Secrets.
// The version in its key lets a later format stand beside this one.
const (
	ledgerName = "lite-manifests"
	ledgerType = "lite.internal/manifests"
	ledgerKey  = "v1.json"
	// ledgerPageSize bounds the entries of Once in one Secret. The first is ledgerName, and the next have -1, -2 and so on.
	ledgerPageSize = 256 << 10
)

// Ledger is the little that lite must remember beyond the marks on objects.
// Losing it costs no data: lite then holds what it would have pruned.
type Ledger struct {
	// Resources are the kinds among which lite looks for its objects.
	Resources []Resource `json:"resources,omitempty"`
	// Holds are the directories from which nothing is pruned.
	Holds map[string]plan.Reason `json:"holds,omitempty"`
	// Mounts are the mount points on which each directory depended.
	Mounts map[string][]string `json:"mounts,omitempty"`
	// Once maps each apply-once object to the hash that was applied.
	Once map[string]string `json:"once,omitempty"`
	// Server is the one whose directories were applied last, if there can be several.
	Server string `json:"server,omitempty"`
}

// Pages is a ledger as it is stored, one Ledger to a Secret. All but the first have only Once.
type Pages []Ledger

// ErrNoLedger means that there is no ledger, or none that can be understood.
var ErrNoLedger = errors.New("no ledger")

func pageName(i int) string {
	if i == 0 {
		return ledgerName
	}
	return ledgerName + "-" + strconv.Itoa(i)
}

// LoadLedger reads the ledger.
func (c *Client) LoadLedger(ctx context.Context) (Pages, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var pages Pages
	for {
		name := pageName(len(pages))
		secret, err := c.core.Secrets(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("reading the Secret %s/%s: %w", metav1.NamespaceSystem, name, err)
		}
		var page Ledger
		switch {
		case err == nil && json.Unmarshal(secret.Data[ledgerKey], &page) == nil:
			pages = append(pages, page)
		case pages == nil:
			return nil, ErrNoLedger
		default:
			return pages, nil
		}
	}
}

// Ledger joins the pages.
func (p Pages) Ledger() (ledger Ledger) {
	once := map[string]string{}
	for _, page := range slices.Backward(p) {
		ledger = page
		maps.Copy(once, page.Once)
	}
	ledger.Once = once
	return ledger
}

// With returns the pages that store a ledger in place of p. An entry stays on its page, so a crash between the writes
// of two pages loses none.
func (p Pages) With(ledger Ledger) Pages {
	left := maps.Clone(ledger.Once)
	next := make(Pages, max(1, len(p)))
	next[0] = ledger
	for i := 0; i < len(next); i++ {
		next[i].Once = map[string]string{}
		if i < len(p) {
			for key := range p[i].Once {
				if hash, stays := left[key]; stays {
					next[i].Once[key] = hash
					delete(left, key)
				}
			}
		}
	}
	keys := slices.Sorted(maps.Keys(left))
	for i := 0; len(keys) > 0; i++ {
		if i == len(next) {
			next = append(next, Ledger{Once: map[string]string{}})
		}
		for size := len(next[i].encode()); size < ledgerPageSize && len(keys) > 0; keys = keys[1:] {
			next[i].Once[keys[0]] = left[keys[0]]
			size += len(keys[0]) + len(left[keys[0]]) + len(`"":"",`)
		}
	}
	for len(next) > 1 && len(next[len(next)-1].Once) == 0 {
		next = next[:len(next)-1]
	}
	return next
}

func (l Ledger) encode() []byte {
	data, _ := json.Marshal(l) // Text, lists and maps of text always encode.
	return data
}

// Equal reports whether two ledgers are stored alike. None is like an empty one.
func (p Pages) Equal(other Pages) bool {
	for i := range max(len(p), len(other)) {
		if !p.samePage(other, i) {
			return false
		}
	}
	return true
}

func (p Pages) samePage(other Pages, i int) bool {
	var a, b Ledger
	if i < len(p) {
		a = p[i]
	}
	if i < len(other) {
		b = other[i]
	}
	sameOnce := maps.Equal(a.Once, b.Once)
	a.Once, b.Once = nil, nil
	return sameOnce && slices.Equal(a.encode(), b.encode())
}

// SaveLedger writes the pages that differ from those stored.
func (c *Client) SaveLedger(ctx context.Context, stored, pages Pages) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	secrets := c.core.Secrets(metav1.NamespaceSystem)
	for i, page := range pages {
		if i < len(stored) && pages.samePage(stored, i) {
			continue
		}
		secret := corev1ac.Secret(pageName(i), metav1.NamespaceSystem).
			WithType(corev1.SecretType(ledgerType)).
			WithData(map[string][]byte{ledgerKey: page.encode()})
		if _, err := secrets.Apply(ctx, secret, metav1.ApplyOptions{FieldManager: FieldManager, Force: true}); err != nil {
			return fmt.Errorf("writing the Secret %s/%s: %w", metav1.NamespaceSystem, pageName(i), err)
		}
	}
	for i := len(stored) - 1; i >= len(pages); i-- {
		if err := secrets.Delete(ctx, pageName(i), metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("deleting the Secret %s/%s: %w", metav1.NamespaceSystem, pageName(i), err)
		}
	}
	return nil
}
