// Package cniplugin makes lite its own CNI plugin when a container runtime
// calls it by a plugin's name. That happens twice for every pod, so it runs
// from init: Go starts packages in the order of their paths as far as imports
// allow, which puts this one before nearly all of Kubernetes.
package cniplugin
