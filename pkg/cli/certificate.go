package cli

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/status"
)

func certificateCommand() *cli.Command {
	return &cli.Command{
		Name:        "certificate",
		Usage:       "Check or reissue the cluster's certificates",
		Description: "A server renews them by itself. It may be running or stopped.",
		Subcommands: []*cli.Command{{
			Name: "check", Usage: "List the certificates, and exit 1 if one is unusable or within 30 days of its end",
			Flags:  append(settingFlags("data-dir"), outputFlag()),
			Action: checkCertificates,
		}, {
			Name: "rotate", Usage: "Give lite's own certificates and its kubeconfig new keys",
			Description: "Copies of the old kubeconfig keep working, unless --client-ca is given.",
			Flags: append(settingFlags("data-dir"), outputFlag(), &cli.BoolFlag{
				Name: "client-ca", DisableDefaultText: true,
				Usage: "replace the client authority too, which ends every client certificate; the server must be stopped",
			}),
			Action: rotateCertificates,
		}},
	}
}

// clusterKeys finds the keys that a server has made.
func clusterKeys(c *cli.Context) (datadir.Dir, pki.Files, error) {
	dir, err := dataDir(c)
	if err != nil {
		return dir, pki.Files{}, err
	}
	keys := pki.In(dir.PKI())
	if _, _, err = dir.Holder(); err == nil && !keys.Exist() {
		err = fmt.Errorf("%s holds no cluster: start `lite server` once, or pass the --data-dir that it uses", dir)
	}
	return dir, keys, cmp.Or(err, dir.CheckFormat())
}

func checkCertificates(c *cli.Context) error {
	_, keys, err := clusterKeys(c)
	if err != nil {
		return err
	}
	all := keys.Inspect(time.Now())
	err = printResult(c, all, func(out *strings.Builder) { writeCertificates(out, all) })
	if err == nil && len(pki.Problems(all)) > 0 {
		return cli.Exit("", exitFailed)
	}
	return err
}

func writeCertificates(out *strings.Builder, all []status.Certificate) {
	rows := []string{"NAME\tEXPIRES\tSUBJECT"}
	var hosts []string
	for _, c := range all {
		expires := "never"
		if c.Subject == "" {
			expires = "unusable"
		} else if !c.Expires.IsZero() {
			expires = c.Expires.Format(time.DateOnly)
		}
		rows, hosts = append(rows, c.Name+"\t"+expires+"\t"+cmp.Or(c.Subject, "-")), append(hosts, c.Hosts...)
	}
	writeColumns(out, rows)
	if len(hosts) > 0 {
		fmt.Fprintf(out, "\nThe API is certified as %s\n", strings.Join(hosts, ", "))
	}
	for _, problem := range pki.Problems(all) {
		fmt.Fprintln(out, "Problem:", problem)
	}
}

func rotateCertificates(c *cli.Context) error {
	dir, keys, err := clusterKeys(c)
	if err != nil {
		return err
	}
	client, err := admin.Connect(dir)
	switch {
	case c.Bool("client-ca") && dir.SharedWith() != "":
		err = fmt.Errorf("the servers of %s share their authorities: replace them with `lite datastore replace-keys`", dir.SharedWith())
	case errors.Is(err, admin.ErrNotRunning):
		err = withLock(dir, func() error { return rotateStopped(keys, c.Bool("client-ca")) })
	case c.Bool("client-ca"):
		err = errors.New("the client authority cannot be replaced while a server runs: stop it first")
	case err == nil:
		err = client.Call(c.Context, http.MethodPost, pki.RotatePath, nil, nil)
	}
	if err != nil {
		return err
	}
	return checkCertificates(c)
}

func rotateStopped(keys pki.Files, clientCA bool) error {
	if clientCA {
		if err := keys.ReplaceClientCA(); err != nil {
			return err
		}
	}
	// The next start writes the kubeconfigs, and puts the hosts right.
	return keys.Rotate(keys.Hosts(), time.Now(), slog.New(slog.DiscardHandler))
}
