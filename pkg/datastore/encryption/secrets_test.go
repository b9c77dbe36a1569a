package encryption

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

const count = 3*datastore.PageSize + 1

type fixture struct {
	*testing.T
	path   string
	store  *sqlite.Store
	client *kubernetes.Client
}

func name(i int) string { return fmt.Sprintf("%sdefault/%03d", storagePrefix, i) }

// newFixture stores Secrets in plain text, each holding its own name.
func newFixture(t *testing.T) fixture {
	store, err := sqlite.Open(t.Context(), sqlite.Options{Dir: t.TempDir(), Sync: sqlite.SyncOff})
	f := fixture{T: t, path: filepath.Join(t.TempDir(), FileName), store: store}
	f.must(err)
	f.client = store.NewClient()
	t.Cleanup(func() { _ = f.client.Close(); f.must(store.Close()) })
	for i := range count {
		_, err := f.client.Put(t.Context(), name(i), name(i))
		f.must(err)
	}
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) open(enable bool) *Encryption {
	f.Helper()
	e, err := Open(f.Context(), f.path, f.store, enable)
	f.must(err)
	return e
}

// wantSettled starts afresh, and checks that one key is left and reads everything.
func (f fixture) wantSettled() {
	f.Helper()
	e := f.open(false)
	status, err := Inspect(f.Context(), f.path, f.store)
	f.must(err)
	if len(status.Keys) != 1 || status.Keys[0].Secrets != count {
		f.Fatalf("got %+v", status)
	}
	for i := range count {
		stored, err := f.client.Get(f.Context(), name(i), kubernetes.GetOptions{})
		f.must(err)
		plain, _, err := e.TransformFromStorage(f.Context(), stored.KV.Value, value.DefaultContext(name(i)))
		f.must(err)
		if string(plain) != name(i) {
			f.Fatalf("%s holds %q", name(i), plain)
		}
	}
}

// stopAfter is a context that ends once the store has reached a revision.
type stopAfter struct {
	context.Context
	store    *sqlite.Store
	revision int64
}

func (c stopAfter) Err() error {
	if c.store.Revision() >= c.revision {
		return context.Canceled
	}
	return nil
}

func (f fixture) halfway() context.Context {
	return stopAfter{context.Background(), f.store, f.store.Revision() + count/2}
}

func TestInterruptedWorkIsFinishedAtTheNextStart(t *testing.T) {
	f := newFixture(t)
	if f.open(false) != nil {
		t.Fatal("encryption is on unasked")
	}
	_, err := Open(f.halfway(), f.path, f.store, true)
	if status, _ := Inspect(t.Context(), f.path, f.store); err == nil || status.Plaintext == 0 || status.Plaintext == count {
		t.Fatalf("not interrupted: %v, %+v", err, status)
	}
	f.wantSettled()

	e := f.open(false)
	for range 2 {
		if e.Rotate(f.halfway()) == nil {
			t.Fatal("not interrupted")
		}
	}
	f.wantSettled()
}

func TestWritesDuringARotationAreKept(t *testing.T) {
	f := newFixture(t)
	e := f.open(true)
	sealed := make([][]byte, count)
	for i := range count {
		var err error
		sealed[i], err = e.TransformToStorage(t.Context(), []byte(name(i)), value.DefaultContext(name(i)))
		f.must(err)
		outdated, err := e.TransformToStorage(t.Context(), []byte("outdated"), value.DefaultContext(name(i)))
		f.must(err)
		_, err = f.client.Put(t.Context(), name(i), string(outdated))
		f.must(err)
	}
	// These requests sealed their values before the rotation, and land in and after it.
	var rotation sync.WaitGroup
	rotation.Go(func() { f.must(e.Rotate(t.Context())) })
	for i := range count {
		if i == count-1 {
			rotation.Wait()
		}
		for done := false; !done; {
			stored, err := f.client.Get(t.Context(), name(i), kubernetes.GetOptions{})
			f.must(err)
			result, err := f.client.OptimisticPut(t.Context(), name(i), sealed[i], stored.KV.ModRevision,
				kubernetes.PutOptions{GetOnFailure: true})
			f.must(err)
			done = result.Succeeded
		}
	}
	f.wantSettled()
}

func TestAdoptReadsADatabaseFromBeforeEncryption(t *testing.T) {
	f := newFixture(t)
	f.must(keyring{keys: []key{newKey()}}.write(f.path))
	f.must(Adopt(f.path, f.path+".absent"))
	f.wantSettled()
}

func TestLostKeysAreNeverReplaced(t *testing.T) {
	f := newFixture(t)
	f.open(true)
	for _, content := range []string{
		"", "{}", `{"resources": [{"providers": [{"secretbox": {"keys": [{"name": "a", "secret": "c2hvcnQ="}]}}]}]}`,
	} {
		f.must(os.WriteFile(f.path, []byte(content), 0o600))
		_, err := Open(t.Context(), f.path, f.store, true)
		if kept, _ := os.ReadFile(f.path); err == nil || !strings.Contains(err.Error(), "is damaged") || string(kept) != content {
			t.Errorf("%q gives %v and becomes %q", content, err, kept)
		}
	}
	f.must(os.Remove(f.path))
	if _, err := Open(t.Context(), f.path, f.store, true); err == nil || !strings.Contains(err.Error(), "is missing") {
		t.Errorf("got %v", err)
	}
}

func TestOneUnreadableSecretHoldsNoOtherBack(t *testing.T) {
	f := newFixture(t)
	_, err := f.client.Put(t.Context(), name(0), "k8s:enc:aescbc:v1:theirs:data")
	f.must(err)
	if _, err := Open(t.Context(), f.path, f.store, true); err == nil || !strings.Contains(err.Error(), "not lite's") {
		t.Fatalf("turning encryption on gives %v", err)
	}
	_, err = f.client.Put(t.Context(), name(0), name(0))
	f.must(err)

	e := f.open(true)
	_, err = f.client.Put(t.Context(), name(0), providerPrefix+e.ring.keys[0].name+":garbled")
	f.must(err)
	if err := e.Rotate(t.Context()); err == nil || !strings.Contains(err.Error(), "default/000") {
		t.Errorf("a rotation gives %v", err)
	}
	f.open(false)
	if status, err := Inspect(t.Context(), f.path, f.store); err != nil || len(status.Keys) != 2 || status.Keys[0].Secrets != count-1 {
		t.Errorf("got %+v, %v", status, err)
	}
}
