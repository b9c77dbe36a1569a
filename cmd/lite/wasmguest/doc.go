// Package wasmguest makes lite one of the processes of a WebAssembly container
// when it is started by such a name. Like cniplugin it runs from init, so
// these processes spend no time or memory on Kubernetes' packages.
package wasmguest
