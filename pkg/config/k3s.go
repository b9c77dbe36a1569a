package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Meaning is what a setting of k3s's comes to: a setting of lite's, or else the reason why none is needed.
type Meaning struct {
	Name     string
	Values   []string
	Needless string
}

// A k3sKey is one that is not a setting of lite's. Its error says what to do instead.
type k3sKey func(values []string) (Meaning, error)

func renamed(name string) k3sKey {
	return func(values []string) (Meaning, error) { return Meaning{Name: name, Values: values}, nil }
}

// becomes sets a setting to a fixed value, or with a %s to each of the key's own.
func becomes(name, format string) k3sKey {
	return func(values []string) (Meaning, error) {
		m := Meaning{Name: name}
		for _, value := range values {
			m.Values = append(m.Values, strings.Replace(format, "%s", value, 1))
		}
		return m, nil
	}
}

func needless(why string) k3sKey {
	return func([]string) (Meaning, error) { return Meaning{Needless: why}, nil }
}

func refused(remedy string) k3sKey {
	return func([]string) (Meaning, error) { return Meaning{}, errors.New(remedy) }
}

// ifOn is for a switch.
func ifOn(key k3sKey) k3sKey {
	return func(values []string) (Meaning, error) {
		on, err := strconv.ParseBool(strings.Join(values, ","))
		if err != nil {
			return Meaning{}, errors.New("takes true or false")
		} else if !on {
			return Meaning{Needless: "it is off"}, nil
		}
		return key(values)
	}
}

func flannelBackend(values []string) (Meaning, error) {
	switch strings.Join(values, ",") {
	case "none":
		return Meaning{Name: "disable", Values: []string{string(FeatureCNI)}}, nil
	case "vxlan", "host-gw":
		return Meaning{Needless: "lite routes between nodes on one network, and uses WireGuard between networks"}, nil
	case "wireguard-native", "wireguard", "ipsec":
		return Meaning{Name: "encrypt-pod-traffic", Values: []string{"true"}}, nil
	}
	return Meaning{}, errors.New("takes none, vxlan, host-gw or wireguard-native")
}

type k3sRow struct {
	// names have spaces between them.
	names string
	key   k3sKey
}

