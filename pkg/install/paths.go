package install

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
)

// A servicePath is a path that a setting has the service use.
type servicePath struct {
	setting string
	path    string
	// real is path with its links followed.
	real string
	// secret is set for a file that other users should not read.
	secret bool

	// The rest is set for a directory that is written to.
	owns func(name string) bool // tells lite's entries from other people's
	mode fs.FileMode            // if it has to be made
}

func (p servicePath) written() bool { return p.owns != nil }

// pathsOf lists the data directory, and then the paths outside it. resolve follows links.
func pathsOf(cfg config.Config, resolve func(string) string) []servicePath {
	paths := []servicePath{
		{setting: "data-dir", path: string(cfg.DataDir), owns: datadir.IsOwn, mode: 0o700},
		{setting: "backup-dir", path: cfg.Datastore.BackupDir, owns: isBackup, mode: 0o700},
		// Its own mode decides who may read the kubeconfig.
		dirOf("write-kubeconfig", resolve(cfg.WriteKubeconfig), 0o755),
	}
	for _, dir := range cfg.ManifestsDirs {
		paths = append(paths, servicePath{setting: "manifests-dir", path: dir})
	}
	if cfg.Node == config.NodeLocal {
		// A node has no sandbox, but must start after this disk is mounted.
		paths = append(paths, servicePath{setting: "default-local-storage-path", path: cfg.Storage.Path})
	}
	// token-file is not among them: an agent runs as root, and with no sandbox.
	for _, file := range []servicePath{
		{setting: "datastore-cafile", path: cfg.Datastore.CAFile}, {setting: "datastore-certfile", path: cfg.Datastore.CertFile},
		{setting: "kubeconfig", path: cfg.Kubeconfig, secret: true}, {
			setting: "datastore-keyfile", path: cfg.Datastore.KeyFile, secret: true,
		},
		{setting: "etcd-s3-endpoint-ca", path: cfg.Backup.S3.CAFile},
		{setting: "etcd-s3-secret-key-file", path: cfg.Backup.S3.SecretKeyFile, secret: true},
		{setting: "sops-age-key-file", path: cfg.Fleet.AgeKeyFile, secret: true}, {setting: "manifests-values", path: cfg.Fleet.ValuesFile},
		{setting: "report-url-file", path: cfg.Fleet.ReportURLFile, secret: true},
		{setting: "cluster-secret-file", path: cfg.Datastore.ClusterSecretFile, secret: true},
	} {
		if file.path != "" {
			paths = append(paths, file)
		}
	}
	paths = append(paths, pullPaths(cfg, resolve)...)
	if cfg.Fleet.ValuesFile == "" && exists(resolve(config.DefaultValues)) {
		paths = append(paths, servicePath{setting: "manifests-values", path: config.DefaultValues})
	}
	for _, key := range cfg.Fleet.PublicKeys {
		paths = append(paths, servicePath{setting: "manifests-public-key", path: key})
	}
	for _, arg := range slices.Concat(cfg.APIServerArgs, cfg.ControllerManagerArgs, cfg.SchedulerArgs) {
		switch {
		case !filepath.IsAbs(arg.Value):
		case arg.Name == "audit-log-path":
			paths = append(paths, dirOf(arg.Name, resolve(arg.Value), 0o700))
		default:
			paths = append(paths, servicePath{setting: arg.Name, path: arg.Value})
		}
	}
	for i := range paths {
		paths[i].real = resolve(paths[i].path)
	}

	// Settings may share a directory, and then each must know the others' files.
	each := slices.Clone(paths)
	for i, p := range each {
		if p.written() {
			paths[i].owns = func(name string) bool {
				return slices.ContainsFunc(each, func(other servicePath) bool {
					return other.written() &&
						(other.real == p.real && other.owns(name) || hostfs.Within(other.real, filepath.Join(p.real, name)))
				})
			}
		}
	}
	data := paths[0]
	return slices.DeleteFunc(paths, func(p servicePath) bool { return p.setting != data.setting && hostfs.Within(p.real, data.real) })
}

// dirOf is the path for a file that is replaced by renaming, which takes its whole directory.
func dirOf(setting, file string, mode fs.FileMode) servicePath {
	base := filepath.Base(file)
	ext := filepath.Ext(base)
	return servicePath{setting: setting, path: filepath.Dir(file), mode: mode, owns: func(name string) bool {
		// Upstream puts the time into the name of a rotated log.
		rotated, _ := filepath.Match("-[0-9]*T[0-9]*", strings.TrimPrefix(name, strings.TrimSuffix(base, ext)))
		return name == base || name == "."+base+".tmp" || rotated
	}}
}

// isBackup matches archives, and what an interrupted backup leaves.
var isBackup = regexp.MustCompile(`^lite-\d+-[a-z]+\.tar\.gz(\.age)?$|^\.(backup|snapshot)-.*\.tmp`).MatchString

// isShared reports whether a directory is everyone's, however empty it is now.
func isShared(dir string) bool {
	return hostfs.Within(dir, "/usr/bin", "/usr/sbin", "/usr/lib", "/etc/systemd") || slices.Contains([]string{
		"/", "/boot", "/etc", "/etc/opt", "/home", "/media", "/mnt", "/opt", "/root", "/srv", "/tmp", "/usr", "/usr/share", "/usr/src",
		"/usr/local", "/usr/local/bin", "/usr/local/etc", "/usr/local/lib", "/usr/local/sbin", "/usr/local/share", "/usr/local/src",
		"/var", "/var/backups", "/var/cache", "/var/lib", "/var/local", "/var/log", "/var/mail", "/var/opt", "/var/spool", "/var/tmp",
	}, dir)
}
