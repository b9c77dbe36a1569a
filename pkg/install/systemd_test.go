package install

import (
	"strings"
	"testing"
)

func TestPodsDoNotPushTheCauseOutOfTheLog(t *testing.T) {
	const (
		stopped = "lite.service: Unit process 4881 (containerd-shim) remains running after unit stopped.\n"
		found   = "lite.service: Found left-over process 4881 (containerd-shim) in control group while starting unit. Ignoring.\n" +
			"This usually indicates unclean termination of a previous run, or service implementation deficiencies.\n"
	)
	log := strings.Repeat("earlier\n", 20) + strings.Repeat(found, 30) + "port 6443 is in use\n" + strings.Repeat(stopped, 30) + "Failed"
	if got, want := endOfLog(log), strings.Repeat("earlier\n", 13)+"port 6443 is in use\nFailed"; got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
	if got := endOfLog(""); got != "" {
		t.Errorf("a closed journal gives %q", got)
	}
}
