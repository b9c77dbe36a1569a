package node

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

const (
	k3sData    = "/var/lib/rancher/k3s"
	k3sVolume  = "/storage/pvc-1234_default_data"
	serverArgs = `["server","--cluster-cidr","10.50.0.0/16","--token","********","--disable-network-policy","--kubelet-arg","--max-pods","50"]`
)

// fillK3s stores a device's cluster: k3s's add-ons, and a user's own things.
func fillK3s(d *k3sDir) {
	const system, user = "namespace: kube-system, ", "namespace: default, "
	d.putRaw("/bootstrap/abc", []byte("sealed"))
	for _, name := range []string{"default", "kube-system"} {
		d.put("namespaces/"+name, "v1", "Namespace", "", "spec: {finalizers: [kubernetes]}, status: {phase: Active}")
	}
	d.putNode("pi", "v1.28.5+k3s1", serverArgs)
	d.putNode("worker", "v1.28.5+k3s1", `["agent"]`)

	workload := func(label string) string {
		return "spec: {selector: {matchLabels: {a: " + label + "}}, template: {metadata: {labels: {a: " + label + "}}, spec: {containers: [{name: c, image: x}]}}}"
	}
	d.put("deployments/kube-system/coredns", "apps/v1", "Deployment", system+ofAddOn("coredns"), workload("dns"))
	d.put("replicasets/kube-system/coredns-1", "apps/v1", "ReplicaSet",
		system+"ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: coredns, uid: uid-coredns}]", workload("dns"))
	d.put("services/specs/kube-system/kube-dns", "v1", "Service", system+ofAddOn("coredns"), "spec: {clusterIP: 10.43.0.10, ports: [{port: 53}]}")
	d.put("ipaddresses/10.43.0.10", "networking.k8s.io/v1", "IPAddress", "", "spec: {parentRef: {resource: services, namespace: kube-system, name: kube-dns}}")
	d.put("storageclasses/local-path", "storage.k8s.io/v1", "StorageClass", ofAddOn("local-storage"), "provisioner: rancher.io/local-path")
	d.put("apiregistration.k8s.io/apiservices/v1beta1.metrics.k8s.io", "apiregistration.k8s.io/v1beta1", "APIService", ofAddOn("metrics-apiservice"),
		"spec: {group: metrics.k8s.io, version: v1beta1, service: {namespace: kube-system, name: metrics-server}}")
	d.put("daemonsets/kube-system/svclb-web", "apps/v1", "DaemonSet", system+"labels: {svccontroller.k3s.cattle.io/svcname: web}", workload("lb"))
	d.putCRD("addons", "k3s.cattle.io", "Addon", "")
	d.put("k3s.cattle.io/addons/kube-system/coredns", "k3s.cattle.io/v1", "Addon", system, "")
	d.putCRD("helmcharts", "helm.cattle.io", "HelmChart", "")
	d.putCRD("helmchartconfigs", "helm.cattle.io", "HelmChartConfig", "")
	const finalized = system + "finalizers: [wrangler.cattle.io/on-helm-chart-remove], "
	d.put("helm.cattle.io/helmcharts/kube-system/traefik", "helm.cattle.io/v1", "HelmChart", finalized+ofAddOn("traefik"),
		"spec: {chart: 'https://%{KUBERNETES_API}%/static/charts/traefik-25.0.2.tgz'}")
	d.putRelease("kube-system", "traefik", "{}")
	const ofTraefik = "annotations: {meta.helm.sh/release-name: traefik, meta.helm.sh/release-namespace: kube-system}"
	d.put("deployments/kube-system/traefik", "apps/v1", "Deployment", system+ofTraefik, workload("traefik"))
	d.putCRD("middlewares", "traefik.io", "Middleware", ofTraefik)
	for _, name := range []string{"coredns.yaml", "traefik.yaml", "metrics-server/metrics-apiservice.yaml"} {
		d.write("server/manifests/"+name, "k3s's own")
	}
	removed := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "policy/v1beta1", Kind: "PodSecurityPolicy"}}
	d.putRaw("/registry/podsecuritypolicy/strict", append([]byte("k8s\x00"), h.Must(removed.Marshal())...))

	d.put("serviceaccounts/default/robot", "v1", "ServiceAccount", user, "")
	d.put("configmaps/default/deleted", "v1", "ConfigMap", user, "")
	if _, _, _, err := d.backend.Delete(d.t.Context(), "/registry/configmaps/default/deleted", 0); err != nil {
		d.t.Fatal(err)
	}
	d.put("secrets/default/password", "v1", "Secret", user, "data: {a: b2xk}")
	d.put("secrets/default/password", "v1", "Secret", user, "data: {a: aHVudGVyMg==}")
	d.put("services/specs/default/web", "v1", "Service", user+"finalizers: [service.kubernetes.io/load-balancer-cleanup]",
		"spec: {type: LoadBalancer, clusterIP: 10.43.7.7, clusterIPs: [10.43.7.7], selector: {app: old}, ports: [{port: 8080, targetPort: 80, nodePort: 30080}]}")
	d.put("endpointslices/default/older", "discovery.k8s.io/v1beta1", "EndpointSlice", user, "addressType: IPv4")
	d.put("helm.cattle.io/helmcharts/kube-system/shop", "helm.cattle.io/v1", "HelmChart", finalized,
		"spec: {repo: 'https://charts.invalid', chart: shop, version: 1.2.3, targetNamespace: default, set: {size: 2}, failurePolicy: reinstall}, "+
			"status: {jobName: helm-install-shop, conditions: [{type: JobCreated, status: 'True'}]}")
	d.put("clusterrolebindings/helm-kube-system-shop", "rbac.authorization.k8s.io/v1", "ClusterRoleBinding",
		"annotations: {objectset.rio.cattle.io/owner-gvk: 'helm.cattle.io/v1, Kind=HelmChart'}", "roleRef: {kind: ClusterRole, name: cluster-admin}")
	d.putRelease("default", "shop", `{"size": 2}`)
	d.put("configmaps/default/site", "v1", "ConfigMap", user+ofAddOn("site")+`, managedFields: [{manager: deploy@pi, operation: Update, apiVersion: v1,
		fieldsType: FieldsV1, fieldsV1: {"f:data": {".": {}, "f:a": {}, "f:gone": {}}}}]`, "data: {a: one, gone: two}")
	d.write("server/manifests/site.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}, data: {a: one}}\n")
	d.write("server/manifests/off.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'off'}}\n")
	d.write("server/manifests/off.yaml.skip", "")

	d.put("persistentvolumes/pvc-1234", "v1", "PersistentVolume", "annotations: {pv.kubernetes.io/provisioned-by: rancher.io/local-path}",
		`spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, storageClassName: local-path, persistentVolumeReclaimPolicy: Delete,
		hostPath: {path: `+k3sData+k3sVolume+`}, claimRef: {namespace: default, name: data, uid: uid-data},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [pi]}]}]}}},
		status: {phase: Bound}`)
	d.put("persistentvolumeclaims/default/data", "v1", "PersistentVolumeClaim", user+"annotations: {pv.kubernetes.io/bind-completed: 'yes'}",
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: local-path, volumeName: pvc-1234}, status: {phase: Bound}")
	d.write(k3sVolume+"/index.html", "old data")
	d.put("pods/default/old", "v1", "Pod", user+"labels: {app: old}", `spec: {nodeName: pi, terminationGracePeriodSeconds: 0,
		volumes: [{name: v, persistentVolumeClaim: {claimName: data}}], containers: [{name: main, image: 'airgap:1',
		command: [sh, -c, 'echo new >/data/new; exec httpd -f -p 0.0.0.0:80 -h /data'], volumeMounts: [{name: v, mountPath: /data}]}]},
		status: {phase: Running, qosClass: BestEffort, podIP: 10.50.3.9}`)
	d.put("pods/default/far", "v1", "Pod", user, "spec: {nodeName: worker, containers: [{name: c, image: x}]}")
}

