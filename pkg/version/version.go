// Package version knows the versions of lite and of the Kubernetes in it.
// Importing it makes upstream's packages report the latter.
package version

import (
	"runtime/debug"
	"strings"
	_ "unsafe" // for go:linkname

	_ "k8s.io/client-go/pkg/version" // defines clientVersion
	baseversion "k8s.io/component-base/version"
)

// Kubernetes is the version of k8s.io/kubernetes in go.mod.
const Kubernetes = "v1.37.2"

// lite is stamped by the Makefile.
var lite string

// Lite returns lite's own version.
func Lite() string {
	if lite != "" {
		return lite
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}

// Upstream takes its version from -X linker flags, which `go install` does not
// pass, and otherwise reports a string that clients cannot parse. Its setter
// refuses any other release number, so these names reach the variables.
var (
	//go:linkname baseVersion k8s.io/component-base/version.gitVersion
	baseVersion string
	//go:linkname baseMajor k8s.io/component-base/version.gitMajor
	baseMajor string
	//go:linkname baseMinor k8s.io/component-base/version.gitMinor
	baseMinor string
	//go:linkname baseCommit k8s.io/component-base/version.gitCommit
	baseCommit string
	//go:linkname clientVersion k8s.io/client-go/pkg/version.gitVersion
	clientVersion string
	//go:linkname clientCommit k8s.io/client-go/pkg/version.gitCommit
	clientCommit string
)

func init() {
	parts := strings.Split(strings.TrimPrefix(Kubernetes, "v"), ".")
	baseVersion, baseMajor, baseMinor, baseCommit = Kubernetes, parts[0], parts[1], ""
	clientVersion, clientCommit = Kubernetes, ""
	if err := baseversion.SetDynamicVersion(Kubernetes); err != nil {
		panic(err) // upstream renamed a variable above
	}
}
