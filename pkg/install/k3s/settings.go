//go:build linux

package k3s

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
)

const (
	// nodeArgs is the annotation with k3s's command line, into which it has merged its files.
	nodeArgs = "k3s.io/node-args"
	masked   = "********"

	ownEncryption = "encryption-provider-config"
	header        = "# Written by `lite import k3s`.\n"
)

var shortFlags = map[string]string{
	"c": "config", "d": "data-dir", "i": "node-ip", "l": "log", "o": "write-kubeconfig", "s": "server", "t": "token",
}

// leftOut has the settings that an import has no use for, and whether to say why.
var leftOut = map[string]string{
	"config": "", "data-dir": "", "node-name": "", "with-node-id": "", "private-registry": "", "default-local-storage-path": "",
	"secrets-encryption": "", "disable-agent": "", "datastore-endpoint": "",
	"token": tokens, "token-file": tokens, "cluster-secret": tokens, "agent-token": tokens, "agent-token-file": tokens,
	"write-kubeconfig":  "that file stays k3s's, and still works; lite writes its own to its data directory",
	"etcd-snapshot-dir": "lite keeps backups of its own",
}

const tokens = "agents join with a token from `lite token create`"

func (i *importer) flag(name string) string {
	if values := i.flags[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (i *importer) readConfig() error {
	i.flags = map[string][]string{}
	file := cmp.Or(i.FromConfig, DefaultConfig)
	dropIns, _ := config.DropIns(file) // usually there are none
	for _, path := range append([]string{file}, dropIns...) {
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) && i.FromConfig == "" {
			continue
		}
		var keys map[string]yaml.Node
		if err := cmp.Or(err, yaml.Unmarshal(text, &keys)); err != nil {
			return fmt.Errorf("reading k3s's configuration %s: %w", path, err)
		}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			name, extends := strings.CutSuffix(key, "+")
			if !extends {
				delete(i.flags, name)
			}
			node := keys[key]
			for _, item := range append([]*yaml.Node{&node}, node.Content...) {
				if item.Kind == yaml.ScalarNode && item.ShortTag() != "!!null" {
					i.flags[name] = append(i.flags[name], item.Value)
				}
			}
		}
	}
	return nil
}

// readArgs lays what k3s ran with over what its files say now. k3s has split each --name=value in two.
func (i *importer) readArgs(annotation string) error {
	var args []string
	if err := json.Unmarshal([]byte(cmp.Or(annotation, "[]")), &args); err != nil {
		return fmt.Errorf("the annotation %s of the node is damaged: %w", nodeArgs, err)
	}
	given := map[string][]string{}
	take := func(anything bool) (string, bool) {
		if len(args) == 0 || !anything && strings.HasPrefix(args[0], "-") {
			return "", false
		}
		first := args[0]
		args = args[1:]
		return first, true
	}
	for arg, more := take(true); more; arg, more = take(true) {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		name = cmp.Or(shortFlags[name], name)
		if !hasValue {
			value, hasValue = take(strings.HasSuffix(name, "-arg"))
			if !hasValue {
				value = "true"
			} else if strings.HasPrefix(value, "--") && !strings.Contains(value, "=") {
				if rest, wasSplit := take(false); wasSplit {
					value += "=" + rest
				}
			}
		}
		given[name] = append(given[name], value)
	}
	for name, values := range given {
		if !slices.Contains(values, masked) || i.flags[name] == nil {
			i.flags[name] = values
		}
	}
	return nil
}

func (i *importer) disables(feature config.Feature) bool {
	return slices.Contains(i.lite["disable"], string(feature))
}

func (i *importer) disable(feature config.Feature) {
	if !i.disables(feature) {
		i.lite["disable"] = append(i.lite["disable"], string(feature))
	}
}

func settingOf(name string) config.Setting {
	all := config.Settings()
	return all[slices.IndexFunc(all, func(s config.Setting) bool { return s.Name == name })]
}

