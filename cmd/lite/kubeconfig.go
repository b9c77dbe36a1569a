package main

import (
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/lite/lite/pkg/pki"
)

func kubeconfigCommand() *cli.Command {
	return &cli.Command{
		Name:  "kubeconfig",
		Usage: "Write the administrator's kubeconfig, or make one for someone else",
		Description: "A new user may do nothing until a role is bound to the name or to a group.\n" +
			"A certificate cannot be revoked by itself, so keep --ttl short.",
		Flags: append(settingFlags("data-dir"),
			&cli.StringFlag{Name: "user", Usage: "`NAME` of the user", DefaultText: "the administrator"},
			&cli.StringSliceFlag{Name: "group", Usage: "`NAME` of a group that the user is in; repeatable"},
			&cli.StringFlag{Name: "ttl", Usage: "`DURATION` for which the user's certificate lasts, such as 8h or 30d", Value: "365d"},
			&cli.StringFlag{Name: "server", Usage: "`URL` at which its holder reaches the API", DefaultText: "that of this host"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write to `FILE`, with mode 0600", DefaultText: "standard output"},
		),
		Action: writeKubeconfig,
	}
}

func writeKubeconfig(c *cli.Context) error {
	credential, err := askedCredential(c)
	if err != nil {
		return err
	}
	address := c.String("server")
	server, err := url.Parse(address)
	if c.IsSet("server") && (err != nil || server.Scheme != "https" || server.Hostname() == "") {
		return usageErrorf("--server: %q is not a URL such as https://device.example.com:6443", address)
	}
	dir, keys, err := clusterKeys(c)
	if err != nil {
		return err
	}
	if !c.IsSet("server") {
		if address, err = pki.URL(dir.Kubeconfig()); err != nil {
			return fmt.Errorf("cannot tell the server's address: %w: pass --server", err)
		}
	} else if !keys.Covers(server.Hostname()) {
		warn(c, fmt.Sprintf("the API's certificate does not cover %s: start the server with --tls-san=%[1]s", server.Hostname()))
	}

	var kubeconfig []byte
	if credential.User == "" {
		kubeconfig, err = keys.Kubeconfig(address)
	} else {
		kubeconfig, err = keys.KubeconfigFor(address, credential, time.Now())
	}
	if err != nil {
		return err
	}
	if slices.Contains(credential.Groups, user.SystemPrivilegedGroup) {
		warn(c, "no role can limit "+user.SystemPrivilegedGroup+": to be able to take access away, bind cluster-admin to a group of your own")
	}
	if output := c.String("output"); output != "" && output != "-" {
		return pki.ExportKubeconfig(output, kubeconfig, 0o600)
	}
	_, err = c.App.Writer.Write(kubeconfig)
	return err
}

// askedCredential has no user if the administrator's is asked for.
func askedCredential(c *cli.Context) (pki.Credential, error) {
	credential := pki.Credential{User: c.String("user"), Groups: c.StringSlice("group"), TTL: parseTTL(c.String("ttl"))}
	switch {
	// An empty variable in a script must not hand out the administrator's.
	case credential.User == "" && (c.IsSet("user") || c.IsSet("group") || c.IsSet("ttl")):
		return credential, usageErrorf("give the credential's holder a name with --user")
	case slices.Contains(credential.Groups, ""):
		return credential, usageErrorf("--group is empty: give a name, or leave it out")
	case credential.TTL < time.Second:
		return credential, usageErrorf("--ttl: %q is not a duration such as 8h or 30d", c.String("ttl"))
	}
	return credential, nil
}

// parseTTL also takes days. It returns 0 for anything but a duration.
func parseTTL(text string) time.Duration {
	const day = 24 * time.Hour
	if number, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(number, 10, 64); err == nil && days <= math.MaxInt64/uint64(day) {
			return time.Duration(days) * day
		}
	}
	ttl, _ := time.ParseDuration(text)
	return ttl
}
