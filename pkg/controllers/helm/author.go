package helm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
)

// Admission records who has last changed a HelmChart or a HelmChartConfig. The chart gets that user's rights, and no more.
type Admission struct {
	// Admin is called only for these two kinds, and for the revisions of releases.
	Admin func() kubernetes.Interface
}

// author is a user who is not an administrator.
type author struct {
	User   string   `json:"user"`
	Groups []string `json:"groups,omitempty"`
}

// Handles is part of admission.Interface.
func (Admission) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

// Admit overwrites whatever the request says about its author.
func (m Admission) Admit(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetResource().Group != chart.Group {
		return m.markRecord(ctx, a)
	}
	object, _ := a.GetObject().(*unstructured.Unstructured)
	if object == nil || a.GetSubresource() != "" {
		return nil
	}
	old, _ := a.GetOldObject().(*unstructured.Unstructured)
	if old != nil {
		if err := checkMove(old, object); err != nil {
			return admission.NewForbidden(a, err)
		}
	}
	by, err := m.authorOf(ctx, old, object, a.GetUserInfo())
	if err != nil {
		return err
	}
	return unstructured.SetNestedField(object.Object, by, "metadata", "annotations", chart.AnnotationAuthor)
}

// authorOf takes a nil old for a new object.
func (m Admission) authorOf(ctx context.Context, old, object *unstructured.Unstructured, who user.Info) (string, error) {
	if old == nil || old.GetAnnotations()[chart.AnnotationAuthor] == "" {
		return m.identify(ctx, who)
	}
	before, accepts := old.GetAnnotations()[chart.AnnotationAuthor], object.GetAnnotations()[chart.AnnotationAuthor] == chart.Accept
	if asksTheSame(old, object) && !accepts {
		return before, nil
	}
	by, err := m.identify(ctx, who)
	if by == chart.Administrator && !accepts {
		// A patch, such as the one by which the manifests undo a change, leaves the fields that the other user has added.
		return before, nil
	}
	return by, err
}

// asksTheSame counts the annotations from which a relative path starts. Losing them leads to no other file.
func asksTheSame(old, object *unstructured.Unstructured) bool {
	return reflect.DeepEqual(old.Object["spec"], object.Object["spec"]) &&
		!slices.ContainsFunc([]string{parse.AnnotationDirectory, parse.AnnotationFile}, func(name string) bool {
			now := object.GetAnnotations()[name]
			return now != "" && now != old.GetAnnotations()[name]
		})
}

// checkMove refuses what would take a second install, beside the first or after its data had gone.
func checkMove(old, object *unstructured.Unstructured) error {
	before, errBefore := convert[chart.HelmChart](old)
	after, errAfter := convert[chart.HelmChart](object)
	if errBefore != nil || errAfter != nil || before.Status.Revision == 0 {
		return nil // validation tells of a wrong type
	}
	if before.Target() != after.Target() || before.Spec.Records() != after.Spec.Records() {
		return fmt.Errorf("the release in %s cannot move: undo the change of targetNamespace or driver, "+
			"or remove the HelmChart, which uninstalls it, and add it again", before.Target())
	}
	return nil
}

func (m Admission) identify(ctx context.Context, who user.Info) (string, error) {
	if slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup) {
		return chart.Administrator, nil
	}
	everything := &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}
	review, err := m.Admin().AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: who.GetName(), Groups: who.GetGroups(), ResourceAttributes: everything},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("finding the rights of %s: %w", who.GetName(), err)
	}
	if review.Status.Allowed {
		return chart.Administrator, nil
	}
	text, err := json.Marshal(author{who.GetName(), who.GetGroups()})
	return string(text), err
}

// rightsFor returns the lesser of two authors, as values can make a chart do anything.
func rightsFor(hc *chart.HelmChart, config *chart.Config) (string, error) {
	by := hc.Annotations[chart.AnnotationAuthor]
	if config == nil {
		return by, nil
	}
	switch other := config.Annotations[chart.AnnotationAuthor]; {
	case other == "":
		return "", errors.New("lite does not know who wrote its HelmChartConfig: apply that again")
	case other == by || other == chart.Administrator:
		return by, nil
	case by == chart.Administrator:
		return other, nil
	}
	return "", errors.New("it and its HelmChartConfig were written by different users, neither an administrator: let one write both")
}

// actAs narrows the administrator's configuration to an author's rights.
func actAs(admin *rest.Config, by string) (*rest.Config, error) {
	config := rest.CopyConfig(admin)
	if by == chart.Administrator {
		return config, nil
	}
	var who author
	if err := json.Unmarshal([]byte(by), &who); err != nil || who.User == "" {
		return nil, errors.New("lite does not know who wrote it: change its spec, or create it again")
	}
	config.Impersonate = rest.ImpersonationConfig{UserName: who.User, Groups: who.Groups}
	return config, nil
}

func convert[T any](object *unstructured.Unstructured) (*T, error) {
	text, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	typed := new(T)
	return typed, json.Unmarshal(text, typed)
}
