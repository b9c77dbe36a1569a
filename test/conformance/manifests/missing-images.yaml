# The simulated node pulls no image. Some tests stall a rollout with one that
# does not exist.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: missing-images
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: has-no-such-image
      expression: object.spec.containers.exists(c, c.image.endsWith(":404") || c.image.endsWith(":nonexistent"))
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: 'Object{metadata: Object.metadata{annotations: {"lite.internal/simulate": "unready"}}}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: missing-images
spec:
  policyName: missing-images