// k3sKeys has every key of `k3s server` and `k3s agent` that lite has no setting for.
func k3sKeys() []k3sRow {
	const (
		log    = "lite logs to standard error, which systemd keeps"
		noEtcd = "lite has no embedded etcd"
	)
	return []k3sRow{
		{"debug", ifOn(becomes("log-level", "debug"))},
		{"v vmodule alsologtostderr", needless(log + ", at its log-level")},
		{"log", refused(log + ": read it with `journalctl -u lite`")},
		{"config", refused("pass --config on the command line, or set LITE_CONFIG")},

		{"advertise-port", refused("lite publishes the port that it listens on: set https-listen-port")},
		{"supervisor-port apiserver-port apiserver-bind-address", refused("lite has one listener: set bind-address and https-listen-port")},
		{"tls-san-security", needless("lite never adds a name to its certificate because a client asks for it")},
		{"write-kubeconfig-group", refused("chgrp the directory of write-kubeconfig and set its setgid bit, or use `lite kubeconfig`")},
		{"agent-token agent-token-file", refused("make a token for agents with `lite token create`")},
		{"lb-server-port", needless("an agent picks its own ports")},
		{"egress-selector-mode", needless("lite reaches each agent in whichever way works")},

		{"service-node-port-range", becomes("kube-apiserver-arg", "service-node-port-range=%s")},
		{"cluster-dns", becomes("kubelet-arg", "cluster-dns=%s")},
		{"resolv-conf", becomes("kubelet-arg", "resolv-conf=%s")},
		{"flannel-backend", flannelBackend},
		{"no-flannel", ifOn(becomes("disable", string(FeatureCNI)))},
		{"flannel-iface", renamed("interfaces")},
		{"flannel-ipv6-masq", ifOn(refused("lite's nodes have only IPv4: leave it out"))},
		{"flannel-external-ip", needless("nodes on other networks find each other through WireGuard")},
		{"flannel-conf flannel-cni-conf", refused("lite has no flannel: to run your own, set disable: cni")},
		{"node-external-ip", refused("a node has one address: set node-ip, and name the outside address in tls-san and advertise-address")},
		{"node-internal-dns node-external-dns", refused("a node has one name: set node-name, and put others in tls-san")},
		{"vpn-auth vpn-auth-file", refused("bring the VPN up yourself, and name its link in interfaces")},
		{"servicelb-namespace", needless("load balancers need no pods")},

		{"cluster-init", ifOn(refused(noEtcd + ": leave it out for one server, or give several servers one datastore-endpoint"))},
		{"cluster-reset", ifOn(refused(noEtcd + ": to go back to a backup, run `lite restore`"))},
		{"cluster-reset-restore-path", refused(noEtcd + ": to go back to a backup, run `lite restore`")},
		{
			"disable-etcd etcd-expose-metrics etcd-snapshot-compress etcd-snapshot-name etcd-snapshot-reconcile-interval kine-tls",
			needless(noEtcd),
		},
		{"etcd-arg", refused(noEtcd + ": run your own, and set datastore-endpoint")},
		{"etcd-disable-snapshots", ifOn(becomes("backup-interval", "0"))},
		{"etcd-snapshot-dir", renamed("backup-dir")},
		{"etcd-snapshot-retention", renamed("backup-retention")},
		{"etcd-snapshot-schedule-cron", refused("lite's backups have no cron schedule: give backup-interval a duration such as 12h")},
		{"etcd-s3-config-secret", refused("a restore needs these settings before there is a cluster: give them as etcd-s3-* keys")},
		{"secrets-encryption-provider", needless("lite encrypts with secretbox")},

		{"no-deploy", renamed("disable")},
		{"disable-kube-proxy", ifOn(becomes("disable", string(FeatureProxy)))},
		{"disable-helm-controller", ifOn(becomes("disable", string(FeatureHelm)))},
		{"disable-agent", ifOn(becomes("node", string(NodeNone)))},
		{"disable-scheduler disable-controller-manager", ifOn(refused("these two run together: for a server with neither, set role: api"))},
		{"disable-apiserver", ifOn(refused("for a server with no API, set role: controllers"))},
		{"disable-cloud-controller", needless("lite has no cloud controller")},
		{"kube-cloud-controller-manager-arg kube-cloud-controller-arg", refused("lite has no cloud controller: leave it out")},
		{"kube-controller-arg", renamed("kube-controller-manager-arg")},
		{"helm-job-image helm-controller-arg", needless("charts need no Job and no image")},
		{"supervisor-metrics", needless("all metrics are at /metrics")},
		{"enable-pprof", ifOn(becomes("kube-apiserver-arg", "profiling=true"))},

		{"with-node-id", ifOn(refused("give each machine its own node-name"))},
		{"protect-kernel-defaults", ifOn(becomes("kubelet-arg", "protect-kernel-defaults=true"))},
		{"image-credential-provider-bin-dir", becomes("kubelet-arg", "image-credential-provider-bin-dir=%s")},
		{"image-credential-provider-config", becomes("kubelet-arg", "image-credential-provider-config=%s")},
		{"docker", ifOn(refused("run cri-dockerd yourself, and set container-runtime-endpoint"))},
		{"image-service-endpoint", refused("images come from the runtime: set container-runtime-endpoint alone")},
		{"snapshotter", snapshotter},
		{
			"selinux",
			ifOn(refused(`set enable_selinux = true under [plugins."io.containerd.grpc.v1.cri"] in the file of containerd-config`)),
		},
		{"nonroot-devices", ifOn(refused("set device_ownership_from_security_context = true under " +
			`[plugins."io.containerd.grpc.v1.cri"] in the file of containerd-config`))},
		{"pause-image system-default-registry", needless("lite pulls no image of its own")},
		{"airgap-extra-registry", refused("give the images their names before you save them")},
		{"embedded-registry", ifOn(refused("nodes do not share images: name a mirror in registries.yaml, or use `lite images import`"))},
		{"prefer-bundled-bin", needless("lite bundles no programs")},
		{"rootless", ifOn(refused("only the node needs root: run a server as any user with node: none or simulated"))},
		{"disable-apiserver-lb", needless("an agent is given its servers with server")},
	}
}

