// Package etcdclient silences the API server's etcd client, which would write
// JSON of its own to standard error for every retry. What fails in the end is
// logged by its caller. The client's logger is made as its package initialises,
// and Go initialises this one first because its path sorts first.
package etcdclient

import "go.etcd.io/etcd/client/pkg/v3/logutil"

func init() { logutil.DefaultZapLoggerConfig.OutputPaths = nil }
