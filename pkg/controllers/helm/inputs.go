package helm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/version"
)

const defaultTimeout = 5 * time.Minute

// inputs gathers what a HelmChart refers to, with its author's rights.
type inputs struct {
	chart *chart.HelmChart
	// config is nil if there is none.
	config   *chart.Config
	confined bool
	// client is nil where there is no cluster.
	client kubernetes.Interface
	// declared, if set, gives the JSON of an object that the files have, which then counts in place of the cluster's.
	declared func(parse.Key) []byte
	// static is the folder of chart.StaticPrefix.
	static    string
	keepsData bool

	// read lists the Secrets and ConfigMaps that were asked for, and polled the path whose changes nobody else reports.
	read          []string
	polled, stamp string
}

// base is a job with what an uninstall needs.
func (in *inputs) base(action job.Action) job.Job {
	hc := in.chart
	j := job.Job{
		Action: action, Name: hc.Name, Namespace: hc.Target(), Owner: hc.Owner(), Confined: in.confined,
		Spec: chart.Spec{Driver: hc.Spec.Driver}, Timeout: defaultTimeout, KubeVersion: version.Kubernetes, KeepData: in.keepsData,
	}
	if timeout, err := time.ParseDuration(hc.Spec.Timeout); err == nil && timeout > 0 {
		j.Timeout = timeout
	}
	return j
}

// job has all but the Access, which a release that is up to date does not need.
func (in *inputs) job(ctx context.Context, action job.Action) (job.Job, error) {
	j := in.base(action)
	j.Spec = in.chart.Spec
	if timeout, err := time.ParseDuration(cmp.Or(j.Spec.Timeout, "1s")); err != nil || timeout <= 0 {
		return j, fmt.Errorf("timeout: %q is no duration such as 90s or 10m", j.Spec.Timeout)
	}
	if err := cmp.Or(chart.CheckName(j.Name), in.locate(&j)); err != nil {
		return j, err
	}
	layers := []chart.Overrides{j.Spec.Overrides}
	if in.config != nil {
		over := in.config.Spec
		layers = append(layers, over)
		j.Spec.FailurePolicy = cmp.Or(over.FailurePolicy, j.Spec.FailurePolicy)
		j.Spec.ServerSide = cmp.Or(over.ServerSide, j.Spec.ServerSide)
		j.Spec.ForceConflicts = cmp.Or(over.ForceConflicts, j.Spec.ForceConflicts)
	}
	var followed []job.Values
	for i, layer := range layers {
		of := []string{"", " of the HelmChartConfig"}[i]
		inline := []job.Values{{From: "valuesContent" + of, Text: layer.ValuesContent}, {From: "values" + of, Text: string(layer.Values)}}
		j.Values, followed = append(j.Values, inline...), append(followed, inline...)
		for _, ref := range layer.ValuesSecrets {
			values, err := in.secretValues(ctx, ref)
			if err != nil {
				return j, err
			}
			j.Values = append(j.Values, values...)
			if !ref.IgnoreUpdates {
				followed = append(followed, values...)
			}
		}
	}
	j.Inputs = digest(j.Source, followed, j.Spec.Set)
	return j, nil
}

func digest(parts ...any) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // they came from JSON
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// locate sets the job's Source and Path.
func (in *inputs) locate(j *job.Job) (err error) {
	source, marks := j.Spec.Source, in.chart.Annotations
	j.Path = source.Path(filepath.Dir(filepath.Join(marks[parse.AnnotationDirectory], marks[parse.AnnotationFile])))
	if rest, isStatic := strings.CutPrefix(source.Chart, chart.StaticPrefix); isStatic && source.ChartContent == "" {
		j.Path = filepath.Join(in.static, filepath.Clean("/"+rest))
	}
	switch {
	case source.Chart == "" && source.ChartContent == "":
		return errors.New("it names no chart: set chart or chartContent")
	case j.Path == "":
		j.Source = digest(source)
		return nil
	case in.confined:
		return errors.New("only an administrator's HelmChart may name a file of the host: use chartContent or a repository, " +
			"or have an administrator annotate it " + chart.AnnotationAuthor + "=" + chart.Accept)
	case !filepath.IsAbs(j.Path):
		return fmt.Errorf("%s is relative, which works only in a file of the manifests: give the whole path", source.Chart)
	case marks[chart.AnnotationDigest] != "":
		// The manifests say when it has changed, and whether it is frozen.
		j.Source = marks[chart.AnnotationDigest]
		return nil
	}
	in.polled, in.stamp = j.Path, chart.Stamp(j.Path)
	j.Source, err = chart.Digest(j.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: copy the chart there", err)
	}
	return err
}

func (in *inputs) secretValues(ctx context.Context, ref chart.ValuesSecret) (values []job.Values, err error) {
	if len(ref.Keys) == 0 {
		return nil, fmt.Errorf("valuesSecrets: %s has no keys: list those that hold values", ref.Name)
	}
	for _, key := range ref.Keys {
		text, err := in.secretKey(ctx, ref.Name, key)
		if err != nil && (!ref.IgnoreUpdates || !errors.Is(err, errMissing)) {
			return nil, err
		}
		values = append(values, job.Values{From: fmt.Sprintf("the key %s of the Secret %s", key, ref.Name), Text: text, Secret: true})
	}
	return values, nil
}

var errMissing = errors.New("is missing")

func (in *inputs) secretKey(ctx context.Context, name, key string) (string, error) {
	in.read = append(in.read, name)
	secret, err := &corev1.Secret{}, error(nil)
	if !in.fromFiles(parse.Secret, name, secret) {
		secret, err = in.client.CoreV1().Secrets(in.chart.Namespace).Get(ctx, name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("the Secret %s/%s %w: create it", in.chart.Namespace, name, errMissing)
	case err != nil:
		return "", err
	}
	data, found := secret.Data[key]
	if text, isText := secret.StringData[key]; isText {
		return text, nil
	} else if !found {
		return "", fmt.Errorf("the key %s %w from the Secret %s/%s: add it", key, errMissing, in.chart.Namespace, name)
	}
	return string(data), nil
}

func (in *inputs) fromFiles(kind parse.Kind, name string, into any) bool {
	return in.declared != nil && json.Unmarshal(in.declared(parse.Key{Kind: kind, Namespace: in.chart.Namespace, Name: name}), into) == nil
}

func (in *inputs) access(ctx context.Context) (job.Access, error) {
	spec := in.chart.Spec
	var failure error
	key := func(ref *corev1.LocalObjectReference, key string) string {
		if ref == nil {
			return ""
		}
		text, err := in.secretKey(ctx, ref.Name, key)
		failure = cmp.Or(failure, err)
		return text
	}
	access := job.Access{
		Username: key(spec.AuthSecret, corev1.BasicAuthUsernameKey), Password: key(spec.AuthSecret, corev1.BasicAuthPasswordKey),
		DockerConfig: key(spec.DockerRegistrySecret, corev1.DockerConfigJsonKey),
		CAs:          spec.RepoCA + "\n" + key(spec.RepoCASecret, "ca.crt"),
	}
	if ref := spec.RepoCAConfigMap; ref != nil && failure == nil {
		in.read = append(in.read, ref.Name)
		cas := &corev1.ConfigMap{}
		if !in.fromFiles(parse.ConfigMap, ref.Name, cas) {
			cas, failure = in.client.CoreV1().ConfigMaps(in.chart.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
			if failure != nil {
				return access, fmt.Errorf("repoCAConfigMap: %w", failure)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(cas.Data)) {
			access.CAs += "\n" + cas.Data[name]
		}
	}
	return access, failure
}
