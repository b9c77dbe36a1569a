# Leads the cluster's DNS address to the server inside lite.
apiVersion: v1
kind: Service
metadata:
  name: kube-dns
  namespace: kube-system
  labels: {k8s-app: kube-dns}
spec:
  clusterIP: "{{.DNSAddress}}"
  ports:
    - {name: dns, port: 53, protocol: UDP}
    - {name: dns-tcp, port: 53, protocol: TCP}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: kube-dns
  namespace: kube-system
  labels:
    kubernetes.io/service-name: kube-dns
    endpointslice.kubernetes.io/managed-by: lite.internal
addressType: IPv4
endpoints:
  - addresses: ["{{.Address}}"]
    conditions: {ready: true}
ports:
  - {name: dns, port: {{.DNSPort}}, protocol: UDP}
  - {name: dns-tcp, port: {{.DNSPort}}, protocol: TCP}
