package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/pki"
)

func kubeconfigCommand() *cli.Command {
	return &cli.Command{
		Name:  "kubeconfig",
		Usage: "Make a kubeconfig for a new administrator, or for a user of your choice",
		Description: "An administrator gets a name and a ClusterRoleBinding of its own. To take its access away, delete that binding.\n" +
			"A --user may do nothing until a role is bound to the name or to a group.",
		Flags: append(settingFlags("data-dir"),
			&cli.StringFlag{Name: "user", Usage: "`NAME` of the user", DefaultText: "a new administrator"},
			&cli.StringSliceFlag{Name: "group", Usage: "`NAME` of a group that the user is in; repeatable"},
			&cli.StringFlag{Name: "ttl", Usage: "`DURATION` for which the certificate lasts, such as 8h or 30d", Value: "365d"},
			&cli.StringFlag{Name: "server", Usage: "`URL` at which its holder reaches the API", DefaultText: "that of this host"},
			&cli.StringFlag{
				Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write to `FILE`, with mode 0600",
				DefaultText: "standard output",
			},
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
		address, err = localURL(dir)
		if err != nil {
			return fmt.Errorf("cannot tell the server's address: %w: pass --server", err)
		}
	} else if !keys.Covers(server.Hostname()) {
		warn(c, fmt.Sprintf("the API's certificate does not cover %s: start the server with --tls-san=%[1]s", server.Hostname()))
	}

	isAdmin := credential.User == ""
	if isAdmin {
		credential.User, credential.AnyClock = "lite-admin-"+strings.ToLower(rand.Text()[:10]), !c.IsSet("ttl")
	}
	var kubeconfig []byte
	if err := dir.AsOwner(func() (err error) {
		kubeconfig, err = keys.KubeconfigFor(address, credential, time.Now())
		return err
	}); err != nil {
		return err
	}
	if slices.Contains(credential.Groups, user.SystemPrivilegedGroup) {
		warn(c, "no role can limit "+user.SystemPrivilegedGroup+": to be able to take access away, "+
			"bind cluster-admin to a group of your own")
	}
	write := func() error {
		if output := c.String("output"); output != "" && output != "-" {
			return pki.ExportKubeconfig(output, kubeconfig, 0o600)
		}
		_, err := c.App.Writer.Write(kubeconfig)
		return err
	}
	if isAdmin {
		return bindAdministrator(c, dir, credential.User, write)
	}
	return write()
}

func localURL(dir datadir.Dir) (string, error) {
	config, err := admin.Kubeconfig(dir)
	if err != nil {
		return "", err
	}
	if cluster := config.Clusters[pki.Context]; cluster != nil {
		return cluster.Server, nil
	}
	return "", fmt.Errorf("%s is not lite's kubeconfig", dir.Kubeconfig())
}

// bindAdministrator gives a user its rights by a binding of the same name, which stays only if its kubeconfig is written.
func bindAdministrator(c *cli.Context, dir datadir.Dir, name string, write func() error) error {
	server, err := admin.Connect(dir)
	if err != nil {
		return fmt.Errorf("an administrator's rights are kept in the cluster, but %w", err)
	}
	client := kubernetes.NewForConfigOrDie(server.REST)
	bindings := client.RbacV1().ClusterRoleBindings()
	if _, err := bindings.Create(c.Context, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{pki.ExportLabel: ""}},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: name}},
	}, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("binding cluster-admin to %s: %w", name, err)
	}
	// The authorizer hears of it a moment later, and a script uses the kubeconfig at once.
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: name, ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"},
	}}
	if wait.PollUntilContextTimeout(c.Context, 10*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		answer, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, nil
	}) != nil {
		warn(c, "the server does not treat "+name+" as an administrator yet: check that it authorizes by RBAC")
	}
	if err := write(); err != nil {
		return errors.Join(err, bindings.Delete(c.Context, name, metav1.DeleteOptions{}))
	}
	lineWriter(c.App.ErrWriter)("This is the administrator %s. To take its access away: lite kubectl delete clusterrolebinding %[1]s", name)
	return nil
}

// askedCredential has no user if an administrator's is asked for.
func askedCredential(c *cli.Context) (pki.Credential, error) {
	credential := pki.Credential{User: c.String("user"), Groups: c.StringSlice("group"), TTL: parseTTL(c.String("ttl"))}
	switch {
	// An empty variable in a script must not hand out an administrator's.
	case credential.User == "" && (c.IsSet("user") || c.IsSet("group")):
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
