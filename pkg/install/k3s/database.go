//go:build linux

package k3s

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	_ "k8s.io/kubernetes/pkg/controlplane" // fills that scheme, as for the server

	"github.com/lite/lite/pkg/datastore/sqlite"
	"github.com/lite/lite/pkg/manifest/parse"
)

const (
	registry        = "/registry/"
	encryptedPrefix = "k8s:enc:"
	protobufPrefix  = "k8s\x00"
)

// object is one that k3s has stored. Only its metadata is kept decoded.
type object struct {
	key      string
	revision int64
	value    []byte

	kind parse.Kind
	metav1.ObjectMeta
	// dropped says what it belonged to, if it does not carry over.
	dropped string
}

func (o *object) String() string {
	return parse.Key{Kind: o.kind, Namespace: o.Namespace, Name: o.Name}.String()
}

func (i *importer) readObjects(ctx context.Context) (err error) {
	path := i.server("db", "state.db")
	if wal, err := os.Stat(path + "-wal"); err == nil && wal.Size() > 0 {
		// SQLite cannot read a log without writing beside it. /tmp may be in memory.
		scratch, err := os.MkdirTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "lite-import-")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(scratch) }()
		if err := run(ctx, "cp", "-L", path, path+"-wal", scratch); err != nil {
			return fmt.Errorf("%w: set TMPDIR to a directory with room for k3s's database", err)
		}
		path = filepath.Join(scratch, "state.db")
	}
	i.revision, err = sqlite.ReadKine(ctx, path, func(row sqlite.Entry) error {
		// The allocators' ranges are rebuilt from the Services, and the others are k3s's own.
		if !strings.HasPrefix(row.Key, registry) || row.Key == registry+"health" || strings.HasPrefix(row.Key, registry+"ranges/") {
			return nil
		}
		o := &object{key: row.Key, revision: row.Revision, value: row.Value}
		i.objects = append(i.objects, o)
		if bytes.HasPrefix(o.value, []byte(encryptedPrefix)) {
			return nil
		}
		return o.index()
	})
	if err != nil {
		return fmt.Errorf("reading %s: %w", i.server("db", "state.db"), err)
	}
	return nil
}

// decrypt uses upstream's own providers, with k3s's keys or the user's.
func (i *importer) decrypt(ctx context.Context) error {
	path := i.server("cred", "encryption-config.json")
	for _, arg := range i.flags["kube-apiserver-arg"] {
		if own, found := strings.CutPrefix(strings.TrimLeft(arg, "-"), ownEncryption+"="); found {
			path = own
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var keys encryptionconfig.StaticTransformers
	for _, o := range i.objects {
		if !bytes.HasPrefix(o.value, []byte(encryptedPrefix)) {
			continue
		}
		if keys == nil {
			loaded, err := encryptionconfig.LoadEncryptionConfig(ctx, path, false, "")
			if err != nil {
				return fmt.Errorf("k3s's Secrets are encrypted, and their keys cannot be read: %w", err)
			}
			keys = loaded.Transformers
		}
		plain, _, err := keys.TransformerForResource(resourceOf(o.key)).TransformFromStorage(ctx, o.value, value.DefaultContext(o.key))
		if err != nil {
			return fmt.Errorf("the keys in %s do not decrypt %s (%w): start k3s, and delete or write that object again", path, o.key, err)
		}
		o.value = plain
		if err := o.index(); err != nil {
			return err
		}
	}
	return nil
}

// resourceOf is right for Secrets, ConfigMaps and custom resources, which are what people encrypt.
func resourceOf(key string) schema.GroupResource {
	first, rest, _ := strings.Cut(strings.TrimPrefix(key, registry), "/")
	if resource, _, _ := strings.Cut(rest, "/"); strings.Contains(first, ".") {
		return schema.GroupResource{Group: first, Resource: resource}
	}
	return schema.GroupResource{Resource: first}
}

// schemeOf returns the one by which the server decodes a group, or nil for a custom resource.
func schemeOf(group string) *runtime.Scheme {
	for _, scheme := range []*runtime.Scheme{legacyscheme.Scheme, extensions.Scheme, aggregator.Scheme} {
		if scheme.IsGroupRegistered(group) {
			return scheme
		}
	}
	return nil
}

// index reads the kind and the metadata. It drops what is in a form that Kubernetes has since removed.
func (o *object) index() error {
	decoded, err := o.decode()
	if runtime.IsNotRegisteredError(err) {
		o.dropped = removedKinds
		_, o.Name, _ = strings.Cut(strings.TrimPrefix(o.key, registry), "/")
		return nil
	}
	var accessor metav1.Object
	if err == nil {
		accessor, err = meta.Accessor(decoded)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be decoded (%w): start k3s, and delete that object", o.key, err)
	}
	o.ObjectMeta = meta.AsPartialObjectMetadata(accessor).ObjectMeta
	o.ManagedFields = accessor.GetManagedFields()
	return nil
}

// decode returns the object in the version that it is stored in. It also sets its kind.
func (o *object) decode() (runtime.Object, error) {
	var envelope runtime.Unknown
	isProtobuf := bytes.HasPrefix(o.value, []byte(protobufPrefix))
	if isProtobuf {
		if err := envelope.Unmarshal(o.value[len(protobufPrefix):]); err != nil {
			return nil, err
		}
	} else if err := json.Unmarshal(o.value, &envelope.TypeMeta); err != nil {
		return nil, err
	}
	gvk := envelope.GroupVersionKind()
	o.kind = parse.Kind(gvk.GroupKind())
	scheme := schemeOf(gvk.Group)
	switch {
	case isProtobuf:
		scheme = cmp.Or(scheme, legacyscheme.Scheme)
		return runtime.Decode(protobuf.NewSerializer(scheme, scheme), o.value)
	case scheme != nil && !scheme.Recognizes(gvk):
		return nil, runtime.NewNotRegisteredErrForKind("", gvk)
	}
	decoded := &unstructured.Unstructured{}
	return decoded, decoded.UnmarshalJSON(o.value)
}

// view decodes the object into a type of its kind and version, or into a part of one.
func view[T any](o *object) (*T, error) {
	decoded, err := o.decode()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	text, err := json.Marshal(decoded)
	typed := new(T)
	if err := cmp.Or(err, json.Unmarshal(text, typed)); err != nil {
		return nil, fmt.Errorf("%s: %w", o, err)
	}
	return typed, nil
}

// store writes the metadata back into the value, after any other change. The value keeps its encoding and its version.
func (o *object) store(change func(runtime.Object)) error {
	decoded, err := o.decode()
	if err != nil {
		return fmt.Errorf("%s: %w", o, err)
	}
	change(decoded)
	accessor, err := meta.Accessor(decoded)
	if err != nil {
		return err
	}
	accessor.SetLabels(o.Labels)
	accessor.SetAnnotations(o.Annotations)
	accessor.SetFinalizers(o.Finalizers)
	accessor.SetManagedFields(o.ManagedFields)
	if _, isJSON := decoded.(*unstructured.Unstructured); isJSON {
		o.value, err = json.Marshal(decoded)
	} else {
		o.value, err = runtime.Encode(protobuf.NewSerializer(nil, nil), decoded)
	}
	return err
}
