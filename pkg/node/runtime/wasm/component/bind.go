//go:build linux

package component

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	engine "github.com/samyfodil/wazy/component"
	"github.com/samyfodil/wazy/component/wit"

	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// state is one instance's. Its calls find it in their context.
type state struct {
	host    *wasi.Host
	handles *engine.HandleTable
	// resources are the host's values that the instance holds.
	resources map[uint32]any
	last      uint32
	// ended is why a function has ended the instance.
	ended error
}

type stateKey struct{}

func (s *state) add(resource any) uint32 {
	for s.last++; s.last == 0 || s.resources[s.last] != nil; {
		s.last++
	}
	s.resources[s.last] = resource
	return s.last
}

func (s *state) drop(id uint32) {
	if dropper, ok := s.resources[id].(wasi.Dropper); ok {
		dropper.Drop()
	}
	delete(s.resources, id)
}

func (s *state) dropAll() {
	for id := range s.resources {
		s.drop(id)
	}
}

func drop(ctx context.Context, id uint32) error {
	ctx.Value(stateKey{}).(*state).drop(id)
	return nil
}

// bind fails unless a function has the types with which the component imports it.
func bind(iface string, imported *wit.Func, tags wit.Tags, function wasi.Function) (engine.Option, error) {
	signature, err := imported.Signature(tags)
	if err != nil {
		return nil, err
	}
	types, callee := typeTable{signature.Types.Resolver()}, reflect.ValueOf(function)
	ins := slices.Collect(callee.Type().Ins())
	takesHost := len(ins) > 0 && ins[0] == reflect.TypeFor[*wasi.Host]()
	if takesHost {
		ins = ins[1:]
	}
	if len(ins) != len(signature.Desc.Params) || signature.Desc.Async {
		return nil, errors.New("it has other parameters")
	}
	parameters := make([]codec, len(ins))
	for i, parameter := range signature.Desc.Params {
		parameters[i], err = types.codec(&parameter.Type, ins[i], outermost)
		if err != nil {
			return nil, err
		}
	}
	lower, err := types.returns(signature.Desc.Results.Unnamed, slices.Collect(callee.Type().Outs()))
	if err != nil {
		return nil, err
	}

	call := func(ctx context.Context, arguments []engine.Value) (_ []engine.Value, err error) {
		s := ctx.Value(stateKey{}).(*state)
		defer func() {
			if cause := recover(); cause != nil {
				s.ended, _ = cause.(error)
				if s.ended == nil {
					s.ended = fmt.Errorf("%v", cause)
				}
				err = s.ended
			}
		}()
		values := make([]reflect.Value, 0, len(arguments)+1)
		if takesHost {
			values = append(values, reflect.ValueOf(s.host))
		}
		for i, argument := range arguments {
			value := reflect.New(ins[i]).Elem()
			parameters[i].lift(s, argument, value)
			values = append(values, value)
		}
		return lower(s, callee.Call(values)), nil
	}
	return engine.WithImportCustom(iface, imported.Name, call, signature.Desc, types.resolve), nil
}

// returns makes the function that turns a Go function's results into the import's.
func (t typeTable) returns(ref *engine.TypeRef, outs []reflect.Type) (func(*state, []reflect.Value) []engine.Value, error) {
	if ref == nil && len(outs) == 0 {
		return func(*state, []reflect.Value) []engine.Value { return nil }, nil
	}
	if ref == nil || len(outs) == 0 {
		return nil, errors.New("it has another result")
	}
	result, isResult := t.describe(ref).(engine.ResultDesc)
	if !isResult {
		only, err := t.codec(ref, outs[0], outermost)
		if len(outs) > 1 {
			err = errors.New("it has another result")
		}
		return func(s *state, values []reflect.Value) []engine.Value { return []engine.Value{only.lower(s, values[0])} }, err
	}
	if len(outs) == 1 {
		outs = []reflect.Type{reflect.TypeFor[wasi.Unit](), outs[0]}
	}
	arms, err := t.arms(result, outs[0], outs[1])
	return func(s *state, values []reflect.Value) []engine.Value {
		return []engine.Value{arms.lower(s, values[0], values[len(values)-1])}
	}, err
}
