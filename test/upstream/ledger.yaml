# Every file of lite's that depends on how upstream works inside, and not only on its API.
# `go test ./test/upstream` checks this against the module versions in go.mod.
#
#   why      What the file does, for whoever has to revisit it.
#   follows  The declarations that it mirrors or relies on, each with a hash of its code without comments.
#            To add one, leave the hash out and run `go test ./test/upstream -update`.
#   matches  Text that it looks for in upstream's logs or errors, and the declaration that must still hold that text.
#   unsafe   The file imports unsafe, as go:linkname also needs.

# Start of the process

cmd/lite/cniplugin/cniplugin_linux.go:
  why: It runs from init, and is fast only while it is initialised before Kubernetes' packages register their types.
  follows:
    k8s.io/kubernetes/pkg/api/legacyscheme.Scheme: 4d274f143861

cmd/lite/wasmguest/wasmguest_linux.go:
  why: It runs from init, and is small only while it is initialised before Kubernetes' packages register their types.
  follows:
    k8s.io/kubernetes/pkg/api/legacyscheme.Scheme: 4d274f143861

cmd/lite/wasmmonitor/wasmmonitor_linux.go:
  why: As wasmguest.
  follows:
    k8s.io/kubernetes/pkg/api/legacyscheme.Scheme: 4d274f143861

cmd/lite/helminit/helminit.go:
  why: It marks three of Helm's dependencies as initialised, in the first word of the task that Go's compiler writes for each.
  unsafe: true

cmd/lite/translations/translations.go:
  why: It must be initialised before any package of kubectl translates a string.
  follows:
    k8s.io/kubectl/pkg/util/i18n.SetLoadTranslationsFunc: a12e9142fbb7
    k8s.io/kubectl/pkg/util/i18n.lazyLoadTranslations: f5da69ec5e3c

pkg/logging/etcdclient/etcdclient.go:
  why: It must be initialised before the API server's init makes the etcd client's logger from this default.
  follows:
    go.etcd.io/etcd/client/pkg/v3/logutil.CreateDefaultZapLogger: 395f31104839
    k8s.io/apiserver/pkg/storage/storagebackend/factory.init: c6a9fcc69578

pkg/upstream/queuemetrics/queuemetrics.go:
  why: It links to the provider's variable, and must save its value before upstream's init replaces it.
  unsafe: true
  follows:
    k8s.io/client-go/util/workqueue.globalMetricsProvider: 6d13e2ed299b
    k8s.io/client-go/util/workqueue.SetProvider: af7e90414c87
    k8s.io/client-go/util/workqueue.newQueueWithConfig: 898c5a557fd2
    k8s.io/component-base/metrics/prometheus/workqueue.init: a6acfab258f6

pkg/version/version.go:
  why: It links to the variables that upstream sets with linker flags.
  unsafe: true
  follows:
    k8s.io/component-base/version.gitVersion: 3292dc41e3d6
    k8s.io/component-base/version.gitMajor: 2233ecc96339
    k8s.io/component-base/version.gitMinor: 88edf554919a
    k8s.io/component-base/version.gitCommit: fd543274c21e
    k8s.io/component-base/version.Get: 22af105112d0
    k8s.io/component-base/version.SetDynamicVersion: b01c9c210ec3
    k8s.io/client-go/pkg/version.gitVersion: bb3f45786773
    k8s.io/client-go/pkg/version.gitCommit: 7209b006bdfd
    k8s.io/client-go/pkg/version.Get: 42d5ec7aebc2

pkg/cli/kubectl_run.go:
  why: It stands in for kubectl's main.
  follows:
    k8s.io/kubernetes/cmd/kubectl.main: 27dc6dabf96f
    k8s.io/kubectl/pkg/cmd.NewDefaultKubectlCommand: b437a0dbceee

pkg/cli/cli.go:
  why: It recognises an unknown command by the library's text.
  matches:
    "No help topic": github.com/urfave/cli/v2.ShowCommandHelp

pkg/cli/usage.go:
  why: It recognises an unknown flag by the standard library's text.
  matches:
    "flag provided but not defined: -": flag.FlagSet.parseOne

pkg/systemd/notify.go:
  why: It hides systemd's variables, with which upstream would report ready and feed the watchdog.
  follows:
    k8s.io/apiserver/pkg/server.preparedGenericAPIServer.NonBlockingRunWithContext: e543c9649a4f
    k8s.io/kubernetes/pkg/kubelet/watchdog.NewHealthChecker: 4a9698183247

# The log

