package rollout

import (
	"cmp"
	"slices"
	"strings"
)

// seen is what a workload's pods were last started with.
type seen struct {
	// Key tells which key the sums of Configs were made with.
	Key     string            `json:"key,omitempty"`
	Configs map[string]string `json:"configs,omitempty"`
	Images  map[string]string `json:"images,omitempty"`
}

// filePrefix marks the ID of an image of the images directory, where any other has its digest in the registry.
const filePrefix = "file:"

// absent is the sum of what is optional and missing.
const absent = "absent"

// observed is how things are. What cannot be told now has an empty value.
type observed struct {
	seen
	// started holds the configs and images that have not changed since the pod template last did, so that its new pods have them.
	started map[string]bool
}

// decision is what a workload should have.
type decision struct {
	seen seen
	pins map[string]string
	// causes name what it is rolled for, if it is.
	causes []string
}

// decide rolls only for what it has seen before with another value, so neither opting in nor a restart does.
func decide(before seen, pins map[string]string, now observed) decision {
	d := decision{seen: seen{Key: now.Key, Configs: map[string]string{}, Images: map[string]string{}}, pins: map[string]string{}}
	if before.Key != now.Key {
		before.Configs = nil
	}
	for name, sum := range now.Configs {
		if was := before.Configs[name]; sum != "" && was != "" && sum != was && !now.started[name] {
			d.causes = append(d.causes, name)
		}
		if sum = cmp.Or(sum, before.Configs[name]); sum != "" {
			d.seen.Configs[name] = sum
		}
	}
	for image, id := range now.Images {
		was, pin := before.Images[image], pins[image]
		isFile, wasFile := strings.HasPrefix(id, filePrefix), strings.HasPrefix(was, filePrefix)
		switch {
		case id == "":
			id = was
		case isFile && (was != "" && was != id && !now.started[image] || pin != ""):
			d.causes, pin = append(d.causes, "the image "+image), ""
		case !isFile && !wasFile && cmp.Or(was, pin, id) != id:
			d.causes, pin = append(d.causes, "the image "+image), id
		}
		if id != "" {
			d.seen.Images[image] = id
		}
		if pin != "" {
			d.pins[image] = pin
		}
	}
	slices.Sort(d.causes)
	// The pin of an image that has left the template does no harm, and to drop it by itself would be a second rollout.
	if len(d.causes) == 0 && now.Images != nil {
		d.pins = pins
	}
	return d
}
