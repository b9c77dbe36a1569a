# The two ways to reach a process on the host. The webhooks go through an
# EndpointSlice, which cannot hold a loopback address.
apiVersion: v1
kind: Service
metadata: {name: webhooks, namespace: shop}
spec:
  ports: [{name: https, port: 443}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: webhooks
  namespace: shop
  labels: {kubernetes.io/service-name: webhooks}
addressType: IPv4
ports: [{name: https, port: 9443}]
endpoints: [{addresses: [198.51.100.1]}]
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {type: ExternalName, externalName: localhost}