pkg/logging/upstream.go:
  why: It catches upstream's exits, parses klog's header, and tells routine errors by their text.
  follows:
    k8s.io/klog/v2.loggingT.output: 003e0c0026db
    k8s.io/klog/v2/internal/buffer.Buffer.FormatHeader: 71ee7e72c3cd
    k8s.io/apiserver/pkg/server.runPostStartHook: ce575e49c61f
    k8s.io/kubernetes/pkg/registry/core/rest.legacyProvider.PostStartHook: e72dbc425ef5
    k8s.io/apimachinery/pkg/api/errors.NewNotFound: b75b919ca4ff
  matches:
    "Failed to start cAdvisor": k8s.io/kubernetes/pkg/kubelet.Kubelet.initializeRuntimeDependentModules
    "Failed to start ContainerManager": k8s.io/kubernetes/pkg/kubelet.Kubelet.initializeRuntimeDependentModules
    "Kubelet failed to get node info": k8s.io/kubernetes/pkg/kubelet.Kubelet.initializeRuntimeDependentModules
    "Failed to initialize internal modules": k8s.io/kubernetes/pkg/kubelet.Kubelet.Run
    "Failed to listen and serve": k8s.io/kubernetes/pkg/kubelet/server.ListenAndServeKubeletServer
    "Failed to create listener for podResources endpoint": k8s.io/kubernetes/pkg/kubelet/server.ListenAndServePodResources
    "Failed to create listener for pods API endpoint": k8s.io/kubernetes/pkg/kubelet/server.ListenAndServePodsServer
    "Failed to serve": k8s.io/kubernetes/pkg/kubelet/server.ListenAndServePodResources
    "Failed to register CRI auth plugins": k8s.io/kubernetes/pkg/kubelet/kuberuntime.NewKubeGenericRuntimeManager
    "the object has been modified": k8s.io/apiserver/pkg/registry/generic/registry.OptimisticLockErrorMsg
    "because it is being terminated": k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle.Lifecycle.Admit
    "Precondition failed: UID in": k8s.io/apiserver/pkg/storage.Preconditions.Check
    "is not as new as written version": k8s.io/kubernetes/pkg/controller/util/consistency.ConsistencyError.Error
    "unexpected items still remain in namespace":
      k8s.io/kubernetes/pkg/controller/namespace/deletion.namespacedResourcesDeleter.deleteAllContentForGroupVersionResource
    "the server could not find the requested resource": k8s.io/apimachinery/pkg/api/errors.NewGenericServerResponse
    "is not allocated; repairing": k8s.io/kubernetes/pkg/registry/core/service/ipallocator/controller.RepairIPAddress.syncService
    "node updates may not change podCIDR": k8s.io/kubernetes/pkg/apis/core/validation.ValidateNodeUpdate
    "Node already has a CIDR allocated": k8s.io/kubernetes/pkg/controller/nodeipam/ipam.rangeAllocator.updateCIDRsAllocation
    "timed out waiting for dependency graph builder sync": k8s.io/kubernetes/pkg/controller/garbagecollector.GarbageCollector.Sync
    "Timed out waiting for quota monitor sync": k8s.io/kubernetes/pkg/controller/resourcequota.Controller.Sync
    "Unable to sync caches": k8s.io/client-go/tools/cache.WaitForNamedCacheSyncWithContext
    "container runtime status check may not have completed yet": k8s.io/kubernetes/pkg/kubelet.runtimeState.runtimeErrors
    "checkpoint is not found": k8s.io/kubernetes/pkg/kubelet/checkpointmanager/errors.ErrCheckpointNotFound
    "RuntimeConfig from runtime service failed": k8s.io/cri-client/pkg.remoteRuntimeService.RuntimeConfig
    "Node does not have NodeReady condition": k8s.io/kubernetes/pkg/kubelet.Kubelet.fastNodeStatusUpdate
    "Stats initialization may not have completed yet": k8s.io/kubernetes/pkg/kubelet.Kubelet.StartGarbageCollection
    "no imagefs label for configured runtime": k8s.io/kubernetes/pkg/kubelet/cadvisor.imageFsInfoProvider.ImageFsInfoLabel
    "Failed to list existing sets": k8s.io/kubernetes/pkg/proxy/nftables.Proxier.syncProxyRules
    "no relationship found between node": k8s.io/kubernetes/plugin/pkg/auth/authorizer/node.NodeAuthorizer.authorize
    "failed to create typed patch object": k8s.io/apimachinery/pkg/util/managedfields/internal.structuredMergeManager.Apply

# The API server

