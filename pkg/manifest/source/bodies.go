package source

import (
	"errors"
	"slices"
	"sync"

	"github.com/lite/lite/pkg/manifest/parse"
)

// A file keeps at most windowSize bytes of its objects' JSON in memory, and all files together cacheSize.
// The rest is read again when it is needed, so memory does not grow with the manifests.
const (
	windowSize = 2 << 20
	cacheSize  = 8 << 20
)

// bodyCache knows the files that have JSON in memory, the oldest first. Its lock also lets only one file at a time be read
// again, and makes several objects of one file share a read.
var bodyCache struct {
	sync.Mutex
	contents []*Content
	size     int
}

// ErrChanged means that a file is no longer as it was read.
var ErrChanged = errors.New("the file changed while it was being applied")

// Body returns the JSON of Objects[i].
func (c *Content) Body(i int) ([]byte, error) {
	bodyCache.Lock()
	defer bodyCache.Unlock()
	object := &c.Objects[i]
	if c.bodies[object.Hash] == nil && c.reread != nil {
		c.keep(c.reread(object.Line))
	}
	if body := c.bodies[object.Hash]; body != nil {
		return body, nil
	}
	return nil, ErrChanged
}

// keep moves the JSON out of the objects, in place of what the file had in memory.
func (c *Content) keep(objects []parse.Object) {
	c.forget()
	c.bodies = map[string][]byte{}
	for i := range objects {
		if o := &objects[i]; o.JSON != nil {
			c.cached += len(o.JSON)
			c.bodies[o.Hash], o.JSON = o.JSON, nil
		}
	}
	if c.reread == nil {
		return
	}
	for len(bodyCache.contents) > 0 && bodyCache.size+c.cached > cacheSize {
		bodyCache.contents[0].forget()
	}
	bodyCache.contents, bodyCache.size = append(bodyCache.contents, c), bodyCache.size+c.cached
}

func (c *Content) forget() {
	if c.bodies == nil {
		return
	}
	if i := slices.Index(bodyCache.contents, c); i >= 0 {
		bodyCache.contents, bodyCache.size = slices.Delete(bodyCache.contents, i, i+1), bodyCache.size-c.cached
		c.bodies, c.cached = nil, 0
	}
}

// ForgetAllBut frees the JSON of every file that is not needed, those that have since changed included.
// It does nothing while a file is being read.
func ForgetAllBut(needed map[*Content]bool) {
	if !bodyCache.TryLock() {
		return
	}
	defer bodyCache.Unlock()
	for _, c := range slices.Clone(bodyCache.contents) {
		if !needed[c] {
			c.forget()
		}
	}
}
