package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func loadK3s(t *testing.T, text string, flags map[string][]string) (Config, *Problems) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Sources{Base: Default(), File: path, Flags: flags})
}

func TestK3sKeysWork(t *testing.T) {
	cfg, problems := loadK3s(t, `
node: local
disable-kube-proxy: true
flannel-backend: none
disable: [traefik, coredns, metrics-server]
service-node-port-range: 1-32767
debug: true
etcd-snapshot-retention: 9
cluster-init: false
pause-image: example.com/pause
node-label: [a=b]
`, map[string][]string{"backup-retention": {"3"}})
	got := fmt.Sprint(cfg.Local.Disabled, cfg.APIServerArgs, cfg.LogLevel, cfg.Datastore.BackupRetention, cfg.NodeLabels)
	if want := "[ingress dns metrics proxy cni] [service-node-port-range=1-32767] DEBUG 3 [{a b}]"; got != want || problems.Err() != nil {
		t.Errorf("got %s and %v, want %s", got, problems.Err(), want)
	}
	if !strings.Contains(fmt.Sprint(problems.Warnings), "config.yaml:10: pause-image is k3s's, and needless") {
		t.Errorf("the warnings are %q", problems.Warnings)
	}
}

func TestK3sKeysAreRefusedWithARemedy(t *testing.T) {
	for text, want := range map[string]string{
		"cluster-init: true": "datastore-endpoint", "etcd-s3-config-secret: x": "etcd-s3-* keys", "docker: yes please": "true or false",
		"cluster-dns: 10.43.0.53": "disable: dns", "flannel-backend: udp": "wireguard-native", "node-taint: a=b": "NoSchedule",
	} {
		if _, problems := loadK3s(t, text, nil); problems.Err() == nil || !strings.Contains(problems.Error(), want) {
			t.Errorf("%s: want %q in %v", text, want, problems.Err())
		}
	}
}

func TestK3sKeysLeadToSettings(t *testing.T) {
	isSetting := func(name string) bool {
		return slices.ContainsFunc(Settings(), func(s Setting) bool { return s.Name == name })
	}
	for _, row := range k3sKeys() {
		names, key := row.names, row.key
		for name := range strings.FieldsSeq(names) {
			if isSetting(name) {
				t.Errorf("%s is a setting now: take it out of k3sKeys", name)
			}
		}
		for _, value := range []string{"true", "none", "wireguard-native"} {
			if m, _ := key([]string{value}); m.Name != "" && !isSetting(m.Name) {
				t.Errorf("%s leads to %s, which is no setting", names, m.Name)
			}
		}
	}
}
