package simulated

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/kubernetes/pkg/securitycontext"
	"k8s.io/kubernetes/pkg/util/parsers"
	"k8s.io/utils/ptr"
)

// The kubelet's reasons for a container to wait.
const (
	configError  = "CreateContainerConfigError"
	invalidImage = "InvalidImageName"
	crashLoop    = "CrashLoopBackOff"
)

// faults are what would keep a kubelet from starting a pod, in the kubelet's words.
type faults struct {
	mounts     []string
	containers map[string]*corev1.ContainerStateWaiting
}

// inspector looks up what a pod names. It asks the API, as a cache that lags would fail a pod whose Secret was made just before it.
type inspector struct {
	ctx    context.Context
	client typed.CoreV1Interface
	pod    *corev1.Pod
	// err is a lookup that failed, which says nothing about the pod.
	err error
}

// findFaults looks only at what has yet to start: a container that runs does not miss a Secret that is deleted.
func findFaults(ctx context.Context, client typed.CoreV1Interface, pod *corev1.Pod) (faults, error) {
	in, found := &inspector{ctx: ctx, client: client, pod: pod}, faults{containers: map[string]*corev1.ContainerStateWaiting{}}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	if !holds(pod.Status, corev1.PodReadyToStartContainers) {
		found.mounts = in.mounts(containers)
	}
	for _, c := range pod.Spec.EphemeralContainers {
		containers = append(containers, corev1.Container(c.EphemeralContainerCommon))
	}
	for _, c := range containers {
		was := lastStatus(pod, c.Name)
		if was.ContainerID == "" || was.Image != c.Image || was.State.Waiting != nil && was.State.Waiting.Reason != crashLoop {
			if fault := in.container(c); fault != nil {
				found.containers[c.Name] = fault
			}
		}
	}
	return found, in.err
}

func (in *inspector) container(c corev1.Container) *corev1.ContainerStateWaiting {
	images := []string{c.Image}
	for _, v := range in.pod.Spec.Volumes {
		if v.Image != nil && uses(c, v) {
			images = append(images, v.Image.Reference)
		}
	}
	for _, image := range images {
		if _, _, _, err := parsers.ParseImageName(image); err != nil {
			message := fmt.Sprintf("Failed to apply default image tag %q: %v", image, err)
			return &corev1.ContainerStateWaiting{Reason: invalidImage, Message: message}
		}
	}
	if err := in.environment(c); err != nil {
		return &corev1.ContainerStateWaiting{Reason: configError, Message: err.Error()}
	}
	security := securitycontext.DetermineEffectiveSecurityContext(in.pod, &c)
	if ptr.Deref(security.RunAsNonRoot, false) && ptr.Deref(security.RunAsUser, -1) == 0 {
		message := fmt.Sprintf("container's runAsUser breaks non-root policy (pod: %q, container: %s)", describe(in.pod), c.Name)
		return &corev1.ContainerStateWaiting{Reason: configError, Message: message}
	}
	return nil
}

// A reference names a ConfigMap or a Secret.
type reference struct {
	kind, name string
	optional   *bool
}

const configMap, secret = "ConfigMap", "Secret"

// rootCA is the ConfigMap in a token's volume. It is the cluster's to make, and may be a moment behind a new namespace.
const rootCA = "kube-root-ca.crt"

// missingKey returns the first of the keys that the object lacks, or an error if there is no such object.
// Only a volume can read a ConfigMap's binary data.
func (in *inspector) missingKey(ref reference, binary bool, keys ...string) (string, error) {
	if ptr.Deref(ref.optional, false) {
		return "", nil
	}
	has, err := in.keysOf(ref, binary)
	if apierrors.IsNotFound(err) || ref.name == "" {
		return "", fmt.Errorf("%s %q not found", strings.ToLower(ref.kind), ref.name)
	}
	if err != nil {
		in.err = err
	}
	if i := slices.IndexFunc(keys, func(key string) bool { return !slices.Contains(has, key) }); i >= 0 {
		return keys[i], nil
	}
	return "", nil
}

