package offline

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/hostfs"
)

const (
	// queryFile is written after a query's objects, and says that they are all there.
	queryFile = "query"
	// flushAfter gathers a burst of changes into one write.
	flushAfter = time.Second
	retryAfter = 10 * time.Second
)

// change has yet to be written.
type change struct {
	query
	files files
	// whole means that files are all of the query's objects.
	whole bool
}

// store has a directory for each query, and in that a file for each object. It keeps none of them in memory.
type store struct {
	Options
	// disk is held while the files are read or written.
	disk   sync.Mutex
	onPods func(map[string]netip.Addr) error

	mu      sync.Mutex
	pending map[string]*change
	paging  map[string]files
	watches map[string]int
	erased  map[string]bool
	// tokens are newer than their files.
	tokens  files
	timer   *time.Timer
	failure error
}

func newStore(o Options) *store {
	return &store{
		Options: o, pending: map[string]*change{}, paging: map[string]files{}, watches: map[string]int{}, erased: map[string]bool{},
		tokens: files{},
	}
}

func (s *store) path(elem ...string) string {
	return filepath.Join(append([]string{s.Dir}, elem...)...)
}

func (s *store) replace(q query, objects files) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[q.ID] = &change{q, objects, true}
	delete(s.erased, q.ID)
	s.flushIn(flushAfter)
}

func (s *store) update(q query, objects files) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.pending[q.ID]; earlier != nil {
		maps.Copy(earlier.files, objects)
	} else {
		s.pending[q.ID] = &change{q, objects, false}
	}
	s.flushIn(flushAfter)
}

func (s *store) watching(q query, more int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches[q.ID] += more; s.watches[q.ID] == 0 {
		delete(s.watches, q.ID)
		if q.Name != "" {
			s.flushIn(flushAfter) // it may be needed no more
		}
	}
}

// flushIn needs mu.
func (s *store) flushIn(wait time.Duration) {
	if s.timer == nil {
		s.timer = time.AfterFunc(wait, s.Flush)
	}
}

// Flush writes what has changed, unless the pods are stopped.
func (s *store) Flush() {
	s.disk.Lock()
	defer s.disk.Unlock()
	paused := s.Paused()
	s.mu.Lock()
	changes := s.pending
	if s.timer = nil; paused {
		s.flushIn(flushAfter)
		s.mu.Unlock()
		return
	}
	s.pending = map[string]*change{}
	s.mu.Unlock()
	var failure error
	for id, c := range changes {
		if err := s.write(c); err != nil {
			failure = err
		} else {
			delete(changes, id)
		}
	}
	failure = errors.Join(failure, s.tidy())

	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = failure
	for id, c := range changes {
		if later := s.pending[id]; later == nil || !later.whole {
			if s.pending[id] = c; later != nil {
				maps.Copy(c.files, later.files)
			}
		}
		s.flushIn(retryAfter)
	}
}

func (s *store) write(c *change) error {
	if _, complete := s.readQuery(c.ID); !complete && !c.whole {
		return nil
	}
	if err := atomicfile.MkdirAll(s.path(c.ID), 0o700); err != nil {
		return err
	}
	if c.whole {
		for _, name := range s.names(c.ID) {
			if _, kept := c.files[name]; !kept {
				c.files[name] = nil
			}
		}
	}
	removed := false
	for name, data := range c.files {
		var err error
		if data == nil {
			removed, err = true, hostfs.Remove(s.path(c.ID, name))
		} else {
			err = atomicfile.Write(s.path(c.ID, name), data, 0o600)
		}
		if err != nil {
			return err
		}
	}
	if removed {
		if err := atomicfile.Sync(s.path(c.ID)); err != nil {
			return err
		}
	}
	if !c.whole {
		return nil
	}
	return atomicfile.WriteJSON(s.path(c.ID, queryFile), c.query)
}

// names lists the objects' files in a directory. One that cannot be read has none.
func (s *store) names(dir string) (names []string) {
	entries, _ := os.ReadDir(s.path(dir))
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".json") {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (s *store) readQuery(id string) (q query, complete bool) {
	data, err := os.ReadFile(s.path(id, queryFile))
	q.ID = id
	return q, err == nil && json.Unmarshal(data, &q) == nil
}

func (s *store) has(q query) bool {
	s.Flush()
	_, complete := s.readQuery(q.ID)
	return complete
}

// list is nil unless every object can be read. Given half a list, the kubelet would take the other pods for deleted.
func (s *store) list(q query) []byte {
	s.Flush()
	s.disk.Lock()
	defer s.disk.Unlock()
	q, complete := s.readQuery(q.ID)
	if !complete {
		return nil
	}
	all := metav1.List{
		TypeMeta: metav1.TypeMeta{APIVersion: q.APIVersion, Kind: q.Kind}, ListMeta: metav1.ListMeta{ResourceVersion: replayed},
	}
	for _, name := range s.names(q.ID) {
		data, err := os.ReadFile(s.path(q.ID, name))
		if err != nil || !json.Valid(data) {
			return nil
		}
		all.Items = append(all.Items, runtime.RawExtension{Raw: data})
	}
	data, _ := json.Marshal(all) // its parts are valid
	return data
}

func (s *store) object(q query, name string) []byte {
	data, err := os.ReadFile(s.path(q.ID, name))
	if err != nil {
		return nil
	}
	return data
}

// erase is for a node that the cluster no longer accepts, which must not start the pods that it once had.
func (s *store) erase() {
	s.disk.Lock()
	defer s.disk.Unlock()
	entries, _ := os.ReadDir(s.Dir)
	err := os.RemoveAll(s.Dir)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		s.erased[entry.Name()] = true
	}
	for id := range s.pending {
		s.erased[id] = true
	}
	s.pending, s.tokens, s.failure = map[string]*change{}, files{}, err
}

// wasErased reports, once, that a client has to list again for there to be a record.
func (s *store) wasErased(q query) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.erased, q.ID)
	return s.erased[q.ID]
}

// Problems is for `lite status`.
func (s *store) Problems() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil {
		return nil
	}
	return []string{
		fmt.Sprintf("after a boot with no server, this node would start its pods from old records: %v: check its disk", s.failure),
	}
}
