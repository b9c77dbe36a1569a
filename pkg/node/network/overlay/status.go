//go:build linux

package overlay

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lite/lite/pkg/nodes"
)

// Reported lists the peers to which a node says that it has no path.
func Reported(node *corev1.Node) []string {
	return strings.FieldsFunc(node.Annotations[nodes.UnreachableAnnotation], func(r rune) bool { return r == ',' })
}

// Warnings words what a node cannot reach. It leaves out nodes that are not ready, as those are reported already.
func Warnings(from string, unreachable []string, all []*corev1.Node) (warnings []string) {
	var silent, keyless []string
	for _, node := range all {
		if !slices.Contains(unreachable, node.Name) || !nodes.IsReady(node) {
			continue
		} else if _, offered := offerOf(node); offered {
			silent = append(silent, node.Name)
		} else {
			keyless = append(keyless, node.Name)
		}
	}
	if silent != nil {
		warnings = append(warnings, fmt.Sprintf("pods on %s cannot reach those on %s, as WireGuard gets no answer: "+
			"open or forward UDP port %d to one node of each pair", from, strings.Join(silent, ", "), firstPort))
	}
	if keyless != nil {
		warnings = append(warnings, fmt.Sprintf("pods on %s cannot reach those on %s, where lite offers no WireGuard key: "+
			"upgrade it, or see `lite status` there", from, strings.Join(keyless, ", ")))
	}
	return warnings
}
