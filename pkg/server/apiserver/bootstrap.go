package apiserver

import (
	"context"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	genericapiserver "k8s.io/apiserver/pkg/server"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
)

// bootstrapEarly takes over the hooks that create the built-in roles and
// priority classes. Each sleeps a second before it begins, and ends the process
// if it is not done in thirty. Here that second passes while the chain is being
// built, and a slow disk only costs another try. Readiness still waits for them.
func bootstrapEarly(ctx context.Context, c *genericapiserver.Config) error {
	hookContext := genericapiserver.PostStartHookContext{Context: ctx, LoopbackClientConfig: c.LoopbackClientConfig}
	for _, provider := range []genericapiserver.PostStartHookProvider{rbacrest.RESTStorageProvider{}, schedulingrest.RESTStorageProvider{}} {
		name, hook, err := provider.PostStartHook()
		if err != nil {
			return err
		}
		if c.DisabledPostStartHooks.Has(name) {
			continue
		}
		c.DisabledPostStartHooks.Insert(name)
		done := make(chan struct{})
		go func() {
			for ctx.Err() == nil {
				err := hook(hookContext)
				if err == nil {
					close(done)
					return
				}
				utilruntime.HandleErrorWithContext(ctx, err, "A start-up step will be tried again", "step", name)
			}
		}()
		if err := c.AddPostStartHook("lite/"+name, func(genericapiserver.PostStartHookContext) error {
			<-done
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}
