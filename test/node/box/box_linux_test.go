package box

import "testing"

func TestASkipInsideIsASkip(t *testing.T) {
	var inner *testing.T
	t.Run("inner", func(t *testing.T) {
		inner = t
		if Enter(t, t.TempDir()) {
			t.SkipNow()
		}
	})
	if !inner.Skipped() {
		t.Error("the test counts as passed")
	}
}
