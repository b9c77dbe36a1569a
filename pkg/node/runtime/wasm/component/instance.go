//go:build linux

package component

import (
	"cmp"
	"context"
	"errors"
	"slices"

	engine "github.com/samyfodil/wazy/component"

	"github.com/lite/lite/pkg/node/runtime/wasm/wasi"
)

// Instance is for one call at a time. Each ends when the Host's context does, which may be another for each.
type Instance struct {
	program *Program
	state   *state
	engine  *engine.Instance
}

// Instantiate compiles what is not in the cache, and runs the component's initializers.
func (p *Program) Instantiate(host *wasi.Host) (*Instance, error) {
	i := &Instance{program: p, state: &state{host: host, resources: map[uint32]any{}}}
	hook := engine.WithResourcesHook(func(handles *engine.HandleTable) { i.state.handles = handles })
	var err error
	i.engine, err = engine.Instantiate(i.context(), p.runtime, p.code, append(slices.Clip(p.options), hook)...)
	if err != nil {
		i.state.dropAll()
		return nil, i.cause(err)
	}
	return i, nil
}

func (i *Instance) context() context.Context {
	return context.WithValue(i.state.host.Context, stateKey{}, i.state)
}

// cause is a wasi.Exit if the instance has ended by its own choice.
func (i *Instance) cause(err error) error {
	if exit, hasExited := errors.AsType[wasi.Exit](i.state.ended); hasExited {
		return exit
	}
	if err == nil {
		return nil
	}
	return cmp.Or(i.state.host.Context.Err(), err)
}

// Run runs a command.
func (i *Instance) Run() error {
	results, err := i.engine.CallExport(i.context(), i.program.command, "run")
	if err == nil && slices.ContainsFunc(results, func(v engine.Value) bool { return v != engine.ResultValue{} }) {
		return wasi.Exit(1)
	}
	return i.cause(err)
}

// Handle answers one request. After an error, the instance cannot be used again.
func (i *Instance) Handle(exchange wasi.Exchange) error {
	handles := i.engine.ResourcesFor(i.program.handler)
	_, err := i.engine.CallExport(i.context(), i.program.handler, "handle",
		handles.NewOwn(i.program.byName["wasi:http/types#incoming-request"], i.state.add(exchange.Request)),
		handles.NewOwn(i.program.byName["wasi:http/types#response-outparam"], i.state.add(exchange.Outparam)))
	return i.cause(err)
}

// Close gives back all that the instance holds.
func (i *Instance) Close() {
	_ = i.engine.Close(context.WithoutCancel(i.context())) // it has only memory to give back
	i.state.dropAll()
}
