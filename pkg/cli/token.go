package cli

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	tokenutil "k8s.io/cluster-bootstrap/token/util"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/join"
	"github.com/lite/lite/pkg/pki"
)

func tokenCommand() *cli.Command {
	return &cli.Command{
		Name:  "token",
		Usage: "Manage the tokens with which agents join",
		Subcommands: []*cli.Command{
			{
				Name: "create", Usage: "Print a new token",
				Description: "Any number of agents can join with it until it expires. Each erases its copy once it has joined.",
				Flags: append(settingFlags("data-dir"),
					&cli.StringFlag{Name: "ttl", Usage: "`DURATION` for which it lasts, such as 1h or 30d", Value: "24h"},
					&cli.StringFlag{Name: "description", Usage: "`TEXT` that 'lite token list' shows"}),
				Action: createToken,
			},
			{
				Name: "list", Usage: "List the tokens, without their secrets",
				Flags: append(settingFlags("data-dir"), outputFlag()), Action: listTokens,
			},
			{
				Name: "delete", Usage: "Delete tokens", ArgsUsage: "ID|TOKEN...",
				Description: "Agents that have joined stay. To revoke one, delete its Node.",
				Flags:       settingFlags("data-dir"), Action: deleteTokens,
			},
		},
	}
}

// tokens are those of the server that has the data directory.
type tokens struct {
	server  *admin.Client
	secrets typed.SecretInterface
	all     []join.Listed
}

func loadTokens(c *cli.Context) (t tokens, err error) {
	t.server, err = connect(c)
	if err != nil {
		return t, err
	}
	t.secrets, t.all = typed.NewForConfigOrDie(t.server.REST).Secrets(metav1.NamespaceSystem), []join.Listed{}
	list, err := t.secrets.List(c.Context, metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeBootstrapToken)})
	if err != nil {
		return t, err
	}
	for _, secret := range list.Items {
		if listed, ok := join.Describe(secret); ok {
			t.all = append(t.all, listed)
		}
	}
	return t, nil
}

func (t tokens) delete(c *cli.Context, id string) error {
	return t.secrets.Delete(c.Context, tokenutil.BootstrapTokenSecretName(id), metav1.DeleteOptions{})
}

func createToken(c *cli.Context) error {
	ttl, now := parseTTL(c.String("ttl")), time.Now()
	if ttl < time.Second {
		return usageErrorf("--ttl: %q is not a duration such as 1h or 30d", c.String("ttl"))
	}
	t, err := loadTokens(c)
	if err != nil {
		return err
	}
	var invitation join.Invitation
	if err := t.server.Call(c.Context, http.MethodGet, join.InvitationPath, nil, &invitation); err != nil {
		return fmt.Errorf("no agent could join: %w", err)
	}
	token, secret, err := join.NewToken(invitation.Pin, c.String("description"), now.Add(ttl))
	if err != nil {
		return err
	}
	if _, err := t.secrets.Create(c.Context, secret, metav1.CreateOptions{}); err != nil {
		return err
	}
	for _, old := range t.all {
		if old.Expired(now) {
			_ = t.delete(c, old.ID) // the next call tries again
		}
	}
	if pki.ClockIsUnset(now) {
		warn(c, "the clock is not set, and the token expires as soon as it is")
	}
	if _, err := fmt.Fprintln(c.App.Writer, token.Text()); err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.App.ErrWriter,
		"Until %s, put this in a file on a machine, and join it with: sudo lite agent --server %s --token-file FILE\n",
		timestamp(now.Add(ttl)), invitation.URL)
	return err
}

func listTokens(c *cli.Context) error {
	t, err := loadTokens(c)
	if err != nil {
		return err
	}
	return printResult(c, t.all, func(out *strings.Builder) {
		rows := []string{"ID\tEXPIRES\tDESCRIPTION"}
		for _, token := range t.all {
			expires := timestamp(token.Expires)
			if token.Expires.IsZero() {
				expires = "never"
			} else if token.Expired(time.Now()) {
				expires = "expired"
			}
			rows = append(rows, fmt.Sprintf("%s\t%s\t%q", token.ID, expires, token.Description))
		}
		writeColumns(out, rows)
	})
}

func deleteTokens(c *cli.Context) error {
	if c.NArg() == 0 {
		return usageErrorf("name the tokens: `lite token list` shows their IDs")
	}
	t, err := loadTokens(c)
	if err != nil {
		return err
	}

	for _, arg := range c.Args().Slice() {
		// What follows a dot is secret, and must not be shown.
		id, _, _ := strings.Cut(arg, ".")
		id = id[strings.LastIndexByte(id, '-')+1:]
		if !slices.ContainsFunc(t.all, func(token join.Listed) bool { return token.ID == id }) {
			err = errors.Join(err, fmt.Errorf("there is no token %q: see `lite token list`", id))
		} else if failure := t.delete(c, id); failure != nil {
			err = errors.Join(err, failure)
		} else {
			lineWriter(c.App.Writer)("deleted the token %s", id)
		}
	}
	return err
}
