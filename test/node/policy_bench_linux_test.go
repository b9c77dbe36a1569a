package node

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// BenchmarkNetworkPolicy has 200 policies over 100 pods. Each policy selects a tenth of them, in both directions.
func BenchmarkNetworkPolicy(b *testing.B) {
	if !box.Enter(b, b.TempDir()) {
		return
	}
	h.Require(b, "iperf3")
	box.WriteArchive(b, filepath.Join(box.Data.Images(), "busybox.tar"), box.Busybox(b, image))
	s := box.Start(b, "--kube-api-qps=-1")
	var pods strings.Builder
	for i := range 100 {
		name := fmt.Sprint("p", i)
		pods.WriteString(strings.Replace(pod(name, "exec sleep 10000", "", ""), "labels: {", fmt.Sprintf("labels: {tier: t%d, ", i%10), 1))
	}
	s.Apply(b, pods.String())
	s.Kubectl(b, "wait", "--timeout=10m", "--for=condition=Ready", "pod", "--all")
	in := func(pod string) string {
		return "nsenter --net --target " + box.Sh(b, "for p in $(pidof sleep); do nsenter -u -t $p hostname | grep -qx "+pod+" && echo $p; done; :")
	}
	client, server, address := in("p0"), in("p1"), s.Kubectl(b, "get", "pod", "p1", "-o", "jsonpath={.status.podIP}")
	box.Sh(b, server+" iperf3 --server --daemon")
	box.Sh(b, "iperf3 --server --daemon --bind 127.0.0.1")
	rateOf := func(report string) float64 {
		var result struct {
			End struct {
				Received struct {
					Rate float64 `json:"bits_per_second"`
				} `json:"sum_received"`
				Busy struct {
					Sender   float64 `json:"host_total"`
					Receiver float64 `json:"remote_total"`
				} `json:"cpu_utilization_percent"`
			}
		}
		if err := json.Unmarshal(h.Must(os.ReadFile(report)), &result); err != nil {
			b.Fatal(err)
		}
		// Time that other programs took does not count.
		return result.End.Received.Rate / 1e9 * 100 / (result.End.Busy.Sender + result.End.Busy.Receiver)
	}
	// A stream over loopback shares the pods' one processor, and so whatever else slows the machine down.
	throughput := func() (rate, relative float64) {
		const run = " iperf3 --json --affinity 0,0 --time 1 --client "
		box.Await(b, run+"127.0.0.1 >/run/reference & "+client+run+address+" >/run/pods; wait $!")
		return rateOf("/run/pods"), rateOf("/run/pods") / rateOf("/run/reference")
	}
	// apply ends with the policies that allow the measured connection, and returns when the kernel has them all.
	policies := s.Client.NetworkingV1().NetworkPolicies("default")
	apply := func() (all, last time.Duration) {
		began, stored := time.Now(), time.Time{}
		for i := range 200 {
			port := 5002 + i
			if i >= 198 {
				port = 5201
			}
			rule := fmt.Sprintf("[{podSelector: {matchLabels: {tier: t%d}}}, {podSelector: {matchLabels: {app: p%d}}}], ports: [{port: %d}, {port: %d}]",
				(i+1)%2, i%100, port, 20000+i)
			var p networkingv1.NetworkPolicy
			if err := yaml.Unmarshal([]byte(policy(fmt.Sprintf("n%03d", i), fmt.Sprintf("podSelector: {matchLabels: {tier: t%d}}, "+
				"ingress: [{from: %s}], egress: [{to: %[2]s}]", (i+2)%10, rule))), &p); err != nil {
				b.Fatal(err)
			}
			h.Must(policies.Create(b.Context(), &p, metav1.CreateOptions{}))
			stored = time.Now()
		}
		for box.Try(b, "nft list table ip lite-policy | grep -q 'dport 20199'").Code != 0 {
			if time.Since(stored) > time.Minute {
				b.Fatal("the rules are not written")
			}
		}
		return time.Since(began), time.Since(stored)
	}
	var alls, lasts []time.Duration
	for range 5 {
		if err := policies.DeleteCollection(b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			b.Fatal(err)
		}
		box.Await(b, "! nft list tables | grep lite-policy")
		all, last := apply()
		alls, lasts = append(alls, all), append(lasts, last)
	}
	// With lite stopped, the rules can be switched between runs that are close enough in time to share their noise.
	s.Stop(b)
	box.Sh(b, "{ nft list table ip lite-policy; nft list table bridge lite-policy; } >/run/rules")
	var rates, losses []float64
	for range 21 {
		_, with := throughput()
		box.Sh(b, "nft 'delete table ip lite-policy; delete table bridge lite-policy'")
		rate, without := throughput()
		box.Sh(b, "nft -f /run/rules")
		rates, losses = append(rates, rate), append(losses, 100*(1-with/without))
	}
	slices.Sort(alls)
	slices.Sort(lasts)
	slices.Sort(rates)
	slices.Sort(losses)
	_, _ = fmt.Fprintf(os.Stdout, "in force after the first was stored: %v\nafter the last: %v\n"+
		"throughput: %.1f Gbit/s with no rules, and %.1f %% less with them (quartiles %.1f and %.1f)\n",
		alls, lasts, rates[10], losses[10], losses[5], losses[15])
}
