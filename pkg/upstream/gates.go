package upstream

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/util/compatibility"

	"github.com/lite/lite/pkg/config"
)

// SetFeatureGates makes the feature gates take effect, once every component's
// flags are applied. One process has one set of gates, so a gate given to one
// component holds for all, and two values for it are refused.
func SetFeatureGates(args ...[]config.Arg) error {
	values := map[string]string{}
	var errs []error
	for _, arg := range slices.Concat(args...) {
		if arg.Name != "feature-gates" {
			continue
		}
		for pair := range strings.SplitSeq(strings.TrimPrefix(arg.Value, "kube:"), ",") {
			gate, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
			if earlier, ok := values[gate]; ok && !strings.EqualFold(earlier, value) {
				errs = append(errs, fmt.Errorf("%s is both %s and %s, and all components share one set of gates: keep one",
					gate, earlier, value))
			}
			values[gate] = value
		}
	}
	return errors.Join(append(errs, compatibility.DefaultComponentGlobalsRegistry.Set())...)
}
