package config

// Shared reports whether other servers may use the datastore too.
func (d Datastore) Shared() bool { return false }
