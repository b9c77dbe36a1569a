package server

import (
	"os"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/kube"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/server/apiserver"
	"github.com/lite/lite/pkg/server/remote"
	"github.com/lite/lite/pkg/simulated"
	"github.com/lite/lite/pkg/upstream"
)

// Checked is a configuration that upstream's components have seen too.
type Checked struct {
	cfg               config.Config
	keys              pki.Files
	apiOptions        apiserver.Options
	controllerOptions kube.Options
	schedulerOptions  kube.SchedulerOptions
	node              node
	remote            *remote.API // of the role controllers
}

// Check parses the arguments for upstream's components, and adds what is wrong
// with them to problems. It also holds the settings against the cluster that the data
// directory has. It writes nothing, and sets the process's feature gates.
func Check(cfg config.Config, problems *config.Problems) Checked {
	c := Checked{cfg: cfg, keys: pki.In(cfg.DataDir.PKI()), node: noNode{}}
	checkDisabled(cfg, problems)
	checkFleet(cfg, problems)
	if _, err := os.Lstat(cfg.DataDir.Importing()); err == nil {
		problems.Errorf("data-dir: %s %s", cfg.DataDir, datadir.HalfImported)
	}
	var err error
	if cfg.Role == config.RoleAgent {
		c.keys = pki.In(cfg.DataDir.AgentPKI())
	}
	if cfg.Role == config.RoleControllers && cfg.Kubeconfig != "" {
		c.remote, err = remote.Load(cfg.Kubeconfig)
		problems.Add("kubeconfig", err)
	}
	c.apiOptions, err = apiserver.ParseOptions(cfg, c.keys)
	problems.Add("kube-apiserver-arg", err)
	c.controllerOptions, err = kube.ParseOptions(cfg, c.keys)
	problems.Add("kube-controller-manager-arg", err)
	c.schedulerOptions, err = kube.ParseSchedulerOptions(cfg)
	problems.Add("kube-scheduler-arg", err)

	if err := upstream.SetFeatureGates(cfg.APIServerArgs, cfg.ControllerManagerArgs, cfg.SchedulerArgs); err != nil {
		problems.Add("feature-gates", err)
		return c // each check below would repeat it
	}
	problems.Add("kube-apiserver-arg", c.apiOptions.Validate())
	c.controllerOptions.Validate(problems)
	problems.Add("kube-scheduler-arg", c.schedulerOptions.Validate())
	if problems.Err() == nil {
		checkStoredCluster(cfg, problems)
	}
	// The node's addresses follow from ranges that must have passed.
	switch {
	case problems.Err() != nil:
	case cfg.Node == config.NodeLocal:
		c.node = newLocalNode(cfg, c.keys, problems)
	case cfg.Node == config.NodeSimulated:
		c.node = simulatedNode{node: simulated.New(cfg.ClusterCIDRs, cfg.SimulatedNodes)}
	}
	return c
}

// checkDisabled takes any word in the core build, which lacks most features and should start with the full one's settings.
func checkDisabled(cfg config.Config, problems *config.Problems) {
	for _, word := range cfg.Local.Disabled {
		if words := DisableWords(); fullBuild && !slices.Contains(words, string(word)) {
			problems.Errorf("disable: %q is not one of %s; to leave a manifest out, give it a .skip marker",
				word, strings.Join(words, ", "))
		}
	}
}
