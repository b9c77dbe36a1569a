package sqlite

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"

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
	// Loss tells of lost writes until someone acknowledges it.
	Loss string `json:"loss,omitempty"`
	// Restored is set from an automatic restore until the next start.
	Restored bool `json:"restored,omitempty"`
}

// withLoss keeps the first notice that is unacknowledged, and the latest.
func (m marker) withLoss(loss string) marker {
	const joint = "; later, "
	if first, _, _ := strings.Cut(m.Loss, joint); first != "" && first != loss {
		loss = first + joint + loss
	}
	m.Loss = loss
	return m
}

// openMarker is the marker of an open store.
type openMarker struct {
	opts    Options
	writing sync.Mutex
	current atomic.Pointer[marker]
}

func (o *openMarker) loss() string { return o.current.Load().Loss }

func (o *openMarker) update(change func(*marker)) error {
	o.writing.Lock()
	defer o.writing.Unlock()
	m := *o.current.Load()
	change(&m)
	err := m.save(o.opts)
	if err == nil {
		o.current.Store(&m)
	}
	return err
}

// Acknowledge clears the notice of lost writes, and returns it.
func (s *Store) Acknowledge() (loss string, err error) {
	err = s.marker.update(func(m *marker) { loss, m.Loss = m.Loss, "" })
	return loss, err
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

// save draws on the reserve if it must.
func (m marker) save(o Options) error {
	err := atomicfile.WriteJSON(o.Marker, m)
	if diskFull(err) && reserveOf(o).release(smallLoan) {
		err = atomicfile.WriteJSON(o.Marker, m)
	}
	return err
}