pkg/server/apiserver/apiserver.go:
  why: It stands in for kube-apiserver's Run, and relies on the order of the chain's delegates.
  follows:
    k8s.io/kubernetes/cmd/kube-apiserver/app.Run: 80bdee66264b
    k8s.io/kubernetes/cmd/kube-apiserver/app.CreateServerChain: 12d8c5831b88

pkg/server/apiserver/chain.go:
  why: It builds the configuration of the three servers as these do.
  follows:
    k8s.io/kubernetes/cmd/kube-apiserver/app.NewConfig: a2aab0c6c4bc
    k8s.io/kubernetes/cmd/kube-apiserver/app.CreateKubeAPIServerConfig: 415e25a16bd8

pkg/server/apiserver/generic.go:
  why: It stands in for this function, with in-process clients.
  follows:
    k8s.io/kubernetes/pkg/controlplane/apiserver.BuildGenericConfig: c135a1836938

pkg/server/apiserver/authentication.go:
  why: It authenticates the loopback client itself, in front of upstream's authenticators.
  follows:
    k8s.io/apiserver/pkg/server.AuthorizeClientBearerToken: 0014904d9e46

pkg/server/apiserver/bootstrap.go:
  why: It stands in for the hooks that make the built-in roles and priority classes.
  follows:
    k8s.io/kubernetes/pkg/registry/rbac/rest.RESTStorageProvider.PostStartHook: 624a4cfb8cdf
    k8s.io/kubernetes/pkg/registry/rbac/rest.PolicyData.EnsureRBACPolicy: f9f3fd52dda3
    k8s.io/kubernetes/pkg/registry/rbac/rest.ensureRBACPolicy: 209a5c2e6fb6
    k8s.io/kubernetes/pkg/registry/scheduling/rest.AddSystemPriorityClasses: fbf2479c77a2

pkg/server/apiserver/storage.go:
  why: It builds each resource's storage and watch cache as these do, on in-process clients.
  follows:
    k8s.io/apiserver/pkg/server/options.StorageFactoryRestOptionsFactory.GetRESTOptions: 3955612ec4d4
    k8s.io/apiserver/pkg/registry/generic/registry.StorageWithCacher: 51eaffd0f6f1
    k8s.io/apiserver/pkg/storage/storagebackend/factory.newETCD3Storage: 11d8038e2684

pkg/server/apiserver/clock.go:
  why: It moves the watch caches' bookmark timers to whole seconds.
  follows:
    k8s.io/apiserver/pkg/storage/cacher.Cacher.dispatchEvents: 91d025bcc01c

pkg/server/apiserver/endpoint.go:
  why: It builds the endpoint reconcilers as upstream does, and ends a removal with the error that upstream ignores.
  follows:
    k8s.io/kubernetes/pkg/controlplane.Config.createLeaseReconciler: ac768e590a64
    k8s.io/kubernetes/pkg/controlplane.Config.createMasterCountReconciler: 04c3375583c1
    k8s.io/kubernetes/pkg/controlplane/controller/kubernetesservice.Controller.Stop: 7e8e5b27fd32

pkg/server/apiserver/resolver.go:
  why: It joins the two resolvers between which upstream chooses.
  follows:
    k8s.io/kubernetes/cmd/kube-apiserver/app.buildServiceResolver: 5e0dfc2fdc8b

pkg/server/apiserver/health.go:
  why: It reads the failing checks out of the text of /readyz.
  matches:
    "[-]": k8s.io/apiserver/pkg/server/healthz.handleRootHealth

pkg/server/loopback/transport.go:
  why: Its response writer has the methods that upstream's filters look for.
  follows:
    k8s.io/apiserver/pkg/endpoints/responsewriter.WrapForHTTP1Or2: a27cb43e0f32

pkg/server/openapi/definitions.go:
  why: It sets the OpenAPI configuration up as upstream's BuildGenericConfig does, from these defaults.
  follows:
    k8s.io/apiserver/pkg/server.DefaultOpenAPIConfig: 1fef0e61c583
    k8s.io/apiserver/pkg/server.DefaultOpenAPIV3Config: af810f1b2abe

pkg/server/openapi/openapi.go:
  why: It takes over the OpenAPI handlers that these would install.
  follows:
    k8s.io/apiserver/pkg/server.GenericAPIServer.PrepareRun: dce2b86b5a3c
    k8s.io/kube-aggregator/pkg/apiserver.APIAggregator.PrepareRun: 3e34931f0ad3

pkg/server/openapi/crds.go:
  why: It chooses the CRDs and versions to publish as upstream's controller does.
  follows:
    k8s.io/apiextensions-apiserver/pkg/controller/openapiv3.Controller.sync: 3cc8718c7ade
    k8s.io/apiextensions-apiserver/pkg/controller/openapiv3.Controller.buildV3Spec: 803d541a3a12

