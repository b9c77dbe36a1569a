package rollout

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/manifest/parse"
)

const (
	annotationReloader = "reloader.stakater.com/auto"
	// annotationIgnore is on a ConfigMap or a Secret that Reloader is to overlook.
	annotationIgnore = "reloader.stakater.com/ignore"
	// annotationSeen, on a workload, holds its seen in JSON.
	annotationSeen = "lite.internal/roll-on-seen"
	// annotationRolled, on its pod template, is what changes for a rollout.
	annotationRolled = "lite.internal/rolled-for"
	// annotationPins, on its pod template, maps images to the digests that its pods get, in JSON.
	annotationPins = "lite.internal/image-digests"
)

// workload is a Deployment, a StatefulSet or a DaemonSet in a cache.
type workload struct {
	metav1.Object
	kind     string
	template *corev1.PodTemplateSpec
}

func workloadOf(object metav1.Object) workload {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return workload{o, "Deployment", &o.Spec.Template}
	case *appsv1.StatefulSet:
		return workload{o, "StatefulSet", &o.Spec.Template}
	}
	return workload{object, "DaemonSet", &object.(*appsv1.DaemonSet).Spec.Template}
}

func (w workload) String() string { return w.kind + " " + w.GetNamespace() + "/" + w.GetName() }

// Concerns reports whether a workload asks to be rolled, or once has.
func Concerns(object metav1.Object) bool {
	w := workloadOf(object)
	return w.GetAnnotations()[parse.AnnotationRollOn] != "" || w.asksReloader() ||
		w.GetAnnotations()[annotationSeen] != "" || w.template.Annotations[annotationPins] != ""
}

func (w workload) asksReloader() bool {
	asks, _ := strconv.ParseBool(cmp.Or(w.GetAnnotations()[annotationReloader], w.template.Annotations[annotationReloader]))
	return asks
}

func (w workload) isPaused() bool {
	value, set := w.GetLabels()[parse.LabelPaused]
	return set && value != "false"
}

var reloaderImage = regexp.MustCompile(`(^|/)stakater/reloader(-[a-z]+)?(:|@|$)`)

func (w workload) isReloader() bool {
	return w.GetLabels()["app.kubernetes.io/name"] == "reloader" || slices.ContainsFunc(w.images(), reloaderImage.MatchString)
}

func (w workload) images() (images []string) {
	for _, c := range slices.Concat(w.template.Spec.InitContainers, w.template.Spec.Containers) {
		images = append(images, c.Image)
	}
	slices.Sort(images)
	return slices.Compact(images)
}

func (w workload) alwaysPulls(image string) bool {
	return !slices.ContainsFunc(slices.Concat(w.template.Spec.InitContainers, w.template.Spec.Containers), func(c corev1.Container) bool {
		return c.Image == image && c.ImagePullPolicy != corev1.PullAlways
	})
}

// configRef names a ConfigMap or a Secret.
type configRef struct{ kind, name string }

const configMap, secret = "ConfigMap", "Secret"

func (r configRef) String() string { return r.kind + "/" + r.name }

// configs maps what its containers read to whether they cannot start without.
func (w workload) configs() map[configRef]bool {
	required := map[configRef]bool{}
	use := func(kind, name string, optional *bool) {
		required[configRef{kind, name}] = required[configRef{kind, name}] || optional == nil || !*optional
	}
	spec := &w.template.Spec
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, from := range c.EnvFrom {
			if r := from.ConfigMapRef; r != nil {
				use(configMap, r.Name, r.Optional)
			} else if r := from.SecretRef; r != nil {
				use(secret, r.Name, r.Optional)
			}
		}
		for _, env := range c.Env {
			from := cmp.Or(env.ValueFrom, &corev1.EnvVarSource{})
			if r := from.ConfigMapKeyRef; r != nil {
				use(configMap, r.Name, r.Optional)
			} else if r := from.SecretKeyRef; r != nil {
				use(secret, r.Name, r.Optional)
			}
		}
	}
	for _, volume := range spec.Volumes {
		if r := volume.ConfigMap; r != nil {
			use(configMap, r.Name, r.Optional)
		} else if r := volume.Secret; r != nil {
			use(secret, r.SecretName, r.Optional)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if r := source.ConfigMap; r != nil {
				use(configMap, r.Name, r.Optional)
			} else if r := source.Secret; r != nil {
				use(secret, r.Name, r.Optional)
			}
		}
	}
	return required
}
