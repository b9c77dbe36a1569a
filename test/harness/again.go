package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const outcomeVar = "TEST_OUTCOME_FILE"

// RunAgain runs a command in which the calling test runs again and calls ReportOutcome. It gives the test that run's
// outcome. The exit code alone would be the same for a pass, a skip and no test at all.
func RunAgain(t testing.TB, cmd *exec.Cmd, where string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "outcome")
	cmd.Env = append(cmd.Environ(), outcomeVar+"="+file)
	err := cmd.Run()
	switch outcome, _ := os.ReadFile(file); {
	case err != nil:
		t.Errorf("%s, the test ended with %v", where, err)
	case string(outcome) == "skipped":
		t.Skip(where + ", the test was skipped")
	case string(outcome) != "ran":
		t.Errorf("%s, the test did not run to its end", where)
	}
}

// ReportOutcome is called in the run that RunAgain has started.
func ReportOutcome(t testing.TB) {
	t.Cleanup(func() {
		outcome := "ran"
		if t.Skipped() {
			outcome = "skipped"
		}
		WriteFile(t, os.Getenv(outcomeVar), outcome)
	})
}
