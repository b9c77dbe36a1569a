package config

import "net/netip"

// EnvtestControllersVar gives envtest's clusters the controllers, the scheduler and the simulated node.
const EnvtestControllersVar = "LITE_ENVTEST_CONTROLLERS"

// Envtest is set by no setting, only by being run as envtest's kube-apiserver.
type Envtest struct {
	// StandIn leaves kube-apiserver's defaults as they are, and takes its keys from envtest.
	StandIn bool
	// Insecure, if valid, is where to serve plain HTTP with no authentication. Before version 0.9, envtest knows no other way in.
	Insecure netip.AddrPort
}
