package envtest

import (
	"os"
	"runtime/debug"
)

// HurryStart collects garbage less often until Settle, which saves a third of a start's CPU for about 40 MiB.
// Setting GOGC keeps lite's own tuning, which is for small devices, out of it. The user's value is left alone.
func HurryStart() {
	if os.Getenv("GOGC") == "" && os.Setenv("GOGC", "100") == nil {
		usualPercent = debug.SetGCPercent(400)
	}
}

// usualPercent is 0 unless HurryStart has changed it.
var usualPercent int

// Settle ends HurryStart.
func Settle() {
	if usualPercent != 0 {
		debug.SetGCPercent(usualPercent)
	}
}
