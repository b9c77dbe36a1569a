package apiserver

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/informers"
	rbacinformers "k8s.io/client-go/informers/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/auth/rbac/reconciliation"
	"k8s.io/klog/v2"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
)

// bootstrapWriters work side by side, so that their writes share commits.
const bootstrapWriters = 16

// replaceBootstrap stands in for upstream's hooks EnsureRBACPolicy and
// AddSystemPriorityClasses. Each of those sleeps a second before it begins,
// writes one object at a time, and ends the process if it is not done in thirty.
func replaceBootstrap(
	c *genericapiserver.Config, client kubernetes.Interface, cached informers.SharedInformerFactory, added Extensions,
) error {
	for _, step := range []struct {
		name     string
		resource schema.GroupVersionResource
		ensure   func(context.Context, kubernetes.Interface) error
	}{
		{rbacrest.PostStartHookName, rbacv1.SchemeGroupVersion.WithResource("clusterroles"),
			func(ctx context.Context, client kubernetes.Interface) error {
				return added.ensureRoles(ctx, client, cached.Rbac().V1())
			}},
		{schedulingrest.PostStartHookName, schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), ensurePriorityClasses},
	} {
		wanted := !c.DisabledPostStartHooks.Has(step.name) && c.MergedResourceConfig.ResourceEnabled(step.resource)
		c.DisabledPostStartHooks.Insert(step.name)
		if !wanted {
			continue
		}
		var done atomic.Bool
		// No hook can have a disabled one's name, but probes may ask for its check.
		c.AddHealthChecks(healthz.NamedCheck("poststarthook/"+step.name, func(*http.Request) error {
			if !done.Load() {
				return errors.New("not finished")
			}
			return nil
		}))
		if err := c.AddPostStartHook("lite/"+step.name, func(hook genericapiserver.PostStartHookContext) error {
			// Only a stop ends this, and an error from a hook is fatal.
			_ = wait.PollUntilContextCancel(hook, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
				err := step.ensure(ctx, client)
				if err != nil {
					utilruntime.HandleErrorWithContext(ctx, err, "A start-up step will be tried again", "step", step.name)
				}
				done.Store(err == nil)
				return err == nil, nil
			})
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// ensureRoles adds what the built-in roles and bindings lack, unless they have opted out.
// It returns once the authorizer's cache has them, as the controllers would be refused until then.
func (e Extensions) ensureRoles(ctx context.Context, client kubernetes.Interface, cached rbacinformers.Interface) error {
	var work errgroup.Group
	var written written
	work.SetLimit(bootstrapWriters)
	role := func(role reconciliation.RuleOwner, modifier reconciliation.RuleOwnerModifier, informer cache.SharedInformer) {
		work.Go(func() error {
			result, err := (&reconciliation.ReconcileRoleOptions{Role: role, Client: modifier, Confirm: true}).Run()
			if err == nil {
				written.add(result.Role.GetObject(), informer)
				logReconciled("role", role.GetName(), result.Operation, result.Protected)
			}
			return about("role "+role.GetName(), err)
		})
	}
	binding := func(binding reconciliation.RoleBinding, modifier reconciliation.RoleBindingModifier, informer cache.SharedInformer) {
		work.Go(func() error {
			result, err := (&reconciliation.ReconcileRoleBindingOptions{RoleBinding: binding, Client: modifier, Confirm: true}).Run()
			if err == nil {
				written.add(result.RoleBinding.GetObject(), informer)
				logReconciled("binding", binding.GetName(), result.Operation, result.Protected)
			}
			return about("binding "+binding.GetName(), err)
		})
	}

	rbac, namespaces := client.RbacV1(), client.CoreV1().Namespaces()
	for _, r := range slices.Concat(bootstrappolicy.ClusterRoles(), bootstrappolicy.ControllerRoles(), e.Roles) {
		role(reconciliation.ClusterRoleRuleOwner{ClusterRole: &r}, reconciliation.ClusterRoleModifier{Client: rbac.ClusterRoles()},
			cached.ClusterRoles().Informer())
	}
	for _, b := range slices.Concat(bootstrappolicy.ClusterRoleBindings(), bootstrappolicy.ControllerRoleBindings(), e.Bindings) {
		binding(reconciliation.ClusterRoleBindingAdapter{ClusterRoleBinding: &b},
			reconciliation.ClusterRoleBindingClientAdapter{Client: rbac.ClusterRoleBindings()}, cached.ClusterRoleBindings().Informer())
	}
	for _, roles := range bootstrappolicy.NamespaceRoles() {
		for _, r := range roles {
			role(reconciliation.RoleRuleOwner{Role: &r}, reconciliation.RoleModifier{Client: rbac, NamespaceClient: namespaces},
				cached.Roles().Informer())
		}
	}
	for _, bindings := range bootstrappolicy.NamespaceRoleBindings() {
		for _, b := range bindings {
			binding(reconciliation.RoleBindingAdapter{RoleBinding: &b},
				reconciliation.RoleBindingClientAdapter{Client: rbac, NamespaceClient: namespaces}, cached.RoleBindings().Informer())
		}
	}
	if err := work.Wait(); err != nil {
		return err
	}
	return written.await(ctx)
}

func logReconciled(kind, name string, operation reconciliation.ReconcileOperation, optedOut bool) {
	if operation != reconciliation.ReconcileNone {
		klog.InfoS("Reconciling a built-in "+kind, "name", name, "operation", operation, "optedOut", optedOut)
	}
}

func ensurePriorityClasses(ctx context.Context, client kubernetes.Interface) error {
	classes := client.SchedulingV1().PriorityClasses()
	for _, class := range schedulingv1.SystemPriorityClasses() {
		_, err := classes.Get(ctx, class.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = classes.Create(ctx, class, metav1.CreateOptions{})
		}
		if err != nil {
			return about("priority class "+class.Name, err)
		}
	}
	return nil
}

func about(object string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", object, err)
	}
	return nil
}