pkg/server/openapi/v2.go:
  why: It builds, merges and serves version 2 as these do.
  follows:
    k8s.io/apiserver/pkg/server/routes.OpenAPI.InstallV2: f0b9447c2407
    k8s.io/apiextensions-apiserver/pkg/controller/openapi.createSpecCache: c0b7d2c0a7eb
    k8s.io/apiextensions-apiserver/pkg/controller/openapi.Controller.updateSpecLocked: a9961652e950
    k8s.io/kube-openapi/pkg/handler.OpenAPIService.RegisterOpenAPIVersionedService: 58f81cdf5bd1

pkg/server/openapi/v3.go:
  why: It serves the index, the redirects and the caching headers of version 3 as these do.
  follows:
    k8s.io/apiserver/pkg/server/routes.OpenAPI.InstallV3: ea139bda3bcf
    k8s.io/kube-openapi/pkg/handler3.OpenAPIService.HandleDiscovery: 20afe368e943
    k8s.io/kube-openapi/pkg/handler3.OpenAPIService.HandleGroupVersion: c4d4d25b6229

# The controllers and the scheduler

pkg/controllers/kube/manager.go:
  why: It stands in for kube-controller-manager's start-up, and slows a timer through upstream's variable.
  follows:
    k8s.io/kubernetes/cmd/kube-controller-manager/app.Run: 51d646bb1751
    k8s.io/kubernetes/cmd/kube-controller-manager/app.CreateControllerContext: 6e319e80aa80
    k8s.io/kubernetes/cmd/kube-controller-manager/app.BuildControllers: 63e9cc128274
    k8s.io/kubernetes/cmd/kube-controller-manager/app.RunControllers: c6ec13cd9293
    k8s.io/kubernetes/pkg/controller/volume/attachdetach.DefaultTimerConfig: dab3f8a03b7d

pkg/controllers/kube/clients.go:
  why: It gives each controller the identity that upstream's client builder would.
  follows:
    k8s.io/controller-manager/pkg/clientbuilder.DynamicControllerClientBuilder.Config: 132ee124cb6e

pkg/controllers/kube/informers.go:
  why: It lists a factory's running informers by waiting for them on a closed channel.
  follows:
    k8s.io/client-go/informers.sharedInformerFactory.WaitForCacheSync: 992eb5dbd700
    k8s.io/client-go/informers.sharedInformerFactory.WaitForCacheSyncWithContext: 735cfe259ee5
    k8s.io/client-go/informers.sharedInformerFactory.InformerFor: 7b559b7e76fd

pkg/controllers/kube/garbage.go:
  why: It builds the collector as upstream does, and paces its loop through discovery.
  follows:
    k8s.io/kubernetes/cmd/kube-controller-manager/app.newGarbageCollectorController: 8846911d64ef
    k8s.io/kubernetes/cmd/kube-controller-manager/app.garbageCollectorController.Run: 6721369c6811
    k8s.io/kubernetes/pkg/controller/garbagecollector.GarbageCollector.Sync: 6b70724144d5
    k8s.io/kubernetes/pkg/controller/garbagecollector.GetDeletableResources: acc0d309e75e

pkg/controllers/kube/quota.go:
  why: It builds the controller as upstream does, paces its loop, and calls its event handler.
  follows:
    k8s.io/kubernetes/cmd/kube-controller-manager/app.newResourceQuotaController: 160baa15944f
    k8s.io/kubernetes/pkg/controller/resourcequota.NewController: dcf60b96dd64
    k8s.io/kubernetes/pkg/controller/resourcequota.Controller.Sync: 4cdd3a6cce5b

pkg/controllers/kube/quota_monitors.go:
  why: It knows that the controller's start waits for its monitors and runs them, while its listers wait for the informers.
  follows:
    k8s.io/kubernetes/pkg/controller/resourcequota.monitor.Run: bb035b61fd89
    k8s.io/kubernetes/pkg/controller/resourcequota.QuotaMonitor.IsSynced: aeda0f76faee
    k8s.io/apiserver/pkg/quota/v1/generic.ListerFuncForResourceFunc: 081cd1ea9bf4

pkg/controllers/evicted/evicted.go:
  why: It tells a rejected pod by its message.
  follows:
    k8s.io/kubernetes/pkg/kubelet.Kubelet.rejectPod: 3ddb61bd8a4a

