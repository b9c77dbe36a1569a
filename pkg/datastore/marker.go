package datastore

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/lite/lite/pkg/atomicfile"
)

// marker is the record, beside the database, of how it was last left. That it
// exists at all says that the database once held a commit.
type marker struct {
	// Revision was on disk when the marker was written.
	Revision int64 `json:"revision"`
	// Open is the sync mode of a store that has not closed yet. While it is
	// set, the WAL is never empty.
	Open Sync `json:"open,omitempty"`
	// Suspect asks for a thorough check at the next start.
	Suspect bool `json:"suspect,omitempty"`
}

// readMarker returns nil if there is no marker.
func readMarker(path string) (*marker, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the datastore's marker: %w", err)
	}
	var m marker
	if json.Unmarshal(data, &m) != nil {
		// A damaged marker still proves that there was a database.
		return &marker{Suspect: true}, nil
	}
	return &m, nil
}

func (m marker) write(path string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), 0o600)
}
