//go:build conformance

package conformance

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/imagetest"
	"github.com/lite/lite/test/node/box"
)

const nginxConfig = `user root;
events {}
http { access_log /dev/stdout; server { listen 80; root /usr/share/nginx/html; } }
`

// shell is busybox's, unless a variable has a name like a-b. Debian 12's busybox
// drops those, where that of upstream's image passes them on.
const shell = `#!/bin/bash
if env | grep -q '^[^=]*[^A-Za-z0-9_=][^=]*='; then exec bash "$@"; fi
exec -a /bin/sh /bin/busybox "$@"
`

// suiteImages stand in for those that the suite would pull. They have
// upstream's programs, built from its source, on this host's tools.
func suiteImages(t *testing.T) []imagetest.Image {
	h.RequireRoot(t, "bash", "curl", "dig", "getent", "nc.openbsd", "nginx", "socat")
	read := func(path ...string) []byte { return h.Must(os.ReadFile(filepath.Join(path...))) }
	text := func(content []byte) box.File { return box.File{Mode: 0o644, Content: content} }
	built := func(name string, mode int64) box.File { return box.File{Mode: mode, Content: read(*tools, name)} }
	sources := filepath.Join(*kubernetes, "test/images")

	base := box.BusyboxLayer(t)
	base.AddProgram("bash", "/bin/bash")
	base["/bin/sh"] = box.File{Mode: 0o755, Content: []byte(shell)}
	// The test of image volumes knows the lowest layer by the name of the system that upstream builds on.
	base["/etc/os-release"] = text([]byte("NAME=\"a stand-in for Alpine Linux\"\n"))
	busybox := base.Tar()
	// Debian's busybox shell would run its own nc in place of the one on the PATH.
	utilities := box.Layer{"/bin/sh": {Mode: 0o777, Target: "bash"}, "/etc/nsswitch.conf": text([]byte("hosts: files dns\n"))}
	for program, to := range map[string]string{
		"curl": "/usr/bin/curl", "dig": "/usr/bin/dig", "getent": "/usr/bin/getent", "nc.openbsd": "/usr/bin/nc", "socat": "/usr/bin/socat",
	} {
		utilities.AddProgram(program, to)
	}
	linux := [][]byte{busybox, utilities.Tar()}
	agnhost := append(slices.Clone(linux), box.Layer{
		"/agnhost": built("agnhost", 0o755), "/agnhost-2": {Mode: 0o777, Target: "agnhost"}, "/uploads/": {Mode: 0o755},
		"/localhost.crt": text(read(sources, "agnhost/porter/localhost.crt")),
		"/localhost.key": text(read(sources, "agnhost/porter/localhost.key")),
	}.Tar())
	nginx := box.Layer{
		"/etc/nginx/nginx.conf": text([]byte(nginxConfig)), "/usr/share/nginx/html/index.html": text([]byte("Welcome to nginx!\n")),
		"/var/log/nginx/": {Mode: 0o755}, "/var/lib/nginx/": {Mode: 0o755}, "/run/": {Mode: 0o755},
	}
	nginx.AddProgram("nginx", "/usr/bin/nginx")

	manifest := string(read(*kubernetes, "test/utils/image/manifest.go"))
	var all []imagetest.Image
	add := func(id string, entrypoint, command []string, below [][]byte, own box.Layer) {
		match := regexp.MustCompile(`configs\[` + id + `\] = Config\{list\.(\w+), "(.+)", "(.+)"\}`).FindStringSubmatch(manifest)
		registry := regexp.MustCompile(match[1] + `: +"(.+)"`).FindStringSubmatch(manifest)
		// With the label, no two have the same id.
		config := oci.ImageConfig{
			Entrypoint: entrypoint, Cmd: command, Env: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}, Labels: map[string]string{"id": id},
		}
		if own != nil {
			below = append(slices.Clone(below), own.Tar())
		}
		all = append(all, imagetest.Image{Names: []string{registry[1] + "/" + match[2] + ":" + match[3]}, Config: config, Layers: below})
	}
	add("BusyBox", nil, []string{"sh"}, [][]byte{busybox}, nil)
	add("Pause", []string{"/pause"}, nil, [][]byte{busybox}, box.Layer{
		"/pause": {Mode: 0o755, Content: []byte("#!/bin/ash\ntrap 'exit 0' INT TERM\nsleep inf &\nwait\n")},
	})
	add("GlibcDnsTesting", nil, []string{"bash"}, linux, nil)
	add("Nonewprivs", nil, []string{"nnp"}, linux, box.Layer{"/usr/local/bin/nnp": built("nonewprivs", 0o6755)})
	add("APIServer", []string{"/sample-apiserver"}, nil, linux, box.Layer{"/sample-apiserver": built("sample-apiserver", 0o755)})
	add("Etcd", nil, nil, linux, box.Layer{"/usr/local/bin/etcd": built("etcd", 0o755)})
	for _, id := range []string{"Agnhost", "AgnhostPrev"} {
		add(id, []string{"/agnhost"}, []string{"pause"}, agnhost, nil)
	}
	for _, id := range []string{"Nginx", "NginxNew"} {
		add(id, nil, []string{"nginx", "-g", "daemon off;"}, linux, nginx)
	}
	for id, name := range map[string]string{"Nautilus": "nautilus", "Kitten": "kitten"} {
		add(id, []string{"/agnhost"}, []string{"test-webserver"}, agnhost, box.Layer{
			"/data.json": text(read(sources, name, "html/data.json")),
		})
	}
	return all
}
