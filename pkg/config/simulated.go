package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// SimulatedNode is one value of --simulated-node.
type SimulatedNode struct {
	Name   string
	Labels map[string]string
	Taints []corev1.Taint

	text string
}

var simulatedNode = codec[SimulatedNode]{parse: parseSimulatedNode, format: func(n SimulatedNode) string { return n.text }}

func parseSimulatedNode(text, _ string) (SimulatedNode, error) {
	items := strings.Split(text, ",")
	node := SimulatedNode{Name: items[0], Labels: map[string]string{}, text: text}
	if len(validation.IsDNS1123Subdomain(node.Name))+len(validation.IsValidLabelValue(node.Name)) > 0 {
		return node, errors.New("does not start with a node's name, as a,zone=east,disk=ssd,dedicated=db:NoSchedule does")
	}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for _, item := range items[1:] {
		pair, effect, isTaint := strings.Cut(item, ":")
		key, value, hasValue := strings.Cut(pair, "=")
		if key == "zone" && !isTaint {
			key = corev1.LabelTopologyZone
		}
		_, labelled := node.Labels[key]
		taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
		switch {
		case len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 || !isTaint && !hasValue:
			return node, fmt.Errorf("has %q, which is neither a label, KEY=VALUE, nor a taint, KEY=VALUE:EFFECT", item)
		case isTaint && !slices.Contains(effects, taint.Effect):
			return node, fmt.Errorf("has a taint with the effect %q: use NoSchedule, PreferNoSchedule or NoExecute", effect)
		case isTaint && slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }):
			return node, fmt.Errorf("has the taint %s:%s twice", key, effect)
		case isTaint:
			node.Taints = append(node.Taints, taint)
		case labelled:
			return node, fmt.Errorf("has the label %s twice: give each node its own --simulated-node", key)
		default:
			node.Labels[key] = value
		}
	}
	return node, nil
}

func (c Config) validateSimulatedNodes(p *Problems) {
	if len(c.SimulatedNodes) > 0 && c.Node != NodeSimulated {
		p.Errorf("simulated-node: node is %s: set it to simulated", c.Node)
	}
	for i, node := range c.SimulatedNodes {
		if slices.ContainsFunc(c.SimulatedNodes[:i], func(other SimulatedNode) bool { return other.Name == node.Name }) {
			p.Errorf("simulated-node: %s is named twice: give each node once, with all its labels and taints", node.Name)
		}
	}
}
