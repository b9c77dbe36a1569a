//go:build linux && !core

package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/node/storage"
	"github.com/lite/lite/pkg/status"
)

func volumesCommand() *cli.Command {
	return &cli.Command{
		Name:  "volumes",
		Usage: "Look after the data of this node's volumes, and their trash",
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "List the volumes, the directories that have none, and the trash",
			Flags: append(settingFlags("data-dir"), outputFlag()), Action: listVolumes,
		}, {
			Name: "restore", Usage: "Give data from the trash, or an orphaned directory, back to its claim",
			ArgsUsage:   "ID|NAMESPACE/CLAIM...",
			Description: "What the claim has now goes to the trash, and its pods are replaced.",
			Flags:       settingFlags("data-dir"), Action: actOnVolumes(storage.RestorePath),
		}, {
			Name: "discard", Usage: "Erase data in the trash, or an orphaned directory, for good", ArgsUsage: "ID|NAMESPACE/CLAIM...",
			Flags: settingFlags("data-dir"), Action: actOnVolumes(storage.DiscardPath),
		}, {
			Name: "replace", Usage: "Give a claim a new volume in place of one whose machine has left the cluster",
			ArgsUsage:   "NAMESPACE/CLAIM...",
			Description: "Run it on a server. The new volume is empty, unless its node has the old one's directory.",
			Flags:       settingFlags("data-dir"), Action: replaceVolumes,
		}},
	}
}

// callNode sends one request to the node that runs in --data-dir.
func callNode(c *cli.Context, method, path string, out any) error {
	client, err := callServer(c, method, path, nil, out)
	if _, refused := errors.AsType[admin.Refusal](err); err == nil || refused || client == nil {
		return err
	}
	var report status.Report
	if client.Call(c.Context, http.MethodGet, status.Path, nil, &report) == nil && report.Up() && report.LocalNode == nil {
		return errors.New("this server runs no node, so it has no pods or volumes: run that on the node that has them")
	}
	return fmt.Errorf("the node does not answer: it may be starting or, for volumes, have local-storage disabled: %w", err)
}

func listVolumes(c *cli.Context) error {
	var entries []storage.Entry
	if err := callNode(c, http.MethodGet, storage.ListPath, &entries); err != nil {
		return err
	}
	return printResult(c, entries, func(out *strings.Builder) {
		if len(entries) == 0 {
			out.WriteString("This node has no volumes, and its trash is empty.\n")
			return
		}
		rows := []string{"ID\tCLAIM\tSTATE\tUSED\tSIZE\tDELETED\tKEPT FOR"}
		for _, e := range entries {
			size, deleted, left := "-", "-", "-"
			if e.CapacityBytes > 0 {
				size = byteSize(e.CapacityBytes)
			}
			if !e.Deleted.IsZero() {
				deleted = e.Deleted.Local().Format(time.DateTime)
			}
			if e.State == storage.Trashed {
				left = duration.HumanDuration(time.Duration(e.SecondsLeft) * time.Second)
			}
			rows = append(rows, strings.Join([]string{e.ID, e.Claim, string(e.State), byteSize(e.UsedBytes), size, deleted, left}, "\t"))
		}
		writeColumns(out, rows)
	})
}

func actOnVolumes(path string) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.NArg() == 0 {
			return usageErrorf("name an ID or a NAMESPACE/CLAIM that `lite volumes list` shows")
		}
		for _, name := range c.Args().Slice() {
			var done string
			if err := callNode(c, http.MethodPost, path+"?name="+url.QueryEscape(name), &done); err != nil {
				return err
			}
			lineWriter(c.App.Writer)("%s", done)
		}
		return nil
	}
}

func replaceVolumes(c *cli.Context) error {
	if c.NArg() == 0 || slices.ContainsFunc(c.Args().Slice(), func(arg string) bool { return strings.Count(arg, "/") != 1 }) {
		return usageErrorf("name a claim, as in `lite volumes replace shop/data`")
	}
	if isAgent(sources(c)) {
		return admin.OnAgent
	}
	server, err := connect(c)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(server.REST)
	if err != nil {
		return err
	}
	for _, claim := range c.Args().Slice() {
		namespace, name, _ := strings.Cut(claim, "/")
		if err := storage.Replace(c.Context, client, namespace, name); err != nil {
			return fmt.Errorf("%s: %w", claim, err)
		}
		lineWriter(c.App.Writer)("the claim %s gets a new volume on the node that runs its pod", claim)
	}
	return nil
}