pkg/controllers/kube/namespace.go:
  why: It stands in for the namespace controller around upstream's deleter.
  follows:
    k8s.io/kubernetes/cmd/kube-controller-manager/app.newNamespaceController: 3864a7ee2120
    k8s.io/kubernetes/cmd/kube-controller-manager/app.newModifiedNamespaceController: 5b86067b2491
    k8s.io/kubernetes/pkg/controller/namespace.NewNamespaceController: 2ccba8f65d75
    k8s.io/kubernetes/pkg/controller/namespace.NamespaceController.worker: 76c9f170c8b3
    k8s.io/kubernetes/pkg/controller/namespace.namespaceDeletionGracePeriod: 3d721b7fa460
    k8s.io/kubernetes/pkg/controller/namespace/deletion.namespacedResourcesDeleter.initOpCache: ad7f25dfc477

pkg/controllers/kube/policies.go:
  why: It builds the controller as upstream does, without the built-in definitions.
  follows:
    k8s.io/kubernetes/cmd/kube-controller-manager/app.newValidatingAdmissionPolicyStatusController: 4f17055358e3

pkg/controllers/kube/tokens.go:
  why: It stands in for this private constructor.
  follows:
    k8s.io/kubernetes/cmd/kube-controller-manager/app.newServiceAccountTokenController: 0d755c7c6158

pkg/controllers/kube/scheduler.go:
  why: It stands in for kube-scheduler's start-up, and changes how a pod waits for the first node.
  follows:
    k8s.io/kubernetes/cmd/kube-scheduler/app.Setup: 4e9755f81126
    k8s.io/kubernetes/cmd/kube-scheduler/app.Run: 45fcc3998a6f
    k8s.io/kubernetes/pkg/scheduler.Scheduler.handleSchedulingFailure: b9cacf8f500e
    k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodename.NodeName.EventsToRegister: 11d3c844fe6a

pkg/controllers/kube/unfinished.go:
  why: It filters the shared pods as the scheduler's own informer does.
  follows:
    k8s.io/kubernetes/pkg/scheduler.newPodInformer: 51339cd224d6

pkg/controllers/election/election.go:
  why: It relies on the elector's jitter and first renewal, and releases the Lease as upstream does.
  follows:
    k8s.io/client-go/tools/leaderelection.LeaderElector.Run: 891010c114a5
    k8s.io/client-go/tools/leaderelection.LeaderElector.acquire: 521cbf908484
    k8s.io/client-go/tools/leaderelection.LeaderElector.renew: 0ad053c3a71a
    k8s.io/client-go/tools/leaderelection.LeaderElector.release: 0914d121cf61

pkg/upstream/informers.go:
  why: It drops the data of every ConfigMap but those that these controllers read.
  follows:
    k8s.io/kubernetes/pkg/controller/certificates/rootcacertpublisher.Publisher.syncNamespace: 5c95154cd1b6
    k8s.io/kubernetes/pkg/controller/bootstrap.Signer.getConfigMap: 13b2c5935a06

# The node

pkg/node/kubelet/kubelet.go:
  why: It makes the clients that the kubelet's start-up would, and sets cAdvisor's socket through its flag.
  follows:
    k8s.io/kubernetes/cmd/kubelet/app.run: 09c93e515b7b
    github.com/google/cadvisor/lib/container/containerd.Register: 69db77bcdef3

pkg/node/kubelet/flags.go:
  why: It stands in for the kubelet's command, which loads the file and then applies the flags again.
  follows:
    k8s.io/kubernetes/cmd/kubelet/app.NewKubeletCommand: d5083aa62ff2
    k8s.io/kubernetes/cmd/kubelet/app.kubeletConfigFlagPrecedence: 2c3f9b95554b

pkg/node/kubelet/heartbeat.go:
  why: It intercepts the Lease's calls, and writes to the cache that the node lifecycle controller reads.
  follows:
    k8s.io/component-helpers/apimachinery/lease.controller.sync: 9709aad76ec0
    k8s.io/component-helpers/apimachinery/lease.controller.ensureLease: ec39c07fb724
    k8s.io/component-helpers/apimachinery/lease.controller.retryUpdateLease: 405b8debac13
    k8s.io/kubernetes/pkg/controller/nodelifecycle.Controller.tryUpdateNodeHealth: a11222a733d5
    k8s.io/kubernetes/pkg/kubelet.Kubelet.syncLoop: 79431bc7cbb2

