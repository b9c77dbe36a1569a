package rollout

import "testing"

func TestDecide(t *testing.T) {
	type m = map[string]string
	configs := func(key, sum string) seen { return seen{Key: key, Configs: m{"c": sum}} }
	images := func(id string) seen { return seen{Images: m{"i": id}} }
	for name, c := range map[string]struct {
		before, now, after seen
		pin, pinAfter      string
		started, rolls     bool
	}{
		"opting in":                  {now: configs("k", "1"), after: configs("k", "1")},
		"a restart":                  {before: configs("k", "1"), now: configs("k", "1"), after: configs("k", "1")},
		"a change":                   {before: configs("k", "1"), now: configs("k", "2"), after: configs("k", "2"), rolls: true},
		"a change with the template": {before: configs("k", "1"), now: configs("k", "2"), after: configs("k", "2"), started: true},
		"a needed config is deleted": {before: configs("k", "1"), now: configs("k", ""), after: configs("k", "1")},
		"an optional config appears": {before: configs("k", absent), now: configs("k", "1"), after: configs("k", "1"), rolls: true},
		"the key is lost":            {before: configs("k", "1"), now: configs("l", "2"), after: configs("l", "2")},
		"a first digest":             {now: images("a"), after: images("a")},
		"a new digest":               {before: images("a"), now: images("b"), after: images("b"), pinAfter: "b", rolls: true},
		"the registry is away":       {before: images("b"), now: images(""), after: images("b"), pin: "b", pinAfter: "b"},
		"an old pin comes into use":  {now: images("b"), after: images("b"), pin: "a", pinAfter: "b", rolls: true},
		"a new file":                 {before: images("file:a"), now: images("file:b"), after: images("file:b"), rolls: true},
		"a file with the template":   {before: images("file:a"), now: images("file:b"), after: images("file:b"), started: true},
		"a file overrides a pin":     {before: images("a"), now: images("file:b"), after: images("file:b"), pin: "a", rolls: true},
		"the file is removed":        {before: images("file:a"), now: images("b"), after: images("b")},
		"opting out":                 {before: images("a"), pin: "a"},
	} {
		pins := m{}
		if c.pin != "" {
			pins["i"] = c.pin
		}
		d := decide(c.before, pins, observed{c.now, map[string]bool{"c": c.started, "i": c.started}})
		if encode(d.seen) != encode(c.after) || d.pins["i"] != c.pinAfter || len(d.causes) > 0 != c.rolls {
			t.Errorf("%s: got %+v", name, d)
		}
		if again := decide(d.seen, d.pins, observed{seen: c.now}); len(again.causes) > 0 {
			t.Errorf("%s: it rolls a second time", name)
		}
	}
}

func TestASumNeedsTheKeyAndTheName(t *testing.T) {
	sum := func(key, name string) string {
		return (&configs{key: []byte(key)}).sum(name, nil, map[string][]byte{"pin": []byte("1234")})
	}
	if sum("a", "x") == sum("b", "x") || sum("a", "x") == sum("a", "y") {
		t.Error("a guess could be tried")
	}
}
