package operator

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Gadget is example.com/v2. In v1, paint was called color.
type Gadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Paint             string `json:"paint,omitempty"`
}

func (*Gadget) Hub() {}

func (g *Gadget) DeepCopyObject() runtime.Object {
	return &Gadget{g.TypeMeta, *g.DeepCopy(), g.Paint}
}

type GadgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Gadget `json:"items"`
}

func (l *GadgetList) DeepCopyObject() runtime.Object {
	copied := &GadgetList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, g := range l.Items {
		copied.Items = append(copied.Items, *g.DeepCopyObject().(*Gadget))
	}
	return copied
}

type oldGadget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Color             string `json:"color,omitempty"`
}

func (g *oldGadget) DeepCopyObject() runtime.Object {
	return &oldGadget{g.TypeMeta, *g.DeepCopy(), g.Color}
}

func (g *oldGadget) ConvertTo(hub conversion.Hub) error {
	hub.(*Gadget).ObjectMeta, hub.(*Gadget).Paint = g.ObjectMeta, g.Color
	return nil
}

func (g *oldGadget) ConvertFrom(hub conversion.Hub) error {
	g.ObjectMeta, g.Color = hub.(*Gadget).ObjectMeta, hub.(*Gadget).Paint
	return nil
}

func newScheme() (*runtime.Scheme, error) {
	scheme, v2 := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v2"}
	scheme.AddKnownTypes(v2, &Gadget{}, &GadgetList{})
	metav1.AddToGroupVersion(scheme, v2)
	scheme.AddKnownTypeWithName(schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Gadget"}, &oldGadget{})
	return scheme, clientscheme.AddToScheme(scheme)
}

// gadgetRules paints gadgets grey by default, and refuses tartan.
type gadgetRules struct{}

func (gadgetRules) Default(_ context.Context, g *Gadget) error {
	if g.Paint == "" {
		g.Paint = "grey"
	}
	return nil
}

func (gadgetRules) ValidateCreate(_ context.Context, g *Gadget) (admission.Warnings, error) {
	if g.Paint == "tartan" {
		return nil, errors.New("there is no tartan paint")
	}
	return nil, nil
}

func (r gadgetRules) ValidateUpdate(ctx context.Context, _, g *Gadget) (admission.Warnings, error) {
	return r.ValidateCreate(ctx, g)
}

func (gadgetRules) ValidateDelete(context.Context, *Gadget) (admission.Warnings, error) {
	return nil, nil
}

// addGadgets makes the manager keep a ConfigMap for each gadget, and serve its webhooks.
func addGadgets(manager ctrl.Manager) error {
	c := manager.GetClient()
	return errors.Join(
		ctrl.NewWebhookManagedBy(manager, &Gadget{}).WithDefaulter(gadgetRules{}).WithValidator(gadgetRules{}).Complete(),
		ctrl.NewControllerManagedBy(manager).For(&Gadget{}).Owns(&corev1.ConfigMap{}).Complete(reconcile.AsReconciler(c,
			gadgetReconciler{c})),
	)
}

type gadgetReconciler struct{ client.Client }

func (r gadgetReconciler) Reconcile(ctx context.Context, g *Gadget) (ctrl.Result, error) {
	made := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: g.Namespace, Name: g.Name}}
	_, err := ctrl.CreateOrUpdate(ctx, r, made, func() error {
		made.Data = map[string]string{"paint": g.Paint}
		return ctrl.SetControllerReference(g, made, r.Scheme())
	})
	return ctrl.Result{}, err
}
