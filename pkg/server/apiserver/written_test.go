package apiserver

import (
	"context"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

func TestWrittenWaitsForTheCacheToCatchUp(t *testing.T) {
	role := func(version string) *rbacv1.Role {
		return &rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "role", ResourceVersion: version}}
	}
	// With this, await looks once.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for cached, want := range map[string]bool{"": false, "9": false, "10": true, "11": true} {
		informer := cache.NewSharedInformer(nil, role(""), 0)
		if cached != "" {
			_ = informer.GetStore().Add(role(cached))
		}
		var w written
		w.add(role("10"), informer)
		if err := w.await(ended); (err == nil) != want {
			t.Errorf("with version %q in the cache: %v", cached, err)
		}
	}
}
