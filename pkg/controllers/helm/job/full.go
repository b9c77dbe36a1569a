//go:build !core

package job

// Available says whether this build has Helm.
const Available = true
