package sqlite

import (
	"bytes"
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// volatileDisk follows what SQLite writes, and knows which of it was synced.
type volatileDisk struct {
	sync.Mutex
	names map[uintptr]string
	files map[string]*volatileFile
	// The file layer underneath has one table of methods for databases and one
	// for logs. They write in the same way.
	realOpen    uintptr
	realMethods sqlite3.Tsqlite3_io_methods
	methods     [2]sqlite3.Tsqlite3_io_methods
	// beforeSync runs with the disk locked, when the most is at stake.
	beforeSync func()
}

type volatileFile struct {
	synced  []byte
	pending []diskWrite
}

// A diskWrite without data is a truncation.
type diskWrite struct {
	offset int
	data   []byte
}

func (w diskWrite) onto(content []byte) []byte {
	if short := w.offset + len(w.data) - len(content); short > 0 {
		content = append(content, make([]byte, short)...)
	}
	if w.data == nil {
		return content[:w.offset]
	}
	copy(content[w.offset:], w.data)
	return content
}

var disk volatileDisk

// The translated C code holds a function as the address of its Go value.
func cFunction[F any](f F) uintptr  { return *(*uintptr)(unsafe.Pointer(&f)) }
func goFunction[F any](p uintptr) F { return *(*F)(unsafe.Pointer(&p)) }

var volatileVFS = sync.OnceValue(func() string {
	return deriveVFS("volatile", func(vfs *sqlite3.Tsqlite3_vfs) {
		disk.realOpen, vfs.FxOpen = vfs.FxOpen, cFunction(volatileOpen)
	})
})

func volatileOpen(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32 {
	rc := goFunction[func(*libc.TLS, uintptr, uintptr, uintptr, int32, uintptr) int32](disk.realOpen)(tls, vfs, name, file, flags, outFlags)
	if rc != sqlite3.SQLITE_OK {
		return rc
	}
	disk.Lock()
	defer disk.Unlock()
	f := cPointer[sqlite3.Tsqlite3_file](file)
	methods := &disk.methods[0]
	if flags&sqlite3.SQLITE_OPEN_WAL != 0 {
		methods = &disk.methods[1]
	}
	if methods.FxWrite == 0 {
		disk.realMethods = *cPointer[sqlite3.Tsqlite3_io_methods](f.FpMethods)
		*methods = disk.realMethods
		methods.FxWrite, methods.FxTruncate, methods.FxSync = cFunction(volatileWrite), cFunction(volatileTruncate), cFunction(volatileSync)
	}
	f.FpMethods = uintptr(unsafe.Pointer(methods))
	disk.names[file] = filepath.Base(libc.GoString(name))
	return rc
}

// reset starts from the files in dir, which no store has open.
func (d *volatileDisk) reset(dir string) {
	d.names, d.files, d.beforeSync = map[uintptr]string{}, map[string]*volatileFile{}, nil
	for _, name := range []string{FileName, FileName + "-wal"} {
		content, _ := os.ReadFile(filepath.Join(dir, name)) // The WAL may be absent.
		d.files[name] = &volatileFile{synced: content}
	}
}

func (d *volatileDisk) record(file uintptr, w diskWrite) {
	d.Lock()
	defer d.Unlock()
	f := d.files[d.names[file]]
	f.pending = append(f.pending, w)
}

func volatileWrite(tls *libc.TLS, file, data uintptr, n int32, offset int64) int32 {
	disk.record(file, diskWrite{int(offset), bytes.Clone(libc.GoBytes(data, int(n)))})
	return goFunction[func(*libc.TLS, uintptr, uintptr, int32, int64) int32](disk.realMethods.FxWrite)(tls, file, data, n, offset)
}

func volatileTruncate(tls *libc.TLS, file uintptr, size int64) int32 {
	disk.record(file, diskWrite{offset: int(size)})
	return goFunction[func(*libc.TLS, uintptr, int64) int32](disk.realMethods.FxTruncate)(tls, file, size)
}

func volatileSync(_ *libc.TLS, file uintptr, _ int32) int32 {
	disk.Lock()
	defer disk.Unlock()
	if disk.beforeSync != nil {
		disk.beforeSync()
	}
	f := disk.files[disk.names[file]]
	for _, w := range f.pending {
		f.synced = w.onto(f.synced)
	}
	f.pending = nil
	return sqlite3.SQLITE_OK
}

// image returns the files after a power cut: what was synced, and a random
// share of the other writes, in which the sectors of one write can part ways.
func (d *volatileDisk) image(rng *rand.Rand) map[string][]byte {
	const sector = 512
	share := []float64{0, 0.5, 0.99}[rng.IntN(3)]
	image := map[string][]byte{}
	for name, f := range d.files {
		content := bytes.Clone(f.synced)
		for _, w := range f.pending {
			for done := false; !done; {
				n := min(len(w.data), sector-w.offset%sector)
				if rng.Float64() < share {
					content = diskWrite{w.offset, w.data[:n]}.onto(content)
				}
				w.offset, w.data, done = w.offset+n, w.data[n:], n == len(w.data)
			}
		}
		image[name] = content
	}
	return image
}

// powerCut loads the database in dir, cuts the power, and leaves in dir what the
// disk kept. It returns what had been acknowledged by then.
func powerCut(t *testing.T, dir string, mode Sync, round int) map[string]int64 {
	o, rng := Options{Dir: dir, Sync: mode, History: 50 * time.Millisecond, vfs: volatileVFS()}, random(round)
	disk.reset(dir)
	s, err := Open(t.Context(), o)
	must(t, err)
	marker, err := os.ReadFile(s.opts.Marker)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var upkeep sync.WaitGroup
	upkeep.Go(func() { _ = s.Run(ctx) })

	// The disk's lock guards these too.
	acknowledged, writes, due := map[string]int64{}, 0, 100+rng.IntN(2000)
	var atCut map[string]int64
	var image map[string][]byte
	cut := func() {
		if image == nil {
			image, atCut = disk.image(rng), maps.Clone(acknowledged)
			stop()
		}
	}
	// Every other round waits for the middle of a checkpoint.
	victim := []string{FileName + "-wal", FileName}[round%2]
	disk.Lock()
	disk.beforeSync = func() {
		if writes >= due && len(disk.files[victim].pending) > 0 {
			cut()
		}
	}
	disk.Unlock()
	err = load(ctx, backend{s}, round, func(key string, revision int64) {
		disk.Lock()
		defer disk.Unlock()
		acknowledged[key] = max(acknowledged[key], revision)
		writes++
		if mode == SyncOff && writes >= due {
			cut()
		}
	})
	if ctx.Err() == nil {
		t.Fatal(err)
	}
	upkeep.Wait()
	must(t, s.Close())
	image[filepath.Base(s.opts.Marker)] = marker
	for name, content := range image {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return atCut
}

func TestPowerCutLosesNothing(t *testing.T) {
	dir := t.TempDir()
	must(t, open(t, Options{Dir: dir}).Close())
	for round := range rounds(4, 10, 200) {
		acknowledged := powerCut(t, dir, SyncFull, round)
		b := open(t, Options{Dir: dir})
		if problem := lost(t, b, acknowledged) + b.Stats().Recovery; problem != "" {
			t.Fatalf("round %d: %s", round, problem)
		}
		must(t, b.Close())
	}
}

// This shows that the simulated power cut can do harm, and that it is noticed.
func TestPowerCutWithoutSyncLosesWrites(t *testing.T) {
	rounds, harmed := sized(4, 50), 0
	for round := range rounds {
		dir := t.TempDir()
		must(t, open(t, Options{Dir: dir}).Close())
		acknowledged := powerCut(t, dir, SyncOff, round)
		s, err := Open(t.Context(), Options{Dir: dir})
		if err != nil {
			wantDamage(t, err, "")
			harmed++
			continue
		}
		if lost(t, backend{s}, acknowledged) != "" {
			harmed++
		}
		if s.Stats().Recovery == "" {
			t.Errorf("round %d: no warning", round)
		}
		must(t, s.Close())
	}
	t.Logf("%d of %d power cuts lost acknowledged writes", harmed, rounds)
	if harmed == 0 {
		t.Fail()
	}
}

// deriveVFS registers a modified copy of the Unix file layer for the life of
// the process, and returns its name.
func deriveVFS(name string, modify func(*sqlite3.Tsqlite3_vfs)) string {
	tls := libc.NewTLS()
	defer tls.Close()
	cString := func(s string) uintptr {
		p := sqlite3.Xsqlite3_malloc(tls, int32(len(s)+1))
		copy(libc.GoBytes(p, len(s)+1), s+"\x00")
		return p
	}
	find := func(name string) *sqlite3.Tsqlite3_vfs {
		return cPointer[sqlite3.Tsqlite3_vfs](sqlite3.Xsqlite3_vfs_find(tls, cString(name)))
	}
	p := sqlite3.Xsqlite3_malloc(tls, int32(unsafe.Sizeof(sqlite3.Tsqlite3_vfs{})))
	vfs := cPointer[sqlite3.Tsqlite3_vfs](p)
	*vfs = *find("unix")
	vfs.FzName = cString(name)
	modify(vfs)
	sqlite3.Xsqlite3_vfs_register(tls, p, 0)
	return name
}

// cPointer views memory that SQLite owns, which the Go runtime never moves.
func cPointer[T any](p uintptr) *T { return *(**T)(unsafe.Pointer(&p)) }
