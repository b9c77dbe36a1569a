package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// DefaultFile is read, with its drop-ins, if it exists and no other is named.
	DefaultFile = "/etc/lite/config.yaml"

	envPrefix = "LITE_"
	fileVar   = "LITE_CONFIG"
	binaryVar = "LITE_BINARY" // read by litetest
)

// Sources are the layers of a configuration.
type Sources struct {
	Base         Config              // usually Default()
	File         string              // from --config; it must exist
	FallbackFile string              // read if present, when no file is named
	Environ      []string            // as from os.Environ
	Flags        map[string][]string // the values given, by setting name
	// InferRole is for a verb that looks after a running lite, whose command line it cannot see:
	// with no role given, an agent's settings mean an agent.
	InferRole bool
}

// Load merges and validates the sources. The Config holds whatever could be
// read, even if there are errors.
func Load(sources Sources) (Config, *Problems) {
	l := loader{config: sources.Base, settings: map[string]Setting{}, given: map[string]bool{}, k3s: map[string]k3sValue{}}
	for _, setting := range Settings() {
		l.settings[setting.Name] = setting
	}
	env := map[string]string{}
	for _, entry := range sources.Environ {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, envPrefix) && value != "" {
			env[name] = value
		}
	}
	named := cmp.Or(sources.File, env[fileVar])
	file := cmp.Or(named, sources.FallbackFile)
	if file != "" {
		l.readFiles(file, named != "")
		l.config.File, _ = filepath.Abs(file) // it has been read by that name
	}
	l.readEnv(env)
	for _, name := range slices.Sorted(maps.Keys(sources.Flags)) {
		l.problems.Add("--"+name, l.set(l.settings[name], sources.Flags[name], "", false))
	}
	l.applyK3sKeys()
	l.readSecretFiles()
	if !l.config.Agent.Token.IsZero() {
		l.config.Agent.ConfigFile = file
	}
	if sources.InferRole && !l.given["role"] && l.config.Agent.isSet() {
		l.config.Role, l.config.Agent.inferred = RoleAgent, true
	}
	l.config.completeRole(func(name string) bool { return l.given[name] })
	if !l.given["etcd-s3"] {
		l.config.Backup.S3.Enabled = l.config.Backup.S3.Bucket != ""
	}
	l.config.complete()
	l.config.validate(&l.problems)
	return l.config, &l.problems
}

type loader struct {
	config   Config
	problems Problems
	settings map[string]Setting
	given    map[string]bool
	k3s      map[string]k3sValue
}

func (l *loader) set(s Setting, values []string, base string, extend bool) error {
	l.given[s.Name] = true
	return s.set(&l.config, values, base, extend)
}

func (l *loader) readEnv(env map[string]string) {
	known := []string{fileVar, binaryVar, EnvtestControllersVar}
	for _, setting := range Settings() {
		name := setting.EnvVar()
		known = append(known, name)
		value, ok := env[name]
		if !ok {
			continue
		}
		values := []string{value}
		if setting.List && strings.HasPrefix(value, "[") {
			if err := yaml.Unmarshal([]byte(value), &values); err != nil {
				l.problems.Errorf(`%s: %q is not a list such as ["a", "b"]`, name, value)
				continue
			}
		}
		l.problems.Add(name, l.set(setting, values, "", false))
	}
	// Other programs may share the prefix, so a stranger is no error.
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !slices.Contains(known, name) {
			l.problems.Warnf("%s is not a setting and is ignored: did you mean %s?", name, Nearest(name, known))
		}
	}
}
