//go:build linux

package component

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	engine "github.com/samyfodil/wazy/component"

	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// payload is a case's. Without a field, it is dropped when it is lifted, and empty when it is lowered.
type payload struct {
	codec
	field []int
}

func (t typeTable) variant(cases []engine.VariantCase, goType reflect.Type) (codec, error) {
	names, payloads := make([]string, len(cases)), make([]payload, len(cases))
	nameIn := func(value reflect.Value) reflect.Value { return value }
	for i, c := range cases {
		names[i] = c.Name
	}
	if goType.Kind() == reflect.Struct {
		nameIn = func(value reflect.Value) reflect.Value { return value.Field(0) }
		for _, field := range reflect.VisibleFields(goType)[1:] {
			i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(strings.ReplaceAll(name, "-", ""), field.Name) })
			if i < 0 || cases[i].Type == nil {
				return codec{}, mismatch(goType)
			}
			inner, err := t.codec(cases[i].Type, field.Type, nested)
			if err != nil {
				return codec{}, err
			}
			payloads[i] = payload{inner, field.Index}
		}
	}
	return codec{
		lift: func(s *state, from engine.Value, into reflect.Value) {
			value := from.(engine.VariantValue)
			nameIn(into).SetString(names[value.Disc])
			if p := payloads[value.Disc]; p.field != nil {
				p.lift(s, value.Payload, into.FieldByIndex(p.field))
			}
		},
		lower: func(s *state, from reflect.Value) engine.Value {
			i := indexOf(names, nameIn(from).String())
			if p := payloads[i]; p.field != nil {
				return engine.VariantValue{Disc: i, Payload: p.lower(s, from.FieldByIndex(p.field))}
			}
			return engine.VariantValue{Disc: i, Payload: t.empty(cases[i].Type)}
		},
	}, nil
}

// empty is enough for the details of WASI's errors, which are options, and records of options.
func (t typeTable) empty(ref *engine.TypeRef) engine.Value {
	if ref == nil {
		return nil
	}
	if record, isRecord := t.describe(ref).(engine.RecordDesc); isRecord {
		return make([]engine.Value, len(record.Fields))
	}
	return nil
}

// arms are a result's two.
type arms struct{ ok, failure codec }

func (t typeTable) arms(desc engine.ResultDesc, okType, errorType reflect.Type) (arms, error) {
	// One without a payload has only its place to go by.
	arm := func(ref *engine.TypeRef, goType, bare reflect.Type, lift func(*state, engine.Value, reflect.Value)) (codec, error) {
		switch {
		case ref != nil:
			return t.codec(ref, goType, nested)
		case goType != bare:
			return codec{}, mismatch(goType)
		}
		return codec{lift: lift, lower: func(*state, reflect.Value) engine.Value { return nil }}, nil
	}
	ok, okErr := arm(desc.Ok, okType, reflect.TypeFor[wasi.Unit](), func(*state, engine.Value, reflect.Value) {})
	failure, err := arm(desc.Err, errorType, reflect.TypeFor[wasi.Failed](), func(_ *state, _ engine.Value, into reflect.Value) {
		into.SetBool(true)
	})
	return arms{ok, failure}, cmp.Or(okErr, err)
}

func (a arms) lower(s *state, value, failure reflect.Value) engine.Value {
	if failure.IsZero() {
		return engine.ResultValue{Payload: a.ok.lower(s, value)}
	}
	return engine.ResultValue{IsErr: true, Payload: a.failure.lower(s, failure)}
}

func (t typeTable) result(desc engine.ResultDesc, goType reflect.Type) (codec, error) {
	a, err := t.arms(desc, goType.Field(0).Type, goType.Field(1).Type)
	return codec{
		lift: func(s *state, from engine.Value, into reflect.Value) {
			if result := from.(engine.ResultValue); result.IsErr {
				a.failure.lift(s, result.Payload, into.Field(1))
			} else {
				a.ok.lift(s, result.Payload, into.Field(0))
			}
		},
		lower: func(s *state, from reflect.Value) engine.Value { return a.lower(s, from.Field(0), from.Field(1)) },
	}, err
}
