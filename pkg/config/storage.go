package config

import "time"

// Storage holds the settings of the local node's volumes.
type Storage struct {
	Path string
	// TrashRetention is how long the data of a deleted volume is kept. Zero erases it at once.
	TrashRetention time.Duration
}

func storageSettings() []Setting {
	return []Setting{
		scalar("default-local-storage-path", "`DIR` that the local node makes volumes in (default: <data-dir>/storage)",
			pathOf[string](), func(c *Config) *string { return &c.Storage.Path }),
		scalar("volume-trash-retention", "`DURATION` for which the data of a deleted volume is kept; 0 erases it at once",
			period(true), func(c *Config) *time.Duration { return &c.Storage.TrashRetention }),
	}
}
