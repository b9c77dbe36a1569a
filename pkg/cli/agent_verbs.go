package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/pki"
)

// serverVerbs need a server's data directory, and so does every verb below one of them.
var serverVerbs = []string{
	"backup", "restore", "datastore", "secrets-encrypt", "certificate", "kubeconfig", "token", "console",
	"manifests list", "manifests diff", "manifests prune", "manifests sync", "manifests age-key",
}

// refuseOnAgent has each of those say so on an agent, whether that runs or not.
func refuseOnAgent(commands []*cli.Command, above string) {
	for _, command := range commands {
		verb, action := strings.TrimSpace(above+" "+command.Name), command.Action
		refuseOnAgent(command.Subcommands, verb)
		if action == nil || !slices.Contains(serverVerbs, verb) && !slices.Contains(serverVerbs, above) {
			continue
		}
		command.Action = func(c *cli.Context) error {
			if isAgent(sources(c)) {
				return admin.OnAgent
			}
			return action(c)
		}
	}
}

// isAgent goes by the data directory, as `lite agent` may have had all its settings as flags.
func isAgent(s config.Sources) bool {
	cfg, _ := config.Load(s) // the verb reports what is wrong
	_, noKey := os.Stat(cfg.DataDir.AgentPKI())
	configured := cfg.Role == config.RoleAgent && s.Flags["data-dir"] == nil
	return configured || noKey == nil && !pki.In(cfg.DataDir.PKI()).Exist()
}
