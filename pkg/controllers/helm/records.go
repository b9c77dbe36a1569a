package helm

import (
	"bytes"
	"context"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/lite/lite/pkg/manifest/chart"
)

// markRecord labels a revision of a release that anyone but an administrator writes.
// It lists what a rollback creates and an uninstall deletes, anywhere in the cluster.
func (m Admission) markRecord(ctx context.Context, a admission.Attributes) error {
	record, content := asRecord(a.GetObject())
	if record == nil || record.Labels[chart.LabelUntrusted] != "" {
		return nil
	}
	if old, before := asRecord(a.GetOldObject()); old != nil && maps.Equal(old.Labels, record.Labels) && bytes.Equal(before, content) {
		return nil
	}
	by, err := m.identify(ctx, a.GetUserInfo())
	if err == nil && by != chart.Administrator {
		metav1.SetMetaDataLabel(record, chart.LabelUntrusted, "true")
	}
	return err
}

// asRecord returns nil unless Helm would find the object, by its label or by its name.
func asRecord(object runtime.Object) (record *metav1.ObjectMeta, content []byte) {
	switch o := object.(type) {
	case *core.Secret:
		record, content = &o.ObjectMeta, o.Data["release"]
	case *core.ConfigMap:
		record, content = &o.ObjectMeta, []byte(o.Data["release"])
	}
	if record == nil || record.Labels["owner"] != "helm" && !strings.HasPrefix(record.Name, "sh.helm.release.v1.") {
		return nil, nil
	}
	return record, content
}
