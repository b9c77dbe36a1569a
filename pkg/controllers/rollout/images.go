package rollout

import (
	"cmp"
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/distribution/reference"
	"github.com/fsnotify/fsnotify"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/credentialprovider"
	pullsecrets "k8s.io/kubernetes/pkg/credentialprovider/secrets"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/oci/registries"
)

// images knows what tags point to. It watches and polls only while a workload asks.
type images struct {
	Options
	ctx     context.Context
	changed func()

	// local is nil until a pass needs it, and unwatch while nothing is watched.
	local   map[string]LocalImage
	stale   atomic.Bool
	unwatch context.CancelFunc
	asked   bool
	tags    map[tagRef]*tag
}

// LocalImage is one of the images directory, or a module of a bundle.
type LocalImage struct {
	ID string
	// Unpacked is zero unless it is a bundle's.
	Unpacked time.Time
}

// sameBundle bounds the time between a bundle's change to a pod template, and the import of its module.
const sameBundle = time.Minute

// tagRef is an image as one set of credentials sees it. secrets has commas between names.
type tagRef struct{ image, namespace, account, secrets string }

type tag struct {
	used   bool
	stop   context.CancelFunc
	answer atomic.Pointer[answer]
}

type answer struct{ digest, failure string }

func newImages(ctx context.Context, o Options, changed func()) *images {
	return &images{Options: o, ctx: ctx, changed: changed, tags: map[tagRef]*tag{}}
}

func (m *images) observe(w workload, templated time.Time, now *observed) {
	if m.asked = true; m.unwatch == nil {
		m.watchLocal()
	}
	if m.stale.Swap(false) || m.local == nil {
		m.local = m.Local()
	}
	now.Images = map[string]string{}
	for _, image := range w.images() {
		name, err := reference.ParseDockerRef(image)
		switch _, isTag := name.(reference.Tagged); {
		case err != nil || !isTag:
		case m.local[name.String()].ID != "":
			local := m.local[name.String()]
			now.Images[image] = filePrefix + local.ID
			// A pull of a module imports it first.
			now.started[image] = !local.Unpacked.IsZero() && templated.After(local.Unpacked) && time.Since(templated) < sameBundle &&
				w.alwaysPulls(image)
		case reference.Domain(name) == "localhost":
			now.Images[image] = ""
		default:
			now.Images[image] = m.digestOf(name, w)
		}
	}
}

// watchLocal also looks now and then, for a directory that is missing or has been replaced.
func (m *images) watchLocal() {
	ctx, cancel := context.WithCancel(m.ctx)
	m.unwatch = cancel
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		watcher = &fsnotify.Watcher{} // with no events
	} else {
		_ = watcher.Add(m.LocalDir)
		context.AfterFunc(ctx, func() { _ = watcher.Close() })
	}
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-watcher.Events:
			case <-watcher.Errors: //nolint:errcheck // events were lost, so look again
			case <-time.After(time.Minute):
			}
			m.stale.Store(true)
			m.changed()
		}
	}()
}

func (m *images) digestOf(name reference.Named, w workload) string {
	var secrets []string
	for _, s := range w.template.Spec.ImagePullSecrets {
		secrets = append(secrets, s.Name)
	}
	ref := tagRef{name.String(), w.GetNamespace(), cmp.Or(w.template.Spec.ServiceAccountName, "default"), strings.Join(secrets, ",")}
	t := m.tags[ref]
	if t == nil {
		ctx, cancel := context.WithCancel(m.ctx)
		t = &tag{stop: cancel}
		t.answer.Store(&answer{})
		m.tags[ref] = t
		go m.poll(ctx, name, ref, t)
	}
	t.used = true
	return t.answer.Load().digest
}

func (m *images) poll(ctx context.Context, name reference.Named, ref tagRef, t *tag) {
	for {
		digest, err := m.resolve(ctx, name, ref)
		now := answer{digest: digest}
		if err != nil {
			now.failure = err.Error()
		}
		if *t.answer.Swap(&now) != now {
			m.changed()
		}
		if !channel.Sleep(ctx, m.Interval*4/5+rand.N(m.Interval*2/5)) {
			return
		}
	}
}

func (m *images) resolve(ctx context.Context, name reference.Named, ref tagRef) (_ string, failure error) {
	for _, credential := range m.credentials(ctx, name, ref) {
		pull, err := m.Registries.Open(reference.Domain(name), credential, false)
		if err != nil {
			return "", err
		}
		digest, err := pull.Resolve(ctx, name)
		if pull.Close(); err == nil {
			return digest.String(), nil
		}
		failure = err
	}
	return "", failure
}

// credentials are those that the kubelet would try, or one that is empty.
func (m *images) credentials(ctx context.Context, name reference.Named, ref tagRef) (all []registries.Credential) {
	core, names := m.Client.CoreV1(), strings.FieldsFunc(ref.secrets, func(r rune) bool { return r == ',' })
	if len(names) == 0 {
		if account, err := core.ServiceAccounts(ref.namespace).Get(ctx, ref.account, metav1.GetOptions{}); err == nil {
			for _, s := range account.ImagePullSecrets {
				names = append(names, s.Name)
			}
		}
	}
	var secrets []corev1.Secret
	for _, name := range names {
		if s, err := core.Secrets(ref.namespace).Get(ctx, name, metav1.GetOptions{}); err == nil {
			secrets = append(secrets, *s)
		}
	}
	if keyring, err := pullsecrets.MakeDockerKeyring(secrets, &credentialprovider.BasicDockerKeyring{}); err == nil {
		found, _ := keyring.Lookup(name.Name())
		for _, c := range found {
			all = append(all, registries.Credential{Username: c.Username, Password: c.Password})
		}
	}
	if len(all) == 0 {
		return []registries.Credential{{}}
	}
	return all
}

// endPass stops what no workload has asked for, and returns the polls that fail.
func (m *images) endPass() (warnings []string) {
	if !m.asked && m.unwatch != nil {
		m.unwatch()
		m.unwatch, m.local = nil, nil
	}
	m.asked = false
	for ref, t := range m.tags {
		if !t.used {
			t.stop()
			delete(m.tags, ref)
		} else if failure := t.answer.Load().failure; failure != "" {
			warnings = append(warnings, "cannot tell whether the image "+ref.image+" has changed: "+failure)
		}
		t.used = false
	}
	return warnings
}
