//go:build linux && !amd64 && !arm64

package guest

// filterSystemCalls has no list here, where the engines interpret and so run no machine code of a guest's.
func filterSystemCalls(bool) error { return nil }
