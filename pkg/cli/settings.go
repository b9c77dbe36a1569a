package cli

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/server"
)

// settingFlags returns --config and the named settings as flags, or all of them if none is named.
// A secret's -file form comes with it.
func settingFlags(names ...string) []cli.Flag {
	return flagsWithDefaults(config.Default(), config.FallbackFile(), func(name string) bool {
		return len(names) == 0 || slices.Contains(names, name) || slices.Contains(names, strings.TrimSuffix(name, "-file"))
	})
}

func flagsWithDefaults(defaults config.Config, file string, wanted func(name string) bool) []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{
		Name: "config", Aliases: []string{"c"}, DefaultText: file,
		Usage: "configuration `FILE`, read with the drop-ins in FILE.d",
	}}
	for _, setting := range config.Settings() {
		shown := strings.Join(setting.Values(defaults), ",")
		if setting.Name == "disable" {
			setting.Usage += "; this build has " + cmp.Or(strings.Join(server.DisableWords(), ", "), "none")
		}
		switch {
		case !wanted(setting.Name):
		case setting.Switch:
			flags = append(flags, &cli.BoolFlag{Name: setting.Name, Usage: setting.Usage, DefaultText: shown})
		case setting.List:
			flags = append(flags, &cli.StringSliceFlag{Name: setting.Name, Usage: setting.Usage, DefaultText: shown, KeepSpace: true})
		default:
			flags = append(flags, &cli.StringFlag{Name: setting.Name, Usage: setting.Usage, DefaultText: shown})
		}
	}
	return flags
}

// sources are the machine's configuration and the command line's.
func sources(c *cli.Context) config.Sources {
	given := map[string][]string{}
	for _, setting := range config.Settings() {
		switch name := setting.Name; {
		case !c.IsSet(name):
		case setting.Switch:
			given[name] = []string{strconv.FormatBool(c.Bool(name))}
		case setting.List:
			given[name] = c.StringSlice(name)
		default:
			given[name] = []string{c.String(name)}
		}
	}
	return config.Sources{
		Base: config.Default(), File: c.String("config"), FallbackFile: config.FallbackFile(), Environ: os.Environ(), Flags: given,
	}
}

// loadConfig is for verbs other than server that depend on settings. They list
// those in settingFlags.
func loadConfig(c *cli.Context) (config.Config, error) {
	cfg, problems := config.Load(sources(c))
	return cfg, problems.Err()
}

// ownStorage is for verbs that replace or erase volumes. The storage directory in a file that is about another data directory
// is that site's, whose pods may be running.
func ownStorage(c *cli.Context, cfg config.Config) string {
	filed, _ := config.Load(config.Sources{Base: config.Default(), FallbackFile: cfg.File}) // the caller has its problems
	if c.IsSet("default-local-storage-path") || filed.Storage.Path != cfg.Storage.Path ||
		hostfs.Resolve(string(filed.DataDir)) == hostfs.Resolve(string(cfg.DataDir)) {
		return cfg.Storage.Path
	}
	return cmp.Or(backup.LastSetup(cfg.DataDir).Storage, cfg.DataDir.Storage())
}

// dataDir is for verbs that need only settingFlags("data-dir").
func dataDir(c *cli.Context) (datadir.Dir, error) { return findDataDir(sources(c)) }

// findDataDir overlooks a broken configuration once it has named the
// directory, as the server that runs there may still need looking after.
func findDataDir(s config.Sources) (datadir.Dir, error) {
	s.InferRole = true
	cfg, problems := config.Load(s)
	if given := s.Flags["data-dir"]; cfg.DataDir != s.Base.DataDir || (len(given) == 1 && given[0] != "") {
		return cfg.DataDir, nil
	}
	return cfg.DataDir, problems.Err()
}
