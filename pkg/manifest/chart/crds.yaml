# The fields are k3s's, so that its manifests work unchanged. Neither kind has defaults, which would hide what a file left out.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmchartconfigs.helm.cattle.io
  labels: {app.kubernetes.io/managed-by: lite}
spec:
  group: helm.cattle.io
  scope: Namespaced
  names: {kind: HelmChartConfig, plural: helmchartconfigs, singular: helmchartconfig, shortNames: [hcc]}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        description: Overrides the HelmChart of the same namespace and name.
        properties:
          spec:
            type: object
            properties:
              valuesContent: {type: string, description: A values file.}
              values: {x-kubernetes-preserve-unknown-fields: true, description: Values that win over valuesContent.}
              valuesSecrets:
                type: array
                description: Keys of Secrets in this namespace that each hold a values file. They win over values.
                items:
                  type: object
                  properties:
                    name: {type: string}
                    keys: {type: array, items: {type: string}}
                    ignoreUpdates: {type: boolean, description: "The Secret may be missing, and a change to it starts no upgrade."}
              failurePolicy:
                type: string
                enum: [abort, reinstall, retry]
                description: With abort, a failure is left as it is. Otherwise it is rolled back and tried again. Nothing is reinstalled.
              serverSide: {type: string, enum: ["true", "false", auto], description: Whether Helm uses server-side apply.}
              forceConflicts: {type: boolean, description: Whether the chart wins over other writers of a field. The default is true.}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmcharts.helm.cattle.io
  labels: {app.kubernetes.io/managed-by: lite}
spec:
  group: helm.cattle.io
  scope: Namespaced
  names: {kind: HelmChart, plural: helmcharts, singular: helmchart, shortNames: [hc]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Chart, type: string, jsonPath: .status.chart}
    - {name: Version, type: string, jsonPath: .status.version}
    - {name: Revision, type: integer, jsonPath: .status.revision}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: A Helm release of the same name, made with the rights of whoever last changed the spec.
        properties:
          spec:
            type: object
            properties:
              chart: {type: string, description: "A name in repo, the URL of an archive, an oci:// reference, or a path."}
              repo: {type: string, description: The URL of a chart repository.}
              version: {type: string, description: A version or a range of them. The default is the latest.}
              chartContent: {type: string, description: An archive in base64. It wins over chart.}
              targetNamespace: {type: string, description: The namespace of the release. The default is this object's.}
              createNamespace: {type: boolean}
              set:
                type: object
                description: Single values, by their path. They win over all others.
                additionalProperties: {x-kubernetes-preserve-unknown-fields: true}
              valuesContent: {type: string, description: A values file.}
              values: {x-kubernetes-preserve-unknown-fields: true, description: Values that win over valuesContent.}
              valuesSecrets:
                type: array
                description: Keys of Secrets in this namespace that each hold a values file. They win over values.
                items:
                  type: object
                  properties:
                    name: {type: string}
                    keys: {type: array, items: {type: string}}
                    ignoreUpdates: {type: boolean, description: "The Secret may be missing, and a change to it starts no upgrade."}
              failurePolicy:
                type: string
                enum: [abort, reinstall, retry]
                description: With abort, a failure is left as it is. Otherwise it is rolled back and tried again. Nothing is reinstalled.
              serverSide: {type: string, enum: ["true", "false", auto], description: Whether Helm uses server-side apply.}
              forceConflicts: {type: boolean, description: Whether the chart wins over other writers of a field. The default is true.}
              takeOwnership: {type: boolean, description: Take over a release and objects that already exist.}
              backOffLimit: {type: integer, minimum: 0, description: How often a failure is tried again. The default is no limit.}
              timeout: {type: string, description: How long a hook may take. The default is 5m.}
              driver: {type: string, enum: [secret, configmap], description: Where Helm keeps the release.}
              repoCA: {type: string, description: Certificates to trust for the download.}
              repoCAConfigMap: {type: object, properties: {name: {type: string}}, description: A ConfigMap of such certificates.}
              repoCASecret: {type: object, properties: {name: {type: string}}, description: A Secret with such certificates in ca.crt.}
              authSecret: {type: object, properties: {name: {type: string}}, description: A Secret with username and password.}
              dockerRegistrySecret: {type: object, properties: {name: {type: string}}, description: A Secret with .dockerconfigjson.}
              authPassCredentials: {type: boolean, description: Send the password to other hosts that the repository names.}
              insecureSkipTLSVerify: {type: boolean}
              plainHTTP: {type: boolean, description: Reach an OCI registry without TLS.}
              bootstrap: {type: boolean, description: "Has no effect: no chart needs a node."}
              helmVersion: {type: string, description: Has no effect.}
              jobImage: {type: string, description: "Has no effect: lite runs no Job."}
              podSecurityContext: {type: object, x-kubernetes-preserve-unknown-fields: true, description: Has no effect.}
              securityContext: {type: object, x-kubernetes-preserve-unknown-fields: true, description: Has no effect.}
          status:
            type: object
            properties:
              chart: {type: string}
              version: {type: string}
              revision: {type: integer}
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type: {type: string}
                    status: {type: string}
                    reason: {type: string}
                    message: {type: string}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string}