pkg/node/proxy/proxy.go:
  why: It stands in for kube-proxy's start-up, and forces a full sync through a change of topology.
  follows:
    k8s.io/kubernetes/cmd/kube-proxy/app.ProxyServer.Run: ab74af74e0c7
    k8s.io/kubernetes/cmd/kube-proxy/app.ProxyServer.createProxier: e487c3f5407c
    k8s.io/kubernetes/pkg/proxy/nftables.Proxier.OnTopologyChange: 6b02902f8ceb

pkg/node/proxy/protocols.go:
  why: It wraps the proxier's private field nftables, and knows where the keys of its maps have their protocol.
  unsafe: true
  follows:
    k8s.io/kubernetes/pkg/proxy/nftables.Proxier.setupNFTables: 4070b9bd8d9d
    k8s.io/kubernetes/pkg/proxy/nftables.nftElementStorage.readOrReset: 0225580a2973

pkg/health/pods.go:
  why: It reads the kubelet's and the scheduler's reasons and messages, and knows the first back-off.
  follows:
    k8s.io/kubernetes/pkg/kubelet.initialCrashLoopBackOff: 54cdd2e3353d
  matches:
    "back-off ": k8s.io/kubernetes/pkg/kubelet/kuberuntime.kubeGenericRuntimeManager.doBackOff
    "CrashLoopBackOff": k8s.io/kubernetes/pkg/kubelet/container.ErrCrashLoopBackOff
    "ErrImagePull": k8s.io/kubernetes/pkg/kubelet/images.ErrImagePull
    "ImagePullBackOff": k8s.io/kubernetes/pkg/kubelet/images.ErrImagePullBackOff
    "ErrImageNeverPull": k8s.io/kubernetes/pkg/kubelet/images.ErrImageNeverPull
    "InvalidImageName": k8s.io/kubernetes/pkg/kubelet/images.ErrInvalidImageName
    "CreateContainer": k8s.io/kubernetes/pkg/kubelet/kuberuntime.ErrCreateContainer
    "Unknown": k8s.io/kubernetes/pkg/kubelet/container.ContainerReasonStatusUnknown
    "preemption:": k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption.DefaultPreemption.PostFilter

# Manifests

pkg/controllers/manifests/cluster/failure.go:
  why: It tells by the API server's text what a refused object waits for.
  follows:
    k8s.io/kubernetes/plugin/pkg/admission/serviceaccount.Plugin.getServiceAccount: 5c51414e20f6
  matches:
    "while custom resource definition is terminating": k8s.io/apiextensions-apiserver/pkg/apiserver.forbidCreateAdmission.Admit
    "conversion webhook for": k8s.io/apiextensions-apiserver/pkg/apiserver/conversion.webhookConverter.Convert
    "failed calling webhook": k8s.io/apiserver/pkg/util/webhook.ErrCallingWebhook.Error
    "failed to create typed patch object": k8s.io/apimachinery/pkg/util/managedfields/internal.structuredMergeManager.Apply
    "field not declared in schema": sigs.k8s.io/structured-merge-diff/v6/typed.validatingObjectWalker.visitMapItems
    "Invalid value": k8s.io/apimachinery/pkg/util/validation/field.ErrorType.String

pkg/controllers/manifests/cluster/write.go:
  why: It tells by the text that server-side apply cannot take a list.
  matches:
    "duplicate entries for key": sigs.k8s.io/structured-merge-diff/v6/typed.validatingObjectWalker.visitListItems

pkg/manifest/parse/documents.go:
  why: It rewords the YAML parser's errors.
  matches:
    "unknown anchor '": go.yaml.in/yaml/v3.parser.alias
    "did not find expected ": go.yaml.in/yaml/v3.yaml_parser_parse_block_mapping_key
    "exceeded max depth": go.yaml.in/yaml/v3.yaml_parser_increase_flow_level
    "cannot start any token": go.yaml.in/yaml/v3.yaml_parser_fetch_next_token
    "mapping values are not allowed": go.yaml.in/yaml/v3.yaml_parser_fetch_value

pkg/manifest/schema/custom.go:
  why: It prunes, defaults and validates a custom resource in the API server's order.
  follows:
    k8s.io/apiextensions-apiserver/pkg/apiserver.unstructuredSchemaCoercer.apply: 0ce3389e655a
    k8s.io/apiextensions-apiserver/pkg/registry/customresource.customResourceStrategy.Validate: f29181f99f6c

pkg/manifest/schema/schema.go:
  why: It rewords the JSON decoder's error for a wrong type.
  matches:
    " into Go struct field ": encoding/json.UnmarshalTypeError.Error

