package merge

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/lite/lite/pkg/manifest/parse"
)

// Situation is what decides which of a file's fields are left to others.
type Situation struct {
	// Repair says that this very text has been applied before.
	Repair bool
	// Autoscaled says that a HorizontalPodAutoscaler names the object.
	Autoscaled bool
	Now        time.Time
}

// Yield changes a file's object so that applying it leaves alone what others rightly fill in.
func Yield(declared map[string]any, live *unstructured.Unstructured, s Situation) {
	root := place{want: declared, have: live.Object, owners: ownersFor(declared, live)}
	for _, path := range ignoredBy(declared) {
		root.visit(path, place.leave)
	}
	for _, path := range caBundles {
		root.visit(path, func(p place, name string) {
			o, filled := p.owners.field(name), p.have[name] != nil
			if filled && !o.lite.any() && (!holdsValidCertificate(p.want[name], s.Now) || s.Repair && o.byController()) {
				p.leave(name)
			}
		})
	}
	root.leavePlaceholders()
	if s.Autoscaled {
		root.visit(parse.FieldPath{{Name: "spec"}, {Name: "replicas"}}, leaveReplicas)
	}
	if live.GetKind() == parse.Volume.Kind {
		// The reference gains the claim's UID when the two are bound.
		if phase, _, _ := unstructured.NestedString(live.Object, "status", "phase"); phase != "Released" {
			root.visit(parse.FieldPath{{Name: "spec"}, {Name: "claimRef"}}, func(p place, name string) {
				if p.want[name] != nil && contains(p.have[name], p.want[name]) {
					p.leave(name)
				}
			})
		}
	}
}

var caBundles, _ = parse.ParseFieldPaths("webhooks[*].clientConfig.caBundle spec.conversion.webhook.clientConfig.caBundle spec.caBundle")

// holdsValidCertificate tells a bundle from a placeholder, which is a line end, a word or an expired certificate.
func holdsValidCertificate(bundle any, now time.Time) bool {
	encoded, _ := bundle.(string)
	rest, _ := base64.StdEncoding.DecodeString(encoded) // Then it holds none.
	for {
		var block *pem.Block
		block, rest = pem.Decode(rest)
		if block == nil {
			return false
		}
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && now.After(c.NotBefore) && now.Before(c.NotAfter) {
			return true
		}
	}
}

// leaveReplicas is for a workload with an autoscaler. Zero replicas turn that off, so they are the file's to ask for.
func leaveReplicas(p place, name string) {
	const none = int64(0)
	switch o := p.owners.field(name); {
	case p.want[name] == none, p.have[name] == none && !o.byController():
	case p.want[name] == nil || !o.applied():
		p.leave(name)
	}
}

// place is one mapping, in the file and in the cluster.
type place struct {
	want, have map[string]any
	owners     owners
	// inWhole is set inside a value that is owned as a whole.
	inWhole bool
}

// leave keeps a field as it is in the cluster. The file must still name what only lite holds there, or that would go.
func (p place) leave(name string) {
	kept := p.have[name]
	if !p.inWhole {
		kept = applied(kept, p.owners.field(name))
	}
	p.want[name] = kept
	if kept == nil {
		delete(p.want, name)
	}
}

// applied returns the part of a value that lite owns or takes over.
func applied(have any, o owners) any {
	fields, isMap := have.(map[string]any)
	switch {
	case !o.applied():
		return nil
	case !isMap || o.whole():
		return have
	}
	kept := map[string]any{}
	for name, v := range fields {
		v = applied(v, o.field(name))
		if v != nil {
			kept[name] = v
		}
	}
	return kept
}

// leavePlaceholders leaves what a controller has put where the file has an empty text, or a webhook no rules.
func (p place) leavePlaceholders() {
	for name, v := range p.want {
		noRules := name == "rules" && p.want["clientConfig"] != nil && reflect.DeepEqual(v, []any{})
		if (v == "" || noRules) && p.owners.field(name).byController() {
			p.leave(name)
		}
		for _, child := range p.children(name, parse.Step{Name: "*"}) {
			child.leavePlaceholders()
		}
	}
}

// visit calls act for each field that a path names.
func (p place) visit(path parse.FieldPath, act func(p place, name string)) {
	names := []string{path[0].Name}
	if path[0].Name == "*" {
		names = slices.AppendSeq(slices.Collect(maps.Keys(p.want)), maps.Keys(p.have))
	}
	for _, name := range names {
		if len(path) == 1 {
			act(p, name)
			continue
		}
		rest := path[1:]
		if _, isList := p.want[name].([]any); isList {
			rest = path[2:]
		}
		for _, child := range p.children(name, path[1]) {
			if len(rest) == 0 {
				child.visit(parse.FieldPath{{Name: "*"}}, act)
			} else {
				child.visit(rest, act)
			}
		}
	}
}

// children returns the mapping in a field, or those of its list that selector picks, if the cluster has them too.
func (p place) children(name string, selector parse.Step) (places []place) {
	o := p.owners.field(name)
	add := func(want, have any, owners owners) {
		wantFields, _ := want.(map[string]any)
		if haveFields, _ := have.(map[string]any); wantFields != nil && haveFields != nil {
			places = append(places, place{wantFields, haveFields, owners, p.inWhole || o.whole()})
		}
	}
	add(p.want[name], p.have[name], o)
	want, _ := p.want[name].([]any)
	have, _ := p.have[name].([]any)
	paired := pair(want, have, o)
	for i, item := range want {
		switch {
		case !selects(selector, i, item):
		case paired.steps == nil && i < len(have):
			add(item, have[i], owners{})
		case paired.steps != nil && paired.live[i] >= 0:
			add(item, have[paired.live[i]], o.at(paired.steps[paired.live[i]]))
		}
	}
	return places
}