// translateSettings starts from those defaults of k3s's that lite does not share.
func (i *importer) translateSettings() error {
	i.lite = map[string][]string{"bind-address": {"0.0.0.0"}, "data-dir": {string(i.DataDir)}}
	if i.node != nil {
		i.lite["node"] = []string{string(config.NodeLocal)}
	}
	if i.Storage != i.DataDir.Storage() {
		i.lite["default-local-storage-path"] = []string{i.Storage}
	}
	for _, name := range slices.Sorted(maps.Keys(i.flags)) {
		if why, isLeftOut := leftOut[name]; isLeftOut {
			if why != "" {
				i.drop("the setting %s: %s", name, why)
			}
		} else if err := i.translate(name, i.flags[name]); err != nil {
			i.ask("the setting %s does not carry over: %v", name, err)
		}
	}
	if len(i.lite["etcd-s3-bucket"]) > 0 || len(i.lite["etcd-s3"]) > 0 {
		i.lite["etcd-s3"] = []string{"false"}
		i.ask("backups to S3 are off, as lite sends them only encrypted: set backup-recipient to an age public key, and etcd-s3 to true")
	}
	return nil
}

func (i *importer) translate(name string, values []string) error {
	m, err := config.FromK3s(name, values)
	if err != nil && len(values) > 1 {
		m, err = config.FromK3s(name, values[len(values)-1:]) // of a single value that is given twice, the last counts
	}
	switch {
	case err != nil:
		return err
	case m.Needless != "":
		i.drop("the setting %s: %s", name, m.Needless)
		return nil
	case !settingOf(m.Name).List:
		m.Values, i.lite[m.Name] = m.Values[len(m.Values)-1:], nil
	}
	parsed, err := settingOf(m.Name).Parse(m.Values)
	if err != nil {
		return err
	}
	for _, value := range parsed {
		switch {
		case strings.HasPrefix(value, ownEncryption+"="):
			i.drop("your own %s: lite encrypts Secrets with a key of its own, and nothing else", ownEncryption)
		case m.Name == "disable" && !slices.Contains(i.Words, value):
			i.drop("the word %s of disable: lite has no such part", value)
		case !slices.Contains(i.lite[m.Name], value):
			i.lite[m.Name] = append(i.lite[m.Name], value)
		}
	}
	return nil
}

// finishSettings says what would keep lite from starting. That does not stop the import, as a file is soon mended.
func (i *importer) finishSettings() error {
	maps.DeleteFunc(i.lite, func(_ string, values []string) bool { return len(values) == 0 })
	load := func() (config.Config, *config.Problems) {
		return config.Load(config.Sources{Base: config.Default(), Flags: i.lite})
	}
	if cfg, _ := load(); i.flags["cluster-dns"] != nil && !i.disables(config.FeatureDNS) {
		// CoreDNS had that address, and has gone.
		isAddress := func(arg string) bool { return strings.HasPrefix(arg, "cluster-dns=") }
		i.lite["kubelet-arg"] = slices.DeleteFunc(i.lite["kubelet-arg"], isAddress)
		i.drop("the setting cluster-dns: lite gives pods its own DNS, at %s", cfg.DNSAddress())
	}
	i.ConfigFile = i.Config
	if text, err := os.ReadFile(i.Config); err == nil && !strings.HasPrefix(string(text), header) {
		i.ConfigFile = filepath.Join(i.Config+".d", "k3s.yaml")
	}
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, setting := range config.Settings() {
		if values := i.lite[setting.Name]; len(values) > 0 {
			mapping.Content = append(mapping.Content, setting.Entry(values)...)
			for _, value := range values {
				i.warnOfPath("the setting "+setting.Name, value)
			}
		}
	}
	text, err := yaml.Marshal(mapping)
	i.Settings = header + string(text)

	// That file is not there yet.
	delete(i.lite, "private-registry")
	cfg, problems := load()
	i.Check(cfg, problems)
	for _, problem := range problems.Errors {
		if !strings.HasSuffix(problem, datadir.HalfImported) {
			i.ask("lite does not start until you mend this in %s: %s", i.ConfigFile, problem)
		}
	}
	return err
}

// warnOfPath looks for a file that k3s-uninstall.sh would delete.
func (i *importer) warnOfPath(what, text string) {
	for _, dir := range []string{filepath.Dir(DefaultConfig), i.From} {
		if strings.Contains(text, dir+"/") {
			i.ask("%s names a file in %s: move that elsewhere before you uninstall k3s", what, dir)
			return
		}
	}
}
