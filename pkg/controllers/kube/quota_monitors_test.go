package kube

import (
	"testing"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
)

func TestQuotaIsCountedAgainOnlyAfterAKindThatIsListedLate(t *testing.T) {
	for patience, want := range map[time.Duration]int{time.Hour: 0, -time.Second: 1} {
		informer, recounts := informers.NewSharedInformerFactory(fake.NewClientset(), 0).Core().V1().Secrets().Informer(), 0
		monitor := impatientMonitor{informer.GetController(), time.Now().Add(patience), func() {
			if recounts++; !informer.HasSynced() {
				t.Error("quota is counted before the kind has been listed")
			}
		}}
		go informer.RunWithContext(t.Context())
		if monitor.Run(t.Context().Done()); recounts != want {
			t.Errorf("with %v left to wait, quota is counted again %d times, want %d", patience, recounts, want)
		}
	}
}
