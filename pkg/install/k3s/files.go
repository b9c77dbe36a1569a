//go:build linux

package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/pki"
)

// copyJob is a file or a tree. One with link is made as a link to it.
type copyJob struct {
	from, to string
	size     int64
	link     bool
}

// planCopy returns what it takes on disk.
func (i *importer) planCopy(from, to string) (size int64) {
	_ = filepath.WalkDir(from, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
		}
		return nil // the copy reports it
	})
	i.copies = append(i.copies, copyJob{from: from, to: to, size: size})
	return size
}

// planFolder copies the entries that wanted accepts, and names them. A link that leads out of k3s's directory stays one.
func (i *importer) planFolder(from, to string, wanted func(name string) bool) (names []string, err error) {
	entries, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		name := entry.Name()
		if !wanted(name) {
			continue
		}
		names = append(names, name)
		real := hostfs.Resolve(filepath.Join(from, name))
		if entry.Type() == fs.ModeSymlink && !hostfs.Within(real, hostfs.Resolve(i.From)) {
			i.copies = append(i.copies, copyJob{from: real, to: filepath.Join(to, name), link: true})
		} else {
			i.planCopy(real, filepath.Join(to, name))
		}
	}
	return names, err
}

// keyFiles maps k3s's names to lite's.
func keyFiles(keys pki.Files) map[string]string {
	return map[string]string{
		"server-ca.crt": keys.ServerCA.Cert, "server-ca.key": keys.ServerCA.Key,
		"client-ca.crt": keys.ClientCA.Cert, "client-ca.key": keys.ClientCA.Key,
		"request-header-ca.crt": keys.FrontProxyCA.Cert, "request-header-ca.key": keys.FrontProxyCA.Key,
		// Its first key signs, and any others are older ones that are still accepted.
		"service.key": keys.ServiceAccountKey,
	}
}

func (i *importer) planFiles() error {
	for name := range keyFiles(pki.Files{}) {
		if _, err := os.Stat(i.server("tls", name)); err != nil {
			return fmt.Errorf("%w: start k3s, which writes its keys again, and stop it", err)
		}
	}
	authority, err := certutil.CertsFromFile(i.server("tls", "server-ca.crt"))
	if err != nil {
		return err
	}
	i.keep("the certificate authorities, which expire on %s, and the keys of service accounts: kubeconfigs and tokens go on working",
		authority[0].NotAfter.Format(time.DateOnly))

	manifests, errManifests := i.planFolder(i.server("manifests"), i.DataDir.Manifests(), func(name string) bool {
		return !slices.ContainsFunc(addOns, func(a addOn) bool {
			// With a marker, the file may be the user's own edit. It is frozen here too.
			return a.file == name && (a.about != traefik || !i.keepsTraefik) && !exists(i.server("manifests", name+".skip"))
		})
	})
	_, errStatic := i.planFolder(i.server("static"), i.DataDir.Static(), func(string) bool { return true })
	images, errImages := i.planFolder(filepath.Join(i.From, "agent", "images"), i.DataDir.Images(), i.takesImages)
	if len(manifests) > 0 {
		i.keep("the manifests %s; from now on, lite undoes changes by hand to their objects", strings.Join(manifests, ", "))
	}
	if len(images) > 0 {
		i.keep("the image archives %s", strings.Join(images, ", "))
	}
	for _, name := range []string{"config.toml.tmpl", "config-v3.toml.tmpl"} {
		if path := filepath.Join(i.From, "agent", "etc", "containerd", name); exists(path) {
			i.ask("%s does not carry over: put what it adds in a file, and name that in the setting containerd-config", path)
		}
	}
	if text, _ := os.ReadFile(serviceEnv); i.From == DefaultDir && strings.Contains(strings.ToUpper(string(text)), "_PROXY=") {
		i.ask("%s names a proxy: give lite the same variables with `systemctl edit lite`", serviceEnv)
	}
	return cmp.Or(errManifests, errStatic, errImages, i.planRegistries())
}

// serviceEnv is where k3s's installer keeps the service's variables.
const serviceEnv = "/etc/systemd/system/k3s.service.env"

func (i *importer) takesImages(name string) bool {
	switch {
	case strings.HasSuffix(name, ".txt"):
		i.drop("%s, as lite pulls an image only when a pod needs it", name)
	case strings.HasSuffix(name, ".lz4"):
		i.ask("lite cannot read %s: unpack it with lz4, and pass the result to `lite images import`", name)
	default:
		return !strings.HasPrefix(name, ".")
	}
	return false
}

func (i *importer) planRegistries() error {
	from := cmp.Or(i.flag("private-registry"), filepath.Join(filepath.Dir(cmp.Or(i.FromConfig, DefaultConfig)), "registries.yaml"))
	text, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	to := filepath.Join(filepath.Dir(i.Config), filepath.Base(config.DefaultRegistries))
	if present, err := os.ReadFile(to); err == nil && string(present) != string(text) {
		i.ask("%s exists, and stays: add to it what %s has", to, from)
		return nil
	}
	if to != config.DefaultRegistries {
		i.lite["private-registry"] = []string{to}
	}
	i.registries, i.registriesFile = text, to
	i.keep("registries.yaml, as %s", to)
	i.warnOfPath("registries.yaml", string(text))
	return nil
}
