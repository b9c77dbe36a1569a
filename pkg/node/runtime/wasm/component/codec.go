//go:build linux

package component

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	engine "github.com/samyfodil/wazy/component"
)

// codec converts between the engine's values of one WIT type and a Go type, by the rules of wasi.Function.
type codec struct {
	lift  func(s *state, from engine.Value, into reflect.Value)
	lower func(s *state, from reflect.Value) engine.Value
}

// depth matters for handles: the engine itself looks up those that are a whole parameter or result.
type depth bool

const outermost, nested depth = true, false

type typeTable struct{ resolve engine.Resolver }

func (t typeTable) describe(ref *engine.TypeRef) engine.TypeDesc {
	if ref.TypeIndex == nil {
		return engine.PrimitiveDesc{Prim: ref.Primitive}
	}
	return t.resolve(*ref.TypeIndex)
}

func (t typeTable) codec(ref *engine.TypeRef, goType reflect.Type, d depth) (codec, error) {
	kind := goType.Kind()
	switch desc := t.describe(ref).(type) {
	case engine.PrimitiveDesc:
		if strings.Replace(desc.Prim, "u", "uint", 1) == kind.String() {
			return primitive(kind), nil
		}
	case engine.FlagsDesc:
		if kind == reflect.Uint32 {
			return primitive(kind), nil
		}
	case engine.EnumDesc:
		if kind == reflect.String {
			return enum(desc.Cases), nil
		}
	case engine.OwnDesc:
		if kind == reflect.Pointer {
			return handle(desc.ResourceType, true, d), nil
		}
	case engine.BorrowDesc:
		if kind == reflect.Pointer {
			return handle(desc.ResourceType, false, d), nil
		}
	case engine.OptionDesc:
		if kind == reflect.Pointer {
			return t.option(&desc.Element, goType)
		}
	case engine.ListDesc:
		if kind == reflect.Slice {
			return t.list(&desc.Element, goType)
		}
	case engine.TupleDesc:
		return t.product(desc.Elements, goType)
	case engine.RecordDesc:
		var elements []engine.TypeRef
		for _, field := range desc.Fields {
			elements = append(elements, field.Type)
		}
		return t.product(elements, goType)
	case engine.VariantDesc:
		if kind == reflect.String || kind == reflect.Struct && goType.NumField() > 0 && goType.Field(0).Name == "Case" {
			return t.variant(desc.Cases, goType)
		}
	case engine.ResultDesc:
		if kind == reflect.Struct && goType.NumField() == 2 {
			return t.result(desc, goType)
		}
	}
	return codec{}, mismatch(goType)
}

func mismatch(goType reflect.Type) error { return fmt.Errorf("a type is not lite's %s", goType) }

// primitive is for bool, string and the unsigned integers. WASI 0.2 has no others.
func primitive(kind reflect.Kind) codec {
	return codec{
		lift: func(_ *state, from engine.Value, into reflect.Value) {
			into.Set(reflect.ValueOf(from).Convert(into.Type()))
		},
		lower: func(_ *state, from reflect.Value) engine.Value {
			switch kind {
			case reflect.Bool:
				return from.Bool()
			case reflect.String:
				return strings.ToValidUTF8(from.String(), "\uFFFD")
			case reflect.Uint64:
				return from.Uint()
			}
			return uint32(from.Uint())
		},
	}
}

func indexOf(cases []string, name string) uint32 {
	i := slices.Index(cases, name)
	if i < 0 {
		panic(fmt.Errorf("the component knows no case %q", name))
	}
	return uint32(i)
}

func enum(cases []string) codec {
	return codec{
		lift:  func(_ *state, from engine.Value, into reflect.Value) { into.SetString(cases[from.(uint32)]) },
		lower: func(_ *state, from reflect.Value) engine.Value { return indexOf(cases, from.String()) },
	}
}

func handle(tag uint32, owned bool, d depth) codec {
	return codec{
		lift: func(s *state, from engine.Value, into reflect.Value) {
			id, err := from.(uint32), error(nil)
			if d == nested && owned {
				id, err = s.handles.TakeOwn(tag, id)
			} else if d == nested {
				id, err = s.handles.Rep(tag, id)
			}
			if err != nil {
				panic(err)
			}
			into.Set(reflect.ValueOf(s.resources[id]))
			if owned {
				delete(s.resources, id)
			}
		},
		lower: func(s *state, from reflect.Value) engine.Value {
			if d == nested {
				return s.handles.NewOwn(tag, s.add(from.Interface()))
			}
			return s.add(from.Interface())
		},
	}
}

// option needs no second pointer for a resource.
func (t typeTable) option(element *engine.TypeRef, goType reflect.Type) (codec, error) {
	_, isResource := t.describe(element).(engine.OwnDesc)
	inner := goType
	if !isResource {
		inner = goType.Elem()
	}
	some, err := t.codec(element, inner, nested)
	return codec{
		lift: func(s *state, from engine.Value, into reflect.Value) {
			if from == nil {
				return
			}
			if !isResource {
				into.Set(reflect.New(inner))
				into = into.Elem()
			}
			some.lift(s, from, into)
		},
		lower: func(s *state, from reflect.Value) engine.Value {
			switch {
			case from.IsNil():
				return nil
			case isResource:
				return some.lower(s, from)
			}
			return some.lower(s, from.Elem())
		},
	}, err
}

func (t typeTable) list(element *engine.TypeRef, goType reflect.Type) (codec, error) {
	each, err := t.codec(element, goType.Elem(), nested)
	if goType == reflect.TypeFor[[]byte]() {
		return codec{
			lift:  func(_ *state, from engine.Value, into reflect.Value) { into.SetBytes(bytes.Clone(from.([]byte))) },
			lower: func(_ *state, from reflect.Value) engine.Value { return from.Bytes() },
		}, err
	}
	return codec{
		lift: func(s *state, from engine.Value, into reflect.Value) {
			items := from.([]engine.Value)
			into.Set(reflect.MakeSlice(goType, len(items), len(items)))
			for i, item := range items {
				each.lift(s, item, into.Index(i))
			}
		},
		lower: func(s *state, from reflect.Value) engine.Value {
			items := make([]engine.Value, from.Len())
			for i := range items {
				items[i] = each.lower(s, from.Index(i))
			}
			return items
		},
	}, err
}

// product is for a record or a tuple.
func (t typeTable) product(elements []engine.TypeRef, goType reflect.Type) (codec, error) {
	var at func(reflect.Value, int) reflect.Value
	switch {
	case goType.Kind() == reflect.Array && goType.Len() == len(elements):
		at = reflect.Value.Index
	case goType.Kind() == reflect.Struct && goType.NumField() == len(elements):
		at = reflect.Value.Field
	default:
		return codec{}, mismatch(goType)
	}
	parts := make([]codec, len(elements))
	for i := range parts {
		var err error
		parts[i], err = t.codec(&elements[i], at(reflect.Zero(goType), i).Type(), nested)
		if err != nil {
			return codec{}, err
		}
	}
	return codec{
		lift: func(s *state, from engine.Value, into reflect.Value) {
			for i, value := range from.([]engine.Value) {
				parts[i].lift(s, value, at(into, i))
			}
		},
		lower: func(s *state, from reflect.Value) engine.Value {
			values := make([]engine.Value, len(parts))
			for i, part := range parts {
				values[i] = part.lower(s, at(from, i))
			}
			return values
		},
	}, nil
}
