apiVersion: apps/v1
kind: Deployment
metadata: {name: sensor}
spec:
  selector: {matchLabels: {app: sensor}}
  template:
    metadata: {labels: {app: sensor}}
    spec:
      runtimeClassName: wasm
      containers: [{name: sensor, image: localhost/sensor, args: ["chatter:500ms"]}]
