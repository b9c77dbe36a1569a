// Package wasmmonitor makes lite a WebAssembly container's monitor when it is started by that name.
// It is apart from wasmguest, whose imports would make it start later.
package wasmmonitor
