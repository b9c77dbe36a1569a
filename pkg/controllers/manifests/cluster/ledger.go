package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
)

// The ledger is a Secret because it holds hashes of objects that may be Secrets.
// The version in its key lets a later format stand beside this one.
const (
	ledgerName = "lite-manifests"
	ledgerType = "lite.internal/manifests"
	ledgerKey  = "v1.json"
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

// ErrNoLedger means that there is no ledger, or none that can be understood.
var ErrNoLedger = errors.New("no ledger")

// LoadLedger reads the ledger.
func (c *Client) LoadLedger(ctx context.Context) (Ledger, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	secret, err := c.core.Secrets(metav1.NamespaceSystem).Get(ctx, ledgerName, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return Ledger{}, fmt.Errorf("reading the Secret %s/%s: %w", metav1.NamespaceSystem, ledgerName, err)
	}
	var ledger Ledger
	if err != nil || json.Unmarshal(secret.Data[ledgerKey], &ledger) != nil {
		return Ledger{}, ErrNoLedger
	}
	return ledger, nil
}

// Encode returns the form in which the ledger is stored.
func (l Ledger) Encode() string {
	data, _ := json.Marshal(l) // Text, lists and maps of text always encode.
	return string(data)
}

// SaveLedger writes the ledger.
func (c *Client) SaveLedger(ctx context.Context, ledger Ledger) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	secret := corev1ac.Secret(ledgerName, metav1.NamespaceSystem).
		WithType(ledgerType).
		WithData(map[string][]byte{ledgerKey: []byte(ledger.Encode())})
	_, err := c.core.Secrets(metav1.NamespaceSystem).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: FieldManager, Force: true})
	if err != nil {
		return fmt.Errorf("writing the Secret %s/%s: %w", metav1.NamespaceSystem, ledgerName, err)
	}
	return nil
}
