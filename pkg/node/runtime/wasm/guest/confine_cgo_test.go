//go:build linux && cgo

package guest

import (
	_ "runtime/cgo" // so that this test's process keeps its privileges
	"strings"
	"testing"
)

// `go install` uses cgo wherever there is a C compiler, and so does `make test-race`.
func TestABuildWithCgoSaysWhyItCannotConfine(t *testing.T) {
	if err := dropPrivileges(Nobody, Nobody, nil); err == nil || !strings.Contains(err.Error(), "CGO_ENABLED=0") {
		t.Errorf("got %v", err)
	}
}
