package simulated

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/tools/cache"
)

// Filter answers the requests that the API server would pass to the node's kubelet.
func (n *Node) Filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		info, ok := request.RequestInfoFrom(r.Context())
		if !ok || info.APIGroup != "" {
			next.ServeHTTP(w, r)
			return
		}
		pod := cache.NewObjectName(info.Namespace, info.Name)
		switch target := info.Resource + "/" + info.Subresource; target {
		case "pods/log", "pods/exec", "pods/attach", "pods/portforward":
			if _, simulated := n.addresses.lookup(pod); !simulated {
				break
			}
			message := fmt.Sprintf("pod %s is on lite's simulated node, where nothing runs", pod)
			if target == "pods/log" {
				// Tools that gather logs after a test should not fail for it.
				w.Header().Set("Content-Type", "text/plain")
				_, _ = fmt.Fprintln(w, message+", so it has no logs")
			} else {
				refuse(w, message+", so "+info.Subresource+" cannot work")
			}
			return
		case "nodes/proxy":
			_, name, _, _ := utilnet.SplitSchemeNamePort(info.Name)
			if _, simulated := n.addresses.lookup(nodeKey(name)); simulated {
				refuse(w, "nothing runs on lite's simulated node, not even a kubelet")
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	_ = json.NewEncoder(w).Encode(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: http.StatusBadRequest, Reason: metav1.StatusReasonBadRequest, Message: message,
	})
}

// CheckDial refuses the made-up addresses of the node and its pods. On the
// real network they lead nowhere, or to a stranger.
func (n *Node) CheckDial(addr netip.Addr) error {
	if n.addresses.inUse(addr) {
		return fmt.Errorf("%s is on lite's simulated node, where nothing runs: "+
			"point the Service at a real process with an ExternalName or an EndpointSlice", addr)
	}
	return nil
}