func TestImportK3s(t *testing.T) {
	if !alone(t) {
		return
	}
	d := newK3sDir(t, "/run/running")
	fillK3s(d)
	box.WriteArchive(t, d.path+"/agent/images/app.tar", box.Busybox(t, "airgap:1"))
	h.WriteFile(t, "/etc/rancher/k3s/config.yaml", "node-label: [a=b]\netcd-s3-bucket: b\ncluster-cidr: 10.99.0.0/16\n")
	h.WriteFile(t, "/etc/rancher/k3s/config.yaml.d/more.yaml", "node-label+: c=d\n")
	h.WriteFile(t, "/etc/rancher/k3s/registries.yaml", "mirrors: {far.example: {endpoint: ['http://127.0.0.1:1']}}\n")
	// The copy is what a power cut leaves, with everything still in the write-ahead log.
	box.Sh(t, "rm -r /var/lib/lite/*; mkdir -p /var/lib/rancher; cp -a /run/running "+k3sData+"; test -s "+k3sData+"/server/db/state.db-wal"+
		"; chown 999:998 "+k3sData+k3sVolume+"/index.html")
	const state = "cd " + k3sData + "; find . /etc/rancher -printf '%p %s %C@\n' | sort | sha256sum"
	before := box.Sh(t, state)

	t.Log("what cannot be imported is refused")
	const other = "lite import k3s --from /run/running"
	box.Try(t, other).Expect(t, 1, "k3s is running")
	box.Try(t, "lite import k3s --data-dir "+k3sData+"/lite").Expect(t, 1, "overlaps")
	d.put("traefik.io/middlewares/default/auth", "traefik.io/v1", "Middleware", "namespace: default", "")
	box.Sh(t, "cp -a /run/running /run/traefik; lite import k3s --dry-run --from /run/traefik",
		"Traefik as a chart of your own", "Middleware.traefik.io/default/auth", "- ingress", "traefik.yaml")
	d.putNode("pi", "v1.21.1+k3s1", serverArgs)
	d.stop()
	box.Try(t, other).Expect(t, 1, "k3s v1.21.1+k3s1", "upgrade k3s first")
	box.Try(t, "mkdir -p /run/running/server/db/etcd/member; "+other).Expect(t, 1, "embedded etcd", "as manifests")

	t.Log(box.Sh(t, "lite import k3s --dry-run; test -z \"$(ls -A /var/lib/lite)\"; test ! -e /etc/lite/config.yaml",
		"CoreDNS", "PodSecurityPolicy.policy/strict", "join worker again", "backups to S3 are off", "max-pods=50"))

	t.Log("one that is killed while it copies can be run again, and no server starts meanwhile")
	box.Try(t, `mkdir /run/dying; printf '#!/bin/sh\n/bin/cp "$@"; test $1 = -L || kill -9 $PPID\n' >/run/dying/cp; chmod +x /run/dying/cp
		PATH=/run/dying:$PATH lite import k3s`)
	box.Try(t, "timeout 60 lite server").Expect(t, 2, "half imported")
	box.Sh(t, "lite import k3s", "Imported into /var/lib/lite")
	box.Try(t, "lite import k3s").Expect(t, 1, "is not empty")

	s := box.Start(t, "--config=/etc/lite/config.yaml")
	old := "kubectl --kubeconfig " + d.kubeconfig + " "
	expect(t, h.WhoAmI(t, s.WithToken(d.token)), "system:serviceaccount:default:robot")
	expect(t, box.Sh(t, old+"get secret password -o jsonpath='{.metadata.uid} {.data.a}'"), "uid-password aHVudGVyMg==")
	expect(t, box.Await(t, get+"10.43.7.7:8080"), "old data")
	expect(t, box.Sh(t, old+"get pods -A -o jsonpath='{.items[*].metadata.uid}'"), "uid-old")
	expect(t, box.Sh(t, old+"get nodes -l site=north,a=b,c=d -o jsonpath='{..uid} {..podCIDR} {..finalizers}'"), "uid-pi 10.50.3.0/24")
	expect(t, box.Sh(t, "cd /var/lib/lite/storage/pvc-1234_default_data; stat -c %u:%g index.html; cat new"), "999:998\nnew")
	expect(t, box.Sh(t, old+"get configmap site deleted off --ignore-not-found -o jsonpath={..data}"), `{"a":"one"}`)
	expect(t, box.Sh(t, old+"get deployments,daemonsets,replicasets -A -o name"), "")
	box.Sh(t, old+"get endpointslice older; ! "+old+"get clusterrolebinding helm-kube-system-shop")
	box.Sh(t, "lite volumes list", "in-use")

	t.Log("the release goes on with no new revision, and no way to its repository")
	box.Await(t, "lite manifests list | grep 'default/shop *deployed *shop 1.2.3 *1'")
	box.Await(t, "lite status")
	box.Sh(t, old+"delete service/web; "+old+"-n kube-system delete helmchart/shop; ! "+old+"get secret sh.helm.release.v1.shop.v1")
	box.Sh(t, "! grep -a hunter2 /var/lib/lite/db/state.db*")
	expect(t, box.Sh(t, state), before)
}