func (in *inspector) keysOf(ref reference, binary bool) ([]string, error) {
	if ref.kind == secret {
		object, err := in.client.Secrets(in.pod.Namespace).Get(in.ctx, ref.name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return slices.Collect(maps.Keys(object.Data)), nil
	}
	object, err := in.client.ConfigMaps(in.pod.Namespace).Get(in.ctx, ref.name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	keys := slices.Collect(maps.Keys(object.Data))
	if binary {
		keys = slices.AppendSeq(keys, maps.Keys(object.BinaryData))
	}
	return keys, nil
}

func (in *inspector) environment(c corev1.Container) error {
	for _, from := range c.EnvFrom {
		var err error
		if ref := from.ConfigMapRef; ref != nil {
			err = in.variables(reference{configMap, ref.Name, ref.Optional})
		} else if ref := from.SecretRef; ref != nil {
			err = in.variables(reference{secret, ref.Name, ref.Optional})
		}
		if err != nil {
			return err
		}
	}
	for _, variable := range c.Env {
		var err error
		from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if ref := from.ConfigMapKeyRef; ref != nil {
			err = in.variables(reference{configMap, ref.Name, ref.Optional}, ref.Key)
		} else if ref := from.SecretKeyRef; ref != nil {
			err = in.variables(reference{secret, ref.Name, ref.Optional}, ref.Key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (in *inspector) variables(ref reference, keys ...string) error {
	key, err := in.missingKey(ref, false, keys...)
	if key != "" {
		return fmt.Errorf("couldn't find key %s in %s %s/%s", key, ref.kind, in.pod.Namespace, ref.name)
	}
	return err
}

func uses(c corev1.Container, v corev1.Volume) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == v.Name }) ||
		slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == v.Name })
}

// mounts passes over a volume that no container uses, as the kubelet does.
func (in *inspector) mounts(containers []corev1.Container) (messages []string) {
	for _, v := range in.pod.Spec.Volumes {
		if !slices.ContainsFunc(containers, func(c corev1.Container) bool { return uses(c, v) }) {
			continue
		}
		if err := in.claim(v); err != nil {
			messages = append(messages, fmt.Sprintf("Unable to attach or mount volumes: "+
				"unmounted volumes=[%s], unattached volumes=[], failed to process volumes=[%[1]s]: %v", v.Name, err))
		} else if err := in.volume(v); err != nil {
			messages = append(messages, fmt.Sprintf("MountVolume.SetUp failed for volume %q : %v", v.Name, err))
		}
	}
	return messages
}

func (in *inspector) volume(v corev1.Volume) error {
	switch {
	case v.ConfigMap != nil:
		return in.files(reference{configMap, v.ConfigMap.Name, v.ConfigMap.Optional}, v.ConfigMap.Items)
	case v.Secret != nil:
		return in.files(reference{secret, v.Secret.SecretName, v.Secret.Optional}, v.Secret.Items)
	case v.Projected != nil:
		var errs []error
		for _, source := range v.Projected.Sources {
			if ref := source.ConfigMap; ref != nil && ref.Name != rootCA {
				errs = append(errs, in.files(reference{configMap, ref.Name, ref.Optional}, ref.Items))
			} else if ref := source.Secret; ref != nil {
				errs = append(errs, in.files(reference{secret, ref.Name, ref.Optional}, ref.Items))
			}
		}
		return utilerrors.NewAggregate(errs)
	}
	return nil
}

func (in *inspector) files(ref reference, items []corev1.KeyToPath) error {
	var keys []string
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	key, err := in.missingKey(ref, true, keys...)
	switch {
	case key == "":
		return err
	case ref.kind == secret:
		return fmt.Errorf("references non-existent secret key: %s", key)
	}
	return fmt.Errorf("configmap references non-existent config key: %s", key)
}

// claim matters for a pod that names its node. The scheduler holds any other back until its claims are bound.
func (in *inspector) claim(v corev1.Volume) error {
	var name string
	switch {
	case v.PersistentVolumeClaim != nil:
		name = v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		name = ephemeral.VolumeClaimName(in.pod, &v)
	default:
		return nil
	}
	claim, err := in.client.PersistentVolumeClaims(in.pod.Namespace).Get(in.ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return fmt.Errorf("error processing PVC %s/%s: failed to fetch PVC from API server: %w", in.pod.Namespace, name, err)
	case err != nil:
		in.err = err
	case claim.Status.Phase != corev1.ClaimBound:
		return fmt.Errorf("error processing PVC %s/%s: PVC is not bound", in.pod.Namespace, name)
	}
	return nil
}

// describe is how the kubelet's messages name a pod.
func describe(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}
