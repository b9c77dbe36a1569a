//go:build !core

package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/lite/lite/pkg/bundle"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/controllers/helm"
	"github.com/lite/lite/pkg/controllers/manifests"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
)

func manifestsPushCommand() *cli.Command {
	return &cli.Command{
		Name:      "push",
		Usage:     "Check, pack, sign and publish a directory as a bundle, with no server",
		ArgsUsage: "DIR oci://REGISTRY/NAME:TAG|FILE",
		Description: "A FILE, for a web server or a USB stick, gets its signature in FILE.sig. The registry's password is that of\n" +
			"`docker login` or of registries.yaml, and the key's is asked for or read from COSIGN_PASSWORD.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "key", Usage: "private key `FILE` to sign with, such as cosign.key"},
			&cli.IntFlag{Name: "rollout", Value: 100, Usage: "`PERCENT` of the devices that take it"},
			&cli.StringFlag{Name: "revision", Usage: "`TEXT` that devices show beside the digest, such as a commit"},
			&cli.StringFlag{Name: "private-registry", Usage: "`FILE` of credentials and CAs", DefaultText: config.DefaultRegistries},
			&cli.BoolFlag{Name: "plain-http", Usage: "push without TLS, as to a registry on this machine"},
			outputFlag(),
		},
		Action: pushManifests,
	}
}

// pushed is the output of `lite manifests push -o json`.
type pushed struct {
	Digest    string `json:"digest"`
	SizeBytes int    `json:"sizeBytes"`
	Objects   int    `json:"objects"`
	Signed    bool   `json:"signed"`
	Rollout   int    `json:"rollout"`
}

func pushManifests(c *cli.Context) error {
	dir, address := c.Args().Get(0), c.Args().Get(1)
	info := bundle.Info{Revision: c.String("revision"), Rollout: c.Int("rollout")}
	if err := checkPushArguments(c, dir, address); err != nil {
		return err
	}
	hosts := registries.Source{File: c.String("private-registry"), Required: c.IsSet("private-registry")}
	if _, err := os.ReadFile(config.DefaultRegistries); err == nil && !hosts.Required {
		hosts.File = config.DefaultRegistries
	}
	destination, err := bundle.NewDestination(address, hosts, c.Bool("plain-http"))
	if err != nil {
		return err
	}
	var signer *signing.Signer
	if c.IsSet("key") {
		if signer, err = signing.ReadSigner(c.String("key"), func() ([]byte, error) { return keyPassword(c) }); err != nil {
			return err
		}
	}
	latest, err := destination.Latest(c.Context)
	if err != nil {
		return err
	}
	// Devices refuse what is not newer, whichever publisher's clock was wrong.
	info.Created = time.Unix(max(time.Now().Unix(), latest.Unix()+1), 0).UTC()
	var packed bytes.Buffer
	if err := bundle.Pack(&packed, dir, info); err != nil {
		return err
	} else if packed.Len() > bundle.MaxPacked {
		return fmt.Errorf("packed, %s has more than the %d MiB that a bundle may have", dir, bundle.MaxPacked>>20)
	}
	result := pushed{SizeBytes: packed.Len(), Signed: signer != nil, Rollout: info.Rollout}
	if result.Objects, err = checkPacked(c, dir, packed.Bytes()); err != nil {
		return err
	}
	if result.Digest, err = destination.Put(c.Context, packed.Bytes(), info, signer); err != nil {
		return err
	}
	return printResult(c, result, func(out *strings.Builder) {
		how := "not signed"
		if result.Signed {
			how = "signed"
		}
		fmt.Fprintf(out, "pushed %s: %s in %s, %s, for %d%% of devices\n%s\n", address, english.Plural(result.Objects, "object", ""),
			humanize.IBytes(uint64(result.SizeBytes)), how, result.Rollout, result.Digest)
	})
}

func checkPushArguments(c *cli.Context, dir, address string) error {
	if c.NArg() != 2 {
		return usageErrorf("name the directory, and then oci://REGISTRY/NAME:TAG or a file")
	} else if percent := c.Int("rollout"); percent < 0 || percent > 100 {
		return usageErrorf("--rollout takes a percentage from 0 to 100")
	} else if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return cmp.Or(err, usageErrorf("%s is not a directory", dir))
	} else if c.IsSet("key") && isInside(c.String("key"), dir) {
		return usageErrorf("every device would get the private key %s: move it out of %s", c.String("key"), dir)
	} else if strings.Contains(address, "://") {
		return nil
	} else if strings.Contains(filepath.Base(address), ":") {
		return usageErrorf("for a registry, write oci://%s", address)
	} else if isInside(address, dir) {
		return usageErrorf("%s would be packed into the next bundle: put it outside %s", address, dir)
	}
	return nil
}

func isInside(file, dir string) bool {
	// Without a working directory, the packing fails.
	file, _ = filepath.Abs(file)
	dir, _ = filepath.Abs(dir)
	return hostfs.Within(hostfs.Resolve(file), hostfs.Resolve(dir))
}

// checkPacked checks what devices will get, not what is on this disk.
func checkPacked(c *cli.Context, dir string, packed []byte) (objects int, _ error) {
	temp, err := os.MkdirTemp("", "lite-push-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	if err := cmp.Or(bundle.Unpack(bytes.NewReader(packed), temp), bundle.CheckContents(temp)); err != nil {
		return 0, fmt.Errorf("%s: %w", dir, err)
	}
	result := manifests.CheckBundle(c.Context, helm.Previewer{}.Preview, hostfs.Resolve(temp))
	for i, p := range slices.Concat(result.Warnings, result.Errors) {
		if p.File = filepath.Join(dir, p.File); i < len(result.Warnings) {
			p.Message = "warning: " + p.Message
		}
		_, _ = fmt.Fprintln(c.App.ErrWriter, p)
	}
	if len(result.Errors) > 0 {
		return 0, fmt.Errorf("nothing is pushed, as %s has %s", dir, english.Plural(len(result.Errors), "error", ""))
	}
	return result.Objects, nil
}

func keyPassword(c *cli.Context) ([]byte, error) {
	if password, set := os.LookupEnv("COSIGN_PASSWORD"); set || !term.IsTerminal(int(os.Stdin.Fd())) {
		return []byte(password), nil
	}
	_, _ = fmt.Fprint(c.App.ErrWriter, "Password of the key: ")
	defer func() { _, _ = fmt.Fprintln(c.App.ErrWriter) }()
	return term.ReadPassword(int(os.Stdin.Fd()))
}
