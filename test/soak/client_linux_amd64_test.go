package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lite/lite/pkg/channel"
	"github.com/lite/lite/pkg/status"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

const (
	// grace is the 30 s for which status waits before it tells of a failing workload, and as long again for a busy machine.
	grace = time.Minute
	// lag is how much sooner than the client status may know that an outage is over: a pod is ready before its Service leads to it.
	lag = 5 * time.Second
)

// client keeps writing numbers to the database through the Ingress, and a counter to the API, and compares status with what it sees.
type client struct {
	t    *testing.T
	shop string
	web  *http.Client
	api  kubernetes.Interface

	mu sync.Mutex
	// numbers and counter are what has been acknowledged, and not been given up in a restore.
	numbers []int
	counter int
	total   writes
	failure error
	// worked is when a write last did, or when the client last had no link.
	worked time.Time
	cutOff bool
}

// writes counts all that was ever acknowledged.
type writes struct{ Database, API int }

func startClient(t *testing.T, host *box.Host) *client {
	config := h.Must(clientcmd.BuildConfigFromFlags("https://"+host.Address+":6443", host.Data+"/kubeconfig"))
	config.Timeout, config.QPS = 5*time.Second, -1
	// A connection to a machine that has lost power would hang.
	config.NextProtos = []string{"http/1.1"}
	c := &client{
		t: t, shop: "http://" + host.Address + "/", api: kubernetes.NewForConfigOrDie(config), failure: errors.New("nothing is written yet"),
		web: &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}},
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for pause, work := range map[time.Duration]func(n int){200 * time.Millisecond: c.write, time.Second: c.increment, 2 * time.Second: c.watch} {
		running.Go(func() {
			for n := 1; channel.Sleep(t.Context(), pause); n++ {
				work(n)
			}
		})
	}
	return c
}

func (c *client) request(method, path string) ([]byte, error) {
	response, err := c.web.Do(h.Must(http.NewRequest(method, c.shop+path, nil)))
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	return body, err
}

func (c *client) write(n int) {
	_, err := c.request(http.MethodPost, strconv.Itoa(n))
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.numbers = append(c.numbers, n)
		c.total.Database++
	} else {
		c.failure = err
	}
	if err == nil || c.cutOff {
		c.worked = time.Now()
	}
}

func (c *client) storedCounter() (int, error) {
	stored, err := c.api.CoreV1().ConfigMaps(corev1.NamespaceDefault).Get(context.Background(), "counter", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.Atoi(stored.Data["n"])
}

// increment reads before it writes, as a write would cover up a loss.
func (c *client) increment(int) {
	c.mu.Lock()
	acknowledged := c.counter
	c.mu.Unlock()
	n, err := c.storedCounter()
	if err != nil {
		return
	}
	_, err = c.api.CoreV1().ConfigMaps(corev1.NamespaceDefault).Apply(context.Background(),
		applycorev1.ConfigMap("counter", corev1.NamespaceDefault).WithData(map[string]string{"n": strconv.Itoa(n + 1)}),
		metav1.ApplyOptions{FieldManager: "soak"})
	c.mu.Lock()
	defer c.mu.Unlock()
	if n < min(acknowledged, c.counter) {
		c.t.Errorf("the API has gone back from the acknowledged %d to %d", acknowledged, n)
	}
	if err == nil && c.counter == acknowledged {
		c.counter = n + 1
		c.total.API++
	}
}

func (c *client) get(path string) ([]byte, error) {
	return c.api.CoreV1().RESTClient().Get().AbsPath(path).DoRaw(context.Background())
}

func (c *client) status() (r status.Report, err error) {
	body, err := c.get(status.Path)
	if err == nil {
		err = json.Unmarshal(body, &r)
	}
	return r, err
}

// watch allows for a start, before which status could not have been counting.
func (c *client) watch(int) {
	r, err := c.status()
	worked := c.lastWorked()
	failing := min(time.Since(worked), time.Duration(r.UptimeSeconds)*time.Second)
	if err != nil || r.State != status.Ready || worked.IsZero() || failing <= grace {
		return
	}
	if channel.Sleep(c.t.Context(), lag) && c.lastWorked().Equal(worked) && !c.t.Failed() {
		c.t.Errorf("status was ready when the client had been failing for %v, as it still is: %v", failing.Round(time.Second), c.lastFailure())
	}
}

func (c *client) lastWorked() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.worked
}

func (c *client) count() writes {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}

func (c *client) lastFailure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failure
}

func (c *client) setCutOff(cutOff bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cutOff = cutOff
}

// mark returns a function that gives up all that is acknowledged after now. Call that while nothing can be written.
func (c *client) mark() (giveUp func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	numbers, counter := len(c.numbers), c.counter
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.numbers, c.counter = c.numbers[:numbers], counter
	}
}

// checkWrites fails the test for a loss. Its error only means that it could not ask.
func (c *client) checkWrites() error {
	c.mu.Lock()
	acknowledged := slices.Clone(c.numbers)
	c.mu.Unlock()
	var stored []int
	body, err := c.request(http.MethodGet, "")
	if err != nil {
		return err
	} else if err := json.Unmarshal(body, &stored); err != nil {
		return err
	}
	if lost := slices.DeleteFunc(acknowledged, func(n int) bool { _, found := slices.BinarySearch(stored, n); return found }); len(lost) > 0 {
		c.t.Errorf("the database has lost %d acknowledged writes, from %d to %d", len(lost), lost[0], lost[len(lost)-1])
	}
	return nil
}

// checkPolicy fails the test if the web application reaches a port that the policy closes. Its error only means that it could not ask.
func (c *client) checkPolicy() error {
	answer, err := c.request(http.MethodGet, "private")
	if string(answer) == "open" {
		c.t.Error("the NetworkPolicy is not in force")
	}
	return err
}

// componentWorks expects a new line in the log of the component, which writes two a second.
func (c *client) componentWorks() error {
	pods := c.api.CoreV1().Pods(corev1.NamespaceDefault)
	sensors, err := pods.List(c.t.Context(), metav1.ListOptions{LabelSelector: "app=sensor", FieldSelector: "status.phase=Running"})
	if err != nil || len(sensors.Items) != 1 {
		return errors.Join(errors.New("the component does not have one pod"), err)
	}
	lastLine := func() ([]byte, error) {
		return pods.GetLogs(sensors.Items[0].Name, &corev1.PodLogOptions{TailLines: new(int64(1))}).DoRaw(c.t.Context())
	}
	before, err := lastLine()
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	after, err := lastLine()
	if err == nil && slices.Equal(before, after) {
		err = fmt.Errorf("the component has logged nothing since %q", before)
	}
	return err
}
