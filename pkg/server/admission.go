package server

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/node/storage"
)

// admission returns lite's own admission plugins. They work on every server, whichever applies the manifests.
func (s *server) admission() admission.Interface {
	warner := manifests.Warner{
		REST: func() *rest.Config { return s.adminConfig("manifests") },
		Report: func() *manifests.Report {
			if d := s.onDuty.Load(); d != nil && d.applier.Load() != nil {
				return d.applier.Load().Report()
			}
			return nil
		},
	}
	if !s.mayHaveNodes() || !s.cfg.Runs(config.PartLocalStorage) {
		return warner
	}
	return admission.NewChainHandler(warner, storage.Marker{
		Declared: func(group, kind string, object metav1.Object) bool {
			return cluster.Observe(parse.Kind{Group: group, Kind: kind}, object).Owned
		},
		Cluster: func() (kubernetes.Interface, corelisters.NodeLister, corelisters.PersistentVolumeLister) {
			core := s.api.Informers().Core().V1()
			return kubernetes.NewForConfigOrDie(s.adminConfig("node")), core.Nodes().Lister(), core.PersistentVolumes().Lister()
		},
	})
}
