package config

import "github.com/lite/lite/pkg/datadir"

// Datastore holds the settings of the datastore and its backups.
type Datastore struct{}

func defaultDatastore() Datastore { return Datastore{} }

// datastoreSettings are built like those in settings.go.
func datastoreSettings() []Setting { return nil }

// complete fills in the paths that follow from the data directory.
func (d *Datastore) complete(datadir.Dir) {}

func (d Datastore) validate(*Problems) {}
