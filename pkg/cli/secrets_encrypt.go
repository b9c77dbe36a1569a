package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

func secretsEncryptCommand() *cli.Command {
	return &cli.Command{
		Name:  "secrets-encrypt",
		Usage: "Show or rotate the key that encrypts Secrets",
		Description: "On SQLite the server may be running or stopped.\n" +
			"`lite server --secrets-encryption` turns encryption on for a cluster that lacks it.",
		Subcommands: []*cli.Command{{
			Name: "status", Usage: "Count the stored Secrets by the key that they are under",
			Flags:  append(settingFlags("data-dir"), outputFlag()),
			Action: func(c *cli.Context) error { return secretsEncrypt(c, false) },
		}, {
			Name: "rotate", Usage: "Make a new key and encrypt every Secret with it",
			Flags:  append(settingFlags("data-dir"), outputFlag()),
			Action: func(c *cli.Context) error { return secretsEncrypt(c, true) },
		}},
	}
}

func secretsEncrypt(c *cli.Context, rotate bool) error {
	dir, err := dataDir(c)
	if err != nil {
		return err
	}
	ctx := untilSignal(c.Context)
	var status encryption.Status
	client, err := admin.Connect(dir)
	switch {
	case errors.Is(err, admin.ErrNotRunning) && dir.SharedWith() == "":
		err = withStoppedStore(ctx, c, dir, func(store *sqlite.Store) (err error) {
			if rotate {
				err = encryption.RotateIdle(ctx, encryption.Path(dir), store)
			}
			if err == nil {
				status, err = encryption.Inspect(ctx, encryption.Path(dir), store)
			}
			return err
		})
	case err != nil:
	case rotate:
		err = client.Call(ctx, http.MethodPost, encryption.RotatePath, nil, &status)
	default:
		err = client.Call(ctx, http.MethodGet, encryption.StatusPath, nil, &status)
	}
	if err != nil {
		return err
	}
	return printResult(c, status, func(out *strings.Builder) { writeEncryption(out, status, dir.SharedWith() != "") })
}

func writeEncryption(out *strings.Builder, status encryption.Status, shared bool) {
	fate := "deleted at the next start"
	if shared {
		fate = "kept for reading"
	}
	line := func(label, format string, args ...any) {
		fmt.Fprintf(out, "%-13s%s\n", label+":", fmt.Sprintf(format, args...))
	}
	if status.Enabled {
		line("Encryption", "on")
	} else {
		line("Encryption", "off")
	}
	for i, key := range status.Keys {
		if i == 0 {
			line("Current key", "%s, Secrets: %d", key.Name, key.Secrets)
		} else {
			line("Retired key", "%s, Secrets: %d; %s", key.Name, key.Secrets, fate)
		}
	}
	line("Plain text", "Secrets: %d", status.Plaintext)
	if status.Foreign > 0 {
		line("Other keys", "Secrets: %d", status.Foreign)
	}
}
