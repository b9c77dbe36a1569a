package node

import (
	"fmt"
	"testing"

	"github.com/lite/lite/test/node/box"
)

// A Service with pods on both nodes would hide a broken path behind the client's next try.
func TestEveryPodReachesEveryPodByEveryNodesPort(t *testing.T) {
	hosts := site(t, "server", "agent")
	if hosts == nil {
		return
	}
	server := hosts[0]
	server.Start(t, "server", "--node=local", outward)
	hosts[1].Start(t, "agent", urlOf(server), "--token="+box.Sh(t, server.On("lite token create")))
	for i, host := range hosts {
		applyOn(t, server, pod(host.Name, serve, on(host), "")+pod("client-"+host.Name, serve, on(host), "")+
			service(host.Name, fmt.Sprintf("type: NodePort, sessionAffinity: ClientIP, selector: {app: %s}, ports: [{port: 80, nodePort: %d}]",
				host.Name, 30000+i)))
	}
	box.Await(t, server.On(ready+"pods --all"))
	for i, target := range hosts {
		for _, entry := range hosts {
			url := fmt.Sprint(entry.Address, ":", 30000+i)
			box.Await(t, get+url)
			for _, client := range []string{"server", "agent", "client-server", "client-agent"} {
				if r := box.Try(t, server.On("kubectl exec "+client+" -- timeout 5 wget -qO- "+url)); r.Stdout != target.Name+"\n" {
					t.Errorf("the pod %s does not reach the pod %s by the port of the node %s: %v", client, target.Name, entry.Name, r)
				}
			}
		}
	}
}
