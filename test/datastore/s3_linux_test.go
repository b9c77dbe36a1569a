package datastore

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/lite/lite/pkg/backup/s3"
	"github.com/lite/lite/pkg/status"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/stores"
)

// ageKey makes one with the real program.
func ageKey(t *testing.T) (file, recipient string) {
	file = filepath.Join(t.TempDir(), "key.txt")
	made := h.Run(t, exec.Command(stores.CondaProgram(t, "age-keygen"), "-o", file)).Expect(t, 0)
	return file, regexp.MustCompile(`age1\w+`).FindString(made.Stderr)
}

func TestASiteComesBackFromS3(t *testing.T) {
	t.Parallel()
	storage := stores.StartS3(t)
	link := stores.NewRelay(t, storage.Address)
	key, recipient := ageKey(t)
	sending := append(stores.Reach(link.Address), "--etcd-s3-bucket="+stores.Bucket, "--etcd-s3-folder=site", "--backup-recipient="+recipient,
		"--etcd-s3-retention=2", "--etcd-s3-timeout=5s")
	dir, rows := h.NewDir(t), make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(rows)
	table := h.WriteFile(t, filepath.Join(dir.Storage(), "pvc-1_shop_db", "table"), string(rows))
	must(t, storage.Put(t.Context(), "site/notes.txt"))

	t.Log("an outage shows in status, and holds up no backup on the device")
	link.Cut()
	s := h.StartIn(t, dir, append(sending, "--backup-interval=1s")...)
	until(t, "the problem", func() bool {
		return strings.Contains(strings.Join(s.Status(t).Problems, ""), "no backup has reached S3")
	})
	create(t, s, "meanwhile")
	revision := s.Status(t).Datastore.Revision
	until(t, "a local backup", func() bool {
		list := listBackups(t, dir)
		return len(list) > 0 && list[len(list)-1].Revision >= revision
	})
	link.Mend()
	until(t, "an upload", func() bool { r := s.Status(t); return r.State == status.Ready && !r.Backups.S3.Last.IsZero() })
	url := s.Status(t).Backups.S3.URL
	own := strings.TrimPrefix(url, "s3://"+stores.Bucket+"/") + "/"
	s.Stop(t)

	t.Log("only what has changed is sent, and retention keeps to this cluster's own files")
	other := h.Start(t, append(sending, "--backup-interval=0")...)
	theirs := strings.TrimSpace(other.Lite(t, "backup", "create", "--s3").Expect(t, 0).Stdout)
	other.Stop(t)
	must(t, storage.Put(t.Context(), own+"notes.txt"))
	notOwn := func() []string {
		return slices.DeleteFunc(storage.Keys(t, ""), func(k string) bool { return strings.HasPrefix(k, own) && k != own+"notes.txt" })
	}
	strangers := notOwn()
	s = h.StartIn(t, dir, append(sending, "--backup-interval=0")...)
	var newest string
	for _, name := range []string{"one", "two", "three"} {
		create(t, s, name)
		before := storage.Keys(t, own+"chunks/")
		rows = slices.Insert(rows, 12<<20, []byte(name)...)
		h.WriteFile(t, table, string(rows))
		newest = strings.TrimSpace(s.Lite(t, "backup", "create", "--s3").Expect(t, 0).Stdout)
		var sent int64
		for _, k := range storage.Keys(t, own+"chunks/") {
			if !slices.Contains(before, k) {
				sent += h.Must(storage.Client.StatObject(t.Context(), stores.Bucket, k, minio.StatObjectOptions{})).Size
			}
		}
		// The table's start, its middle and its end each cost a chunk, of 4 MiB at the very most.
		if sent == 0 || sent > 20<<20 {
			t.Errorf("%d MiB were sent for a few bytes", sent>>20)
		}
	}
	s.Stop(t)
	if now, indexes := notOwn(), storage.Keys(t, own+"0"); !slices.Equal(now, strangers) || len(indexes) != 2 {
		t.Errorf("the bucket has %v and %v, and had %v", indexes, now, strangers)
	}

	t.Log("age and tar alone read it, and nothing is stored in the clear")
	get := func(key string) []byte {
		return h.Must(io.ReadAll(h.Must(storage.Client.GetObject(t.Context(), stores.Bucket, key, minio.GetObjectOptions{}))))
	}
	var index s3.Index
	must(t, json.Unmarshal(get(strings.TrimPrefix(newest, "s3://"+stores.Bucket+"/")), &index))
	var archive bytes.Buffer
	for _, chunk := range index.Chunks {
		decrypt := exec.Command(stores.CondaProgram(t, "age"), "-d", "-i", key)
		decrypt.Stdin, decrypt.Stdout = bytes.NewReader(get(own+"chunks/"+chunk)), &archive
		must(t, decrypt.Run())
	}
	list := exec.Command("tar", "-tz")
	list.Stdin = &archive
	h.Run(t, list).Expect(t, 0, "db/state.db", "volumes/pvc-1_shop_db/table")

	t.Log("a blank machine needs the key, and to be told which cluster")
	blank := h.NewDir(t)
	restore := func(args ...string) h.Result {
		return in(t, blank, slices.Concat([]string{"restore"}, stores.Reach(storage.Address), args)...)
	}
	wrong, _ := ageKey(t)
	restore("-i", key, "s3://"+stores.Bucket+"/site").Expect(t, 1, "2 clusters", url, filepath.Base(filepath.Dir(theirs)))
	restore("-i", key, "s3://"+stores.Bucket+"/elsewhere").Expect(t, 1, "holds no backup")
	restore("-i", wrong, url).Expect(t, 1, "--identity")
	restore("-i", key, "--etcd-s3-secret-key=wrong", url).Expect(t, 1, "etcd-s3-secret-key")
	restore("-i", key, "--dry-run", url).Expect(t, 0, "pvc-1_shop_db", "Nothing was changed")
	restore("-i", key, url).Expect(t, 0)
	if !bytes.Equal(h.Must(os.ReadFile(filepath.Join(blank.Storage(), "pvc-1_shop_db", "table"))), rows) {
		t.Error("the volume has other data")
	}
	expect(t, h.StartIn(t, blank), map[string]bool{"meanwhile": true, "three": true})

	t.Log("a trial leaves alone the storage directory that the configuration gives the live site")
	settings := h.WriteFile(t, filepath.Join(t.TempDir(), "config.yaml"),
		"data-dir: "+string(dir)+"\ndefault-local-storage-path: "+dir.Storage()+"\n")
	h.WriteFile(t, table, "live")
	blank = h.NewDir(t)
	restore("--config", settings, "-i", key, url).Expect(t, 0, blank.Storage())
	if string(h.Must(os.ReadFile(table))) != "live" {
		t.Error("the live volume was replaced")
	}

	t.Log("partial backups do not rotate out the last whole one")
	deep := filepath.Join(filepath.Dir(table), strings.Repeat("d/", 201))
	must(t, os.MkdirAll(deep, 0o700))
	s = h.StartIn(t, dir, append(sending, "--backup-interval=0")...)
	for range 3 {
		s.Lite(t, "backup", "create", "--s3").Expect(t, 0, "not whole")
	}
	if indexes := storage.Keys(t, own+"0"); len(indexes) != 3 || !strings.HasSuffix(newest, indexes[0]) {
		t.Errorf("the bucket has %v, and the last whole one is %s", indexes, newest)
	}
	restore("-i", key, "--dry-run", url).Expect(t, 1, newest+"  (whole", "(partial")
	restore("-i", key, "--dry-run", newest).Expect(t, 0)
}