func snapshotter(values []string) (Meaning, error) {
	if slices.Equal(values, []string{"overlayfs"}) || slices.Equal(values, []string{"native"}) {
		return Meaning{Needless: "lite uses overlayfs where that works, and native elsewhere"}, nil
	}
	return Meaning{}, errors.New("run a containerd with that snapshotter yourself, and set container-runtime-endpoint")
}

// k3sWords are those of k3s's --disable that lite spells in its own way.
var k3sWords = map[string]Feature{"coredns": FeatureDNS, "metrics-server": FeatureMetrics, "traefik": FeatureIngress}

func findK3sKey(name string) k3sKey {
	for _, row := range k3sKeys() {
		if slices.Contains(strings.Fields(row.names), name) {
			return row.key
		}
	}
	return nil
}

// ErrUnknownKey is about a name that neither lite nor k3s has.
var ErrUnknownKey = errors.New("lite does not know this setting")

// FromK3s says what a setting of k3s's means to lite.
func FromK3s(name string, values []string) (Meaning, error) {
	if slices.ContainsFunc(Settings(), func(s Setting) bool { return s.Name == name }) {
		return Meaning{Name: name, Values: values}, nil
	}
	if key := findK3sKey(name); key != nil {
		return key(values)
	}
	return Meaning{}, ErrUnknownKey
}

// K3sFlagHint says what to do about a flag that only k3s has. It returns "" for any other.
func K3sFlagHint(name string) string {
	key := findK3sKey(name)
	if key == nil {
		return ""
	}
	m, err := key([]string{"VALUE"})
	if err != nil {
		m, err = key([]string{"true"})
	}
	switch {
	case name == "flannel-backend":
		return "for none pass --disable=cni, for wireguard-native --encrypt-pod-traffic, and for the others nothing"
	case err != nil:
		return err.Error()
	case m.Needless != "":
		return "leave it out, as " + m.Needless
	}
	return fmt.Sprintf("pass --%s=%s", m.Name, m.Values[0])
}

// k3sValue is what the files have last said of such a key.
type k3sValue struct {
	place, base string
	values      []string
}

// applyK3sKeys comes after all other sources. It adds to a list, and yields to a value that is given by lite's own name.
func (l *loader) applyK3sKeys() {
	for _, name := range slices.Sorted(maps.Keys(l.k3s)) {
		given := l.k3s[name]
		m, err := FromK3s(name, given.values)
		setting := l.settings[m.Name]
		switch {
		case err != nil:
		case name == "cluster-dns" && l.config.Runs(FeatureDNS) && len(l.config.ServiceCIDRs) > 0 &&
			!slices.Equal(given.values, []string{l.config.DNSAddress().String()}):
			err = fmt.Errorf("lite's DNS is at %s: leave this out, or set disable: dns and run your own", l.config.DNSAddress())
		case m.Needless != "":
			l.problems.Warnf("%s: %s is k3s's, and needless here: %s", given.place, name, m.Needless)
		case setting.List:
			present := setting.Values(l.config)
			values := slices.DeleteFunc(slices.Clone(m.Values), func(value string) bool { return slices.Contains(present, value) })
			err = l.set(setting, values, given.base, true)
		case !l.given[m.Name]:
			err = l.set(setting, m.Values, given.base, false)
		}
		l.problems.Add(given.place+": "+name, err)
		if m.Name != "" {
			l.config.SetByK3sKeys = append(l.config.SetByK3sKeys, m.Name)
		}
	}
}
