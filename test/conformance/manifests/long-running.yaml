# Job pods on the simulated node complete at once. Some tests need theirs to go
# on, and say so with a command that sleeps or pauses.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: long-running
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: of-a-job
      expression: object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "Job")
    - name: sleeps
      expression: >-
        object.spec.containers.exists(c, c.image.contains("/pause") ||
          (c.?command.orValue([]) + c.?args.orValue([])).exists(word, word in ["sleep", "pause"]))
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: 'Object{metadata: Object.metadata{annotations: {"lite.internal/simulate": "ready"}}}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: long-running
spec:
  policyName: long-running
