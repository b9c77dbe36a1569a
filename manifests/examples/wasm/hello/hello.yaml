# For --node=local: serves hello.wasm, from <data-dir>/images, on port 8081 of the device.
apiVersion: apps/v1
kind: Deployment
metadata: {name: hello}
spec:
  selector: {matchLabels: {app: hello}}
  template:
    metadata: {labels: {app: hello}}
    spec:
      runtimeClassName: wasm
      containers:
        - name: hello
          image: localhost/hello
          ports: [{containerPort: 80}]
          resources: {requests: {memory: 64Mi}, limits: {memory: 256Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: hello}
spec:
  type: LoadBalancer
  selector: {app: hello}
  ports: [{name: http, port: 8081, targetPort: 80}]
