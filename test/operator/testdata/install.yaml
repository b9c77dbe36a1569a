# What the operator installs by itself.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig: {caBundle: CA_BUNDLE, service: {namespace: shop, name: webhooks, path: /convert}}
  versions:
    - {name: v1, served: true, storage: false, schema: {openAPIV3Schema: {type: object, properties: {color: {type: string}}}}}
    - {name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {paint: {type: string}}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
  - name: default.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {caBundle: CA_BUNDLE, service: {namespace: shop, name: webhooks, path: /mutate-example-com-v2-gadget}}
    rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v2], resources: [gadgets]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
  - name: check.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {caBundle: CA_BUNDLE, service: {namespace: shop, name: webhooks, path: /validate-example-com-v2-gadget}}
    rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v2], resources: [gadgets]}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1alpha1.wardle.example.com}
spec:
  group: wardle.example.com
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 10
  caBundle: CA_BUNDLE
  service: {namespace: shop, name: api, port: 8443}
