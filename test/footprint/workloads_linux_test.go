package footprint

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	h "github.com/lite/lite/test/harness"
)

const (
	replicas = 5
	writers  = 16
)

// use does what makes a server build its lazy parts.
func (c *cluster) use() {
	c.kubectl("apply", "-f", h.WriteFile(c.b, filepath.Join(c.b.TempDir(), "used.yaml"),
		fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: used}, data: {at: %q}}", time.Now())))
	c.kubectl("explain", "deployment.spec")
	c.kubectl("api-resources")
}

// side runs a numbered job for each of from..to, so many at a time.
func (c *cluster) side(from, to int, job func(int) error) {
	var jobs errgroup.Group
	jobs.SetLimit(writers)
	for i := from; i < to; i++ {
		jobs.Go(func() error { return job(i) })
	}
	if err := jobs.Wait(); err != nil {
		c.b.Fatal(err)
	}
}

// addCordonedNode lets the pods rest. With no node at all, stock's scheduler
// would be trying them again while it is measured.
func (c *cluster) addCordonedNode() {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "cordoned"}, Spec: corev1.NodeSpec{Unschedulable: true}}
	h.Must(c.client.CoreV1().Nodes().Create(c.b.Context(), node, metav1.CreateOptions{}))
}

// addDeployments returns once their pods exist. Those stay Pending.
func (c *cluster) addDeployments(from, to int) {
	ctx, deployments := c.b.Context(), c.client.AppsV1().Deployments("default")
	c.side(from, to, func(i int) error {
		_, err := deployments.Create(ctx, deployment(fmt.Sprint("app-", i)), metav1.CreateOptions{})
		return err
	})
	for i := from; i < to; i++ {
		if err := wait.ExponentialBackoff(wait.Backoff{Duration: 200 * time.Millisecond, Steps: 3000}, func() (bool, error) {
			d, err := deployments.Get(ctx, fmt.Sprint("app-", i), metav1.GetOptions{})
			return err == nil && d.Status.Replicas == replicas, err
		}); err != nil {
			c.b.Fatal(err)
		}
	}
}

func deployment(name string) *appsv1.Deployment {
	labels, pod := map[string]string{"app": name}, h.Pod("")
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NAME", Value: name}}
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod.Spec},
	}}
}

// addCRDs returns once each has been listed, which makes its storage.
func (c *cluster) addCRDs(from, to int) {
	ctx, raw := c.b.Context(), c.client.Discovery().RESTClient()
	c.side(from, to, func(i int) error {
		crd := h.Must(yaml.YAMLToJSON([]byte(h.CRD(fmt.Sprint("Kind", i)))))
		return raw.Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").Body(crd).Do(ctx).Error()
	})
	for i := from; i < to; i++ {
		h.Eventually(c.b, "a CRD", func() error {
			return raw.Get().AbsPath(fmt.Sprintf("/apis/example.com/v1/kind%ds", i)).Do(ctx).Error()
		})
	}
}

// create makes a ConfigMap of 1 KiB under a random name.
func (c *cluster) create(namespace string) error {
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: strings.ToLower(rand.Text()[:16])}, BinaryData: map[string][]byte{"data": make([]byte, 1024)},
	}
	_, _ = rand.Read(object.BinaryData["data"]) // it cannot fail
	_, err := c.client.CoreV1().ConfigMaps(namespace).Create(c.b.Context(), object, metav1.CreateOptions{})
	return err
}

// burst returns the creates a second, and the bytes that each wrote to the disk.
func (c *cluster) burst() (rate, bytes float64) {
	const creates = 10_000
	written, began := c.sum(c.processes[:1], "io", "write_bytes"), time.Now()
	c.side(0, creates, func(int) error { return c.create("default") })
	return creates / time.Since(began).Seconds(), (c.sum(c.processes[:1], "io", "write_bytes") - written) / creates
}

// listLatency is the median time to fetch all pods, undecoded.
func (c *cluster) listLatency() time.Duration {
	return medianTime(51, func() {
		h.Must(c.client.CoreV1().RESTClient().Get().Resource("pods").SetHeader("Accept",
			"application/vnd.kubernetes.protobuf").DoRaw(c.b.Context()))
	})
}

func (c *cluster) fetchTime(path string) time.Duration {
	began := time.Now()
	h.Must(c.client.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(c.b.Context()))
	return time.Since(began)
}

// watchLatency is the median time from sending a create to getting its event.
func (c *cluster) watchLatency() time.Duration {
	const namespace = "kube-public"
	configMaps := c.client.CoreV1().ConfigMaps(namespace)
	now := h.Must(configMaps.List(c.b.Context(), metav1.ListOptions{})).ResourceVersion
	watch := h.Must(configMaps.Watch(c.b.Context(), metav1.ListOptions{ResourceVersion: now}))
	defer watch.Stop()
	return medianTime(201, func() {
		if err := c.create(namespace); err != nil {
			c.b.Fatal(err)
		}
		if _, open := <-watch.ResultChan(); !open {
			c.b.Fatal("the watch ended")
		}
	})
}

func medianTime(n int, run func()) time.Duration {
	times := make([]time.Duration, n)
	for i := range times {
		began := time.Now()
		run()
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[n/2]
}
