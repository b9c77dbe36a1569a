//go:build !core

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"
	rbac "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"rsc.io/qr"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/server/console"
	"github.com/lite/lite/pkg/status"
)

func consoleCommands() []*cli.Command {
	return []*cli.Command{{
		Name: "console", Usage: "Print a link that logs in to the web console",
		Description: "The link works once. The session that it begins lasts 12 hours, or until its user logs out.",
		Flags: append(settingFlags("data-dir"),
			&cli.BoolFlag{Name: "read-only", Usage: "make a viewer's link, which can change nothing", DisableDefaultText: true},
			&cli.DurationFlag{Name: "ttl", Usage: "`DURATION` within which the link must be opened, up to 1h", Value: 10 * time.Minute},
			&cli.StringFlag{
				Name: "server", Usage: "`URL` at which the browser reaches the API, as through a forwarded port",
				DefaultText: "this host's",
			},
			&cli.BoolFlag{Name: "log-out-all", Usage: "end every session and every unused link instead", DisableDefaultText: true},
		),
		Action: printConsoleLink,
	}}
}

func printConsoleLink(c *cli.Context) error {
	ttl := c.Duration("ttl")
	if ttl <= 0 || ttl > console.LongestLink {
		return usageErrorf("--ttl: %v is not a duration of up to 1h", ttl)
	}
	given, err := url.Parse(c.String("server"))
	if err != nil || c.IsSet("server") && (given.Scheme != "https" || given.Hostname() == "") {
		return usageErrorf("--server: %q is not a URL such as https://localhost:16443", c.String("server"))
	}
	server, err := connect(c)
	if err != nil {
		return err
	}
	// That role would pass the request on in its own name.
	var report status.Report
	if err := server.Call(c.Context, http.MethodGet, status.Path, nil, &report); err != nil {
		return err
	} else if !config.Role(report.Role).ServesAPI() {
		return errors.New("this machine runs only the controllers: run `lite console` on a server that has the API")
	}
	if c.Bool("log-out-all") {
		var ended int
		if err := server.Call(c.Context, http.MethodDelete, console.SessionsPath, nil, &ended); err != nil {
			return explainNoConsole(err)
		}
		lineWriter(c.App.Writer)("ended %s", english.Plural(ended, "session", ""))
		return nil
	}
	link, err := askForLink(c, server, ttl)
	if err != nil {
		return err
	}
	local, err := url.Parse(server.REST.Host)
	if err != nil {
		return err
	}
	address := link.URL(cmp.Or(given.Host, link.Address, local.Host))
	say := lineWriter(c.App.ErrWriter)
	if term.IsTerminal(int(os.Stdout.Fd())) {
		say("%s", drawQR(address))
	}
	lineWriter(c.App.Writer)("%s", address)
	role := "an administrator"
	if c.Bool("read-only") {
		role = "a viewer"
	}
	say("\nThis link logs in once, as %s, within %s.", role, strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(ttl.String()))
	say("The browser will warn of the certificate, which is the cluster's own.")
	if given.Host == "" && link.Address == "" {
		say("The server listens only on this machine. From another, first run: ssh -L %s:%s THIS-HOST", local.Port(), local.Host)
	}
	return nil
}

func askForLink(c *cli.Context, server *admin.Client, ttl time.Duration) (link console.Link, err error) {
	path := console.LinkPath
	if c.Bool("read-only") {
		path = console.ViewerLinkPath
	}
	if err := server.Call(c.Context, http.MethodPost, path+"?ttl="+url.QueryEscape(ttl.String()), nil, &link); err != nil {
		return link, explainNoConsole(err)
	}
	if c.Bool("read-only") {
		if err := console.GrantViewer(c.Context, rbac.NewForConfigOrDie(server.REST)); err != nil {
			return link, fmt.Errorf("giving %s its rights: %w", console.Viewer, err)
		}
	}
	return link, nil
}

func explainNoConsole(err error) error {
	if strings.Contains(err.Error(), "404 page not found") || strings.Contains(err.Error(), "could not find the requested resource") {
		return errors.New("this server has no console: take console out of its `disable` setting, and restart it")
	}
	return err
}

// drawQR puts two rows in each line, black on white whatever the terminal's colours.
func drawQR(text string) string {
	code, err := qr.Encode(text, qr.L)
	if err != nil {
		return "" // too long to scan
	}
	const margin = 2
	var out strings.Builder
	for y := -margin; y < code.Size+margin; y += 2 {
		out.WriteString("\x1b[30;107m")
		for x := -margin; x < code.Size+margin; x++ {
			switch upper, lower := code.Black(x, y), code.Black(x, y+1); {
			case upper && lower:
				out.WriteRune('█')
			case upper:
				out.WriteRune('▀')
			case lower:
				out.WriteRune('▄')
			default:
				out.WriteRune(' ')
			}
		}
		out.WriteString("\x1b[0m\n")
	}
	return out.String()
}