pkg/manifest/source/kustomize.go:
  why: It refuses every reference that kustomize would fetch from the network.
  follows:
    sigs.k8s.io/kustomize/api/internal/loader.FileLoader.New: 282249ac216c
    sigs.k8s.io/kustomize/api/internal/loader.FileLoader.Load: cf321abd24a8
    sigs.k8s.io/kustomize/api/internal/loader.IsRemoteFile: 7dc8fe73b84a
    sigs.k8s.io/kustomize/api/internal/git.NewRepoSpecFromURL: 7dbef6168bda
    sigs.k8s.io/kustomize/api/internal/git.extractHost: 22ad6483887d

# The datastore

pkg/datastore/etcdapi/service.go:
  why: It replaces some of kine's methods, and hides errors from kine's log as cancellations.
  follows:
    github.com/k3s-io/kine/pkg/server.KVServerBridge.Range: a1bc5170a9d5
    github.com/k3s-io/kine/pkg/server.KVServerBridge.RangeStream: 8740575e5e65
    github.com/k3s-io/kine/pkg/server.KVServerBridge.Txn: 6678fc131013
    github.com/k3s-io/kine/pkg/server.LimitedServer.Put: 0a7c42c82e73
    github.com/k3s-io/kine/pkg/server.LimitedServer.create: de421b856a11

pkg/datastore/etcdapi/client.go:
  why: It replaces the parts of etcd's client with in-process ones, and relies on how that uses a watch stream.
  follows:
    go.etcd.io/etcd/client/v3.newClient: 8f322cb8db4d
    go.etcd.io/etcd/client/v3.watchGRPCStream.run: ae4549a88cea
    go.etcd.io/etcd/client/v3/kubernetes.New: 4b3b193c41f7

pkg/datastore/sqlite/backend.go:
  why: It answers the calls of kine's server as that expects, and treats a lease as its time to live.
  follows:
    github.com/k3s-io/kine/pkg/server.LimitedServer.update: a52dfde10e7d
    github.com/k3s-io/kine/pkg/server.LimitedServer.delete: bb1869b9b72d
    github.com/k3s-io/kine/pkg/server.LimitedServer.list: adef1d972f43
    github.com/k3s-io/kine/pkg/server.KVServerBridge.LeaseGrant: bf535cbfdab0

pkg/datastore/postgres/postgres.go:
  why: It assembles kine's backend as kine's own driver does.
  follows:
    github.com/k3s-io/kine/pkg/drivers/pgsql.New: 56dc1d41472c
    github.com/k3s-io/kine/pkg/logstructured.LogStructured.Start: 45f1f295a131
    github.com/k3s-io/kine/pkg/logstructured.LogStructured.Watch: b7a37ab2d665

pkg/datastore/postgres/schema.go:
  why: It makes the table that kine's queries expect.
  follows:
    github.com/k3s-io/kine/pkg/drivers/pgsql.schema: c3700e920bdf

pkg/datastore/postgres/dialect.go:
  why: It replaces some of kine's queries, and relies on the calls that kine's writes and poll make.
  follows:
    github.com/k3s-io/kine/pkg/drivers/generic.OpenDB: 9eeac19dc466
    github.com/k3s-io/kine/pkg/drivers/generic.Generic.Insert: 180d1aac4292
    github.com/k3s-io/kine/pkg/drivers/generic.Generic.Fill: d15b8f58755f
    github.com/k3s-io/kine/pkg/logstructured/sqllog.SQLLog.Append: d56fa2020906
    github.com/k3s-io/kine/pkg/logstructured/sqllog.SQLLog.poll: 11ec7eec06bf

pkg/datastore/postgres/backend.go:
  why: It corrects what kine's backend reports after a filled gap, a broken list or a repeated delete.
  follows:
    github.com/k3s-io/kine/pkg/logstructured.LogStructured.Create: 09886bcffd2e
    github.com/k3s-io/kine/pkg/logstructured.LogStructured.Delete: 2a73a24e841c
    github.com/k3s-io/kine/pkg/logstructured.LogStructured.Get: fd24cd55a3f1
    github.com/k3s-io/kine/pkg/logstructured/sqllog.SQLLog.List: a0327e59e5f7

pkg/datastore/postgres/url.go:
  why: It recognises a server without TLS by the driver's text.
  matches:
    "server refused TLS": github.com/jackc/pgx/v5/pgconn.startTLS

pkg/datastore/sqlite/powercut_test.go:
  why: It registers a SQLite file layer that drops unsynced data.
  unsafe: true

# Others

pkg/node/runtime/wasm/guest/seccomp.go:
  why: It passes a filter to the kernel, for which x/sys has no function.
  unsafe: true

