package cluster

import (
	"errors"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/lite/lite/pkg/manifest/parse"
)

// Dependency is a sort of thing whose arrival can make an apply succeed.
type Dependency string

// The things that an object can wait for.
const (
	OnKind           Dependency = "kind"
	OnNamespace      Dependency = "namespace"
	OnServiceAccount Dependency = "service account"
	OnWebhook        Dependency = "webhook"
	OnVolume         Dependency = "volume"
	OnJob            Dependency = "job"
	// OnPods is any change to what Users looks at, and OnAutoscaler the coming or going of one.
	OnPods       Dependency = "pods"
	OnAutoscaler Dependency = "autoscaler"
)

// Failure is why an object is not applied. Its message holds no secret.
type Failure struct {
	Message string
	// Waits is what the object waits for, if anything.
	Waits Dependency
	// Expected means that the failure should pass by itself in a moment.
	Expected bool
	// Final means that only a change to the file can cure it.
	Final bool
	// Invalid means that a field of a built-in kind is refused, whatever other objects there are.
	Invalid bool
	// CuredBy is what may cure a failure that is no mere wait, such as a change to the object's CRD.
	CuredBy Dependency
	// Line is that of the field at fault, if the server names one.
	Line int
}

func (f *Failure) Error() string { return f.Message }

// ErrDeleting is the failure of an object whose predecessor is not gone yet.
var ErrDeleting = &Failure{
	Message:  "it is being deleted, and is created again once its finalizers have run",
	Expected: true,
}

var (
	missingAccount = regexp.MustCompile(`serviceaccount "([^"]+)" not found`)
	// The server prints a rejected value, however large or secret, and the
	// internal name of the type, none of which helps.
	typedPatchPrefix = regexp.MustCompile(`^failed to create typed patch object \([^)]*\): (errors: )?`)
	valueDump        = regexp.MustCompile(`, got &\S*\{.*`)
	bigValue         = regexp.MustCompile(`(?s)^Invalid value: (\S*\{.*\}|\[.*\]): `)
	refusedValue     = regexp.MustCompile(`((?:Invalid|Unsupported|Duplicate) value|Not found): ("(?:[^"\\]|\\.)*"|-?\d+)`)
	leadingField     = regexp.MustCompile(`^\.(\S+): `)
)

const maxMessage = 600

// explain turns the server's answer into a Failure, and keeps nil as it is.
func (d *draft) explain(err error) error {
	var failure *Failure
	if err == nil || errors.As(err, &failure) {
		return err
	}
	details := detailsOf(err)
	f := &Failure{Message: err.Error()}
	namespace, field := d.target.Key.Namespace, ""
	switch account := missingAccount.FindStringSubmatch(f.Message); {
	case apierrors.IsNotFound(err) && details.Kind == "namespaces":
		f.Waits, f.Message = OnNamespace, "the namespace "+namespace+" does not exist: add it to a manifest"
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		f.Waits, f.Message = OnNamespace, "the namespace "+namespace+" is being deleted"
	case apierrors.IsNotFound(err), strings.Contains(f.Message, "while custom resource definition is terminating"):
		f.Waits = OnKind
	case account != nil:
		f.Waits, f.Expected = OnServiceAccount, account[1] == "default"
	case strings.Contains(f.Message, "failed calling webhook"), strings.Contains(f.Message, "conversion webhook for"):
		f.Waits = OnWebhook
	case apierrors.IsConflict(err), apierrors.IsTooManyRequests(err):
		f.Expected = true
	case apierrors.IsInvalid(err) && len(details.Causes) > 0:
		f.Message, field = describeCauses(details.Causes), details.Causes[0].Field
	}

	builtIn := scheme.Scheme.IsGroupRegistered(d.target.Key.Kind.Group)
	f.Final = builtIn && typedPatchPrefix.MatchString(f.Message)
	f.Invalid = f.Final || builtIn && field != "" && !strings.Contains(f.Message, "already allocated")
	message := parse.Redact(valueDump.ReplaceAllString(f.Message, ""), parse.SecretValues(d.object))
	if d.target.Content().Encrypted {
		message = refusedValue.ReplaceAllString(message, "$1: "+parse.Redacted)
	}
	message = typedPatchPrefix.ReplaceAllString(strings.Join(strings.Fields(message), " "), "")
	if match := leadingField.FindStringSubmatch(message); match != nil {
		field = match[1]
	}
	if !builtIn && field != "" {
		f.CuredBy = OnKind
	}
	message = strings.ReplaceAll(message, "field not declared in schema", "unknown field")
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	f.Message, f.Line = strings.TrimPrefix(message, "."), d.target.Locate(field)
	return f
}

func detailsOf(err error) metav1.StatusDetails {
	if status := apierrors.APIStatus(nil); errors.As(err, &status) && status.Status().Details != nil {
		return *status.Status().Details
	}
	return metav1.StatusDetails{}
}

// causes returns the fields for which an object is invalid.
func causes(err error) []metav1.StatusCause {
	if !apierrors.IsInvalid(err) {
		return nil
	}
	return detailsOf(err).Causes
}

func describeCauses(causes []metav1.StatusCause) string {
	parts := make([]string, len(causes))
	for i, cause := range causes {
		parts[i] = bigValue.ReplaceAllString(cause.Message, "")
		if cause.Field != "" && cause.Field != "<nil>" {
			parts[i] = cause.Field + ": " + parts[i]
		}
	}
	return strings.Join(parts, "; ")
}

func (d *draft) explainImmutable(err error) error {
	var f *Failure
	if !errors.As(d.explain(err), &f) {
		return err
	}
	switch {
	case d.target.Key.Kind.Protected():
		f.Message += ": undo the change, or delete the object by hand, as lite never replaces this kind"
	case d.replacesWhenFinished():
		f.CuredBy = OnJob
		f.Message += `: the new Job runs once this one has finished; to end this one now, annotate it ` +
			parse.AnnotationReplace + `: "true"`
	default:
		f.Message += `: undo the change, or annotate the object ` + parse.AnnotationReplace + `: "true" to delete and re-create it`
	}
	return f
}
