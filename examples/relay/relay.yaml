# For --node=local: serves relay.wasm, from <data-dir>/images, on port 8082 of the device. It fetches from the example web.yaml.
apiVersion: apps/v1
kind: Deployment
metadata: {name: relay}
spec:
  selector: {matchLabels: {app: relay}}
  template:
    metadata: {labels: {app: relay}}
    spec:
      runtimeClassName: wasm
      containers:
        - name: relay
          image: localhost/relay
          env: [{name: UPSTREAM, value: "http://web:8080"}]
          ports: [{containerPort: 80}]
          resources: {requests: {memory: 64Mi}, limits: {memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: relay}
spec:
  type: LoadBalancer
  selector: {app: relay}
  ports: [{name: http, port: 8082, targetPort: 80}]