pkg/node/runtime/wasm/wasi/udp.go:
  why: It disconnects a socket, for which x/sys has no address.
  unsafe: true

pkg/node/runtime/wasm/guest/share.go:
  why: It maps a file over the machine code that wazero has loaded.
  unsafe: true

test/device/disk_linux_test.go:
  why: It passes structures to seccomp's system calls, which x/sys/unix does not wrap.
  unsafe: true

# The simulated node

pkg/simulated/faults.go:
  why: It refuses the pods that the kubelet would, in the kubelet's order and words.
  follows:
    k8s.io/kubernetes/pkg/kubelet.Kubelet.makeEnvironmentVariables: b0378be9866b
    k8s.io/kubernetes/pkg/kubelet/images.applyDefaultImageTag: 44bdb1c7c4e0
    k8s.io/kubernetes/pkg/kubelet/volumemanager/populator.desiredStateOfWorldPopulator.getPVCExtractPV: 18567bd5264b
    k8s.io/kubernetes/pkg/volume/configmap.MakePayload: d7322ba59d5a
    k8s.io/kubernetes/pkg/volume/secret.MakePayload: ea7aced9cca3

pkg/simulated/containers.go:
  why: It reports a crash loop as the kubelet does.
  follows:
    k8s.io/kubernetes/pkg/kubelet/kuberuntime.kubeGenericRuntimeManager.doBackOff: 49ab57a938dc

# Paying only for what is used

pkg/server/direct/watch.go:
  why: It decides where a watch starts, and what a change is to a selector, as these do.
  follows:
    k8s.io/apiserver/pkg/storage/etcd3.watcher.Watch: fa17cf312af5
    k8s.io/apiserver/pkg/storage/etcd3.areInitialEventsRequired: c19f8e56ecd0
    k8s.io/apiserver/pkg/storage/etcd3.isInitialEventsEndBookmarkRequired: 5d475d136570
    k8s.io/apiserver/pkg/storage/etcd3.watchChan.transform: 9031a940b824
    k8s.io/apiserver/pkg/storage/etcd3.interpretWatchError: bfb628d57dac

pkg/server/direct/list.go:
  why: It relies on each item being appended to the list before the next is decoded, and on the decoder's error being returned.
  follows:
    go.etcd.io/etcd/client/v3.kv.GetStream: 39fd5fa8b5a3
    k8s.io/apiserver/pkg/storage/etcd3.store.processListItem: af9811f0311b
    k8s.io/apiserver/pkg/registry/generic/registry.Store.DeleteCollection: 79e32a9a9cf4

pkg/server/direct/trim.go:
  why: It knows the Accept headers that these send.
  follows:
    k8s.io/client-go/metadata.client.List: bd55fc42987d
    k8s.io/kubectl/pkg/cmd/get.GetOptions.transformRequests: 5878cc0ab393

pkg/server/apiserver/local.go:
  why: It knows where a custom kind's keys are, and that a policy's parameters get their own informer if the factory refuses.
  follows:
    k8s.io/apiserver/pkg/server/options.SimpleStorageFactory.ResourcePrefix: 602fdc221710
    k8s.io/apiserver/pkg/admission/plugin/policy/generic.policySource.ensureParamsForPolicyLocked: ab88dd47caee

pkg/ondemand/metadata.go:
  why: It counts the monitors that these run.
  follows:
    k8s.io/kubernetes/pkg/controller/garbagecollector.GraphBuilder.controllerFor: 93506913f33f
    k8s.io/kubernetes/pkg/controller/resourcequota.QuotaMonitor.controllerFor: e14a24712960

pkg/controllers/kube/firstuse.go:
  why: It says which kinds give each of these controllers work.
  follows:
    k8s.io/kubernetes/cmd/kube-controller-manager/app.NewControllerDescriptors: 77db27a825fa

# Stopping pods, and starting them with no server

pkg/node/kubelet/handle.go:
  why: It takes the kubelet's runtime from the private field containerRuntime, to stop pods as a deletion does without failing them.
  unsafe: true
  follows:
    k8s.io/kubernetes/pkg/kubelet.Kubelet.killPod: 1bf379f0eb61
    k8s.io/kubernetes/pkg/kubelet/kuberuntime.kubeGenericRuntimeManager.KillPod: 0f0096087647

pkg/node/offline/offline.go:
  why: It tells a client's first list from a later one by its resource version, and makes a streaming list fall back on a plain one.
  follows:
    k8s.io/client-go/tools/cache.Reflector.relistResourceVersion: 54e5566905c1
    k8s.io/client-go/tools/cache.Reflector.watchList: 89c0f9c85363
