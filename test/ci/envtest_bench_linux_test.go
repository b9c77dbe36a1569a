package ci

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	h "github.com/lite/lite/test/harness"
)

var (
	stockDir   = flag.String("stock", "", "the directory of stock etcd and kube-apiserver")
	envtestDir = flag.String("envtest", "", "the directory in which make/envtest.mk builds")
)

// BenchmarkEnvtest has lite and stock take turns, so that both meet the same load. It reports medians.
func BenchmarkEnvtest(b *testing.B) {
	if *stockDir == "" || *envtestDir == "" {
		b.Skip("run `make bench-envtest`")
	}
	lite, seconds := assets(b), map[string][]float64{}
	for b.Loop() {
		for _, side := range []struct{ name, assets string }{{"lite", lite}, {"stock", *stockDir}} {
			run := func(program string) string {
				cmd := exec.Command(filepath.Join(*envtestDir, "suites", program))
				cmd.Dir = filepath.Join(*envtestDir, "controller-runtime/pkg/client")
				cmd.Env = append(os.Environ(), "KUBEBUILDER_ASSETS="+side.assets)
				return h.Run(b, cmd).Expect(b, 0).Stdout
			}
			var start, stop float64
			h.Must(fmt.Sscan(run("startstop"), &start, &stop))
			began := time.Now()
			run("client.test")
			for what, took := range map[string]float64{"start": start, "stop": stop, "suite": time.Since(began).Seconds()} {
				unit := what + "-" + side.name + "-s"
				seconds[unit] = append(seconds[unit], took)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, all := range seconds {
		slices.Sort(all)
		b.ReportMetric(all[len(all)/2], unit)
	}
}
