# A comment is encrypted too.
apiVersion: v1
kind: Secret
metadata:
  name: db # So is this.
  annotations: {empty: "", word: "true"}
  creationTimestamp: null
immutable: false
stringData:
  password: hunter2
  pin: "007"
  lines: |
    one
    twö
---
apiVersion: v1
kind: LimitRange
metadata: {name: db}
spec:
  limits:
    # A comment in a list becomes an item.
    - type: Container
      max: {cpu: 1.5, memory: 1000000000}
