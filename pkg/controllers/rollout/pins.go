package rollout

import (
	"context"
	"encoding/json"

	"github.com/opencontainers/go-digest"
	"k8s.io/apiserver/pkg/admission"
	api "k8s.io/kubernetes/pkg/apis/core"
)

// Pins gives a new pod the digests that its workload was rolled for. A node that has an older image under the tag then
// pulls, whatever the pull policy, and the workload keeps the image that its manifest has.
type Pins struct{}

// Handles is part of admission.Interface.
func (Pins) Handles(operation admission.Operation) bool { return operation == admission.Create }

// Admit does nothing that the pod's author could not have written.
func (Pins) Admit(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	var pins map[string]digest.Digest
	pod, isPod := a.GetObject().(*api.Pod)
	if !isPod || pod.Annotations[annotationPins] == "" || json.Unmarshal([]byte(pod.Annotations[annotationPins]), &pins) != nil {
		return nil
	}
	for _, containers := range [][]api.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			if pin := pins[c.Image]; pin.Validate() == nil {
				containers[i].Image += "@" + pin.String()
			}
		}
	}
	return nil
}
