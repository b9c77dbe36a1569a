package footprint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// nginxConfig takes a name, a number of workers and the content of the http block.
const nginxConfig = `pid /run/%s.pid; user root; worker_processes %s; error_log stderr; events {}
http { access_log off; keepalive_requests 1000000; client_body_temp_path /run; proxy_temp_path /run; fastcgi_temp_path /run;
	uwsgi_temp_path /run; scgi_temp_path /run; %s }`

const benchedIngress = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
  addressType: IPv4, endpoints: [{addresses: [198.51.100.1]}], ports: [{name: "", port: 80}]}
`

var requestRate = regexp.MustCompile(`Requests/sec: +([\d.]+)`)

// BenchmarkIngress has lite and nginx take turns in front of one backend. All of them, and wrk, share the machine's cores.
func BenchmarkIngress(b *testing.B) {
	h.Require(b, "nginx", "wrk")
	if !box.Enter(b, b.TempDir()) {
		return
	}
	h.WriteFile(b, "/run/backend.conf", fmt.Sprintf(nginxConfig, "backend", "1",
		"server { listen 80; location / { return 200 "+strings.Repeat("x", 1024)+"; } }"))
	h.WriteFile(b, "/run/proxy.conf", fmt.Sprintf(nginxConfig, "proxy", "auto", `upstream web { server 198.51.100.1; keepalive 128; }
		server { listen 8080; location / { proxy_pass http://web; proxy_http_version 1.1; proxy_set_header Connection "";
			proxy_set_header Host $host; proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Real-IP $remote_addr;
			proxy_set_header X-Forwarded-Host $host; proxy_set_header X-Forwarded-Proto http; proxy_set_header X-Forwarded-Port 80; } }`))
	box.Sh(b, `ip netns add backend; ip link add eth0 type veth peer name eth0 netns backend
		ip address add 198.51.100.2/24 dev eth0; ip link set eth0 up
		ip -n backend address add 198.51.100.1/24 dev eth0; ip -n backend link set eth0 up
		ip netns exec backend nginx -e stderr -c /run/backend.conf 2>/run/nginx.log; nginx -e stderr -c /run/proxy.conf 2>>/run/nginx.log`)
	s := box.Start(b)
	lite := &cluster{b: b, processes: []*h.Server{s}}
	memory := func() float64 { return lite.sum(lite.processes, "status", "RssAnon") / 1024 }
	s.Apply(b, benchedIngress)
	time.Sleep(*settle)
	before := memory()
	s.Kubectl(b, "create", "ingress", "web", "--default-backend=web:80")
	h.Eventually(b, "an answer", func() error { return get("http://198.51.100.2") })

	rates, peak := map[string][]float64{}, 0.0
	for range 5 {
		for _, proxy := range [][2]string{{"lite", "80"}, {"nginx", "8080"}} {
			output := box.Sh(b, "wrk --threads 1 --connections 64 --duration 5s http://198.51.100.2:"+proxy[1])
			if strings.Contains(output, "Non-2xx") || strings.Contains(output, "errors") {
				b.Fatal(output)
			}
			rates[proxy[0]] = append(rates[proxy[0]], h.Must(strconv.ParseFloat(requestRate.FindStringSubmatch(output)[1], 64)))
			peak = max(peak, memory())
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, all := range rates {
		b.ReportMetric(slices.Sorted(slices.Values(all))[len(all)/2], name+"-requests/s")
	}
	time.Sleep(*settle)
	b.ReportMetric(peak-before, "loaded-added-MiB")
	b.ReportMetric(memory()-before, "added-MiB")
}
