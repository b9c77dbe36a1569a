// Package translations spares every verb but kubectl the loading of kubectl's
// translations. Its packages do that as they initialise, and it is a quarter of
// the time before main. Go initialises this one first because its path sorts first.
package translations

import (
	"os"
	"path/filepath"
	"slices"

	"k8s.io/kubectl/pkg/util/i18n"
)

func init() {
	if filepath.Base(os.Args[0]) != "kubectl" && !slices.Contains(os.Args, "kubectl") {
		_ = i18n.SetLoadTranslationsFunc(func() error { return nil }) // if it is too late, only time is lost
	}
}
