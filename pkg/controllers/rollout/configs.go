package rollout

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// keySecret, in kube-system, has the key of the sums. Whoever can read only workloads cannot try a guess against them.
const keySecret = "lite-roll-on"

// configs sums up the content of ConfigMaps and Secrets, and reads each version once.
type configs struct {
	client     kubernetes.Interface
	configMaps corelisters.ConfigMapLister
	secrets    corelisters.SecretLister
	key        []byte
	// known holds the sums of the last pass, and used those of this one.
	known, used map[types.UID]summed
}

type summed struct {
	sum string
	// read is the resource version that was read, and changed the first one seen with this sum.
	read, changed uint64
}

func newConfigs(o Options) *configs {
	core := o.Caches.Core().V1()
	return &configs{
		client: o.Client, configMaps: core.ConfigMaps().Lister(), secrets: core.Secrets().Lister(), used: map[types.UID]summed{},
	}
}

func (c *configs) endPass() { c.known, c.used = c.used, map[types.UID]summed{} }

func (c *configs) loadKey(ctx context.Context) error {
	secrets := c.client.CoreV1().Secrets(metav1.NamespaceSystem)
	stored, err := secrets.Get(ctx, keySecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored, err = secrets.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: keySecret}, Immutable: new(true), Data: map[string][]byte{"key": []byte(rand.Text())},
		}, metav1.CreateOptions{})
	}
	if err != nil {
		return fmt.Errorf("the Secret kube-system/%s: %w", keySecret, err)
	} else if len(stored.Data["key"]) < 16 {
		return fmt.Errorf("the Secret kube-system/%s has no key: delete it", keySecret)
	}
	c.key = stored.Data["key"]
	return nil
}

// observe takes the resource version at which the workload's template last changed, or 0.
func (c *configs) observe(ctx context.Context, w workload, templated uint64, asReloader bool) (observed, error) {
	if c.key == nil {
		if err := c.loadKey(ctx); err != nil {
			return observed{}, err
		}
	}
	now := observed{seen{Key: c.sum("", nil, nil)[:8], Configs: map[string]string{}}, map[string]bool{}}
	for ref, required := range w.configs() {
		cached, err := c.cached(w.GetNamespace(), ref)
		switch {
		case err != nil && required:
			now.Configs[ref.String()] = "" // new pods could not start
		case err != nil:
			now.Configs[ref.String()] = absent
		case !asReloader || cached.GetAnnotations()[annotationIgnore] != "true":
			s, err := c.of(ctx, ref.kind, cached)
			if err != nil {
				return observed{}, err
			}
			now.Configs[ref.String()], now.started[ref.String()] = s.sum, s.changed < templated
		}
	}
	return now, nil
}

func (c *configs) cached(namespace string, ref configRef) (metav1.Object, error) {
	if ref.kind == secret {
		return c.secrets.Secrets(namespace).Get(ref.name)
	}
	return c.configMaps.ConfigMaps(namespace).Get(ref.name)
}

func (c *configs) of(ctx context.Context, kind string, cached metav1.Object) (summed, error) {
	s := cmp.Or(c.used[cached.GetUID()], c.known[cached.GetUID()])
	if s.read < versionOf(cached) {
		// The name keeps anyone who may write one Secret from trying guesses at another with it.
		core, name, sum := c.client.CoreV1(), kind+"/"+cached.GetNamespace()+"/"+cached.GetName(), ""
		if kind == secret {
			read, err := core.Secrets(cached.GetNamespace()).Get(ctx, cached.GetName(), metav1.GetOptions{})
			if err != nil {
				return s, err
			}
			sum, s.read = c.sum(name, nil, read.Data), versionOf(read)
		} else {
			read, err := core.ConfigMaps(cached.GetNamespace()).Get(ctx, cached.GetName(), metav1.GetOptions{})
			if err != nil {
				return s, err
			}
			sum, s.read = c.sum(name, read.Data, read.BinaryData), versionOf(read)
		}
		if sum != s.sum {
			s.sum, s.changed = sum, s.read
		}
	}
	c.used[cached.GetUID()] = s
	return s, nil
}

func (c *configs) sum(name string, text map[string]string, binary map[string][]byte) string {
	mac := hmac.New(sha256.New, c.key)
	// Neither a hash nor these types can fail.
	_ = json.NewEncoder(mac).Encode(struct {
		Name   string
		Text   map[string]string `json:",omitempty"`
		Binary map[string][]byte `json:",omitempty"`
	}{name, text, binary})
	return hex.EncodeToString(mac.Sum(nil)[:8])
}
