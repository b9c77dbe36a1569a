package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/bootstrap"
	"github.com/lite/lite/pkg/logging"
)

func replaceKeysCommand() *cli.Command {
	return &cli.Command{
		Name:  "replace-keys",
		Usage: "Give a cluster in PostgreSQL or etcd new authorities and keys, after a leak",
		Description: "This ends every certificate, kubeconfig, service account token and join token. Agents must join again.\n" +
			"The servers that run stop, and take the new keys when they start again.",
		Flags: append(settingFlags("data-dir", "datastore-endpoint", "datastore-cafile", "datastore-certfile", "datastore-keyfile",
			"cluster-secret"), &cli.StringFlag{
			Name: "new-cluster-secret-file", Usage: "`FILE` of a secret that replaces the cluster-secret too",
		}),
		Action: replaceKeys,
	}
}

func replaceKeys(c *cli.Context) error {

	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	if !cfg.Datastore.Shared() {
		return errors.New("no datastore-endpoint is set: on SQLite, stop lite and delete all of pki/ but secrets-encryption.json and node")
	}
	secret, next := cfg.Datastore.ClusterSecret, "Start the servers again, if systemd does not."
	if file := c.String("new-cluster-secret-file"); file != "" {
		text, err := os.ReadFile(file)
		if err != nil {
			return usageErrorf("new-cluster-secret-file: %v", err)
		}
		secret = strings.TrimSpace(string(text))
		if len(secret) < config.ShortestSecret {
			return usageErrorf("new-cluster-secret-file: give at least %d characters: `openssl rand -hex 16` makes them",
				config.ShortestSecret)
		}
		next = "Give every server the new cluster-secret, and start it again."
	}
	logging.CaptureUpstream(slog.DiscardHandler)
	if err := bootstrap.ReplaceKeys(untilSignal(c.Context), cfg, secret); err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.App.Writer,
		"Replaced the keys of the cluster in %s, and deleted its join tokens.\n%s\n", cfg.Datastore.Endpoint, next)
	return err
}
