package sqlite

import (
	"context"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/lite/lite/pkg/datastore/etcdapi"
)

func TestReopensInAwkwardDirectories(t *testing.T) {
	for name, dir := range map[string]string{
		"punctuation": "a b#c%20d?e=f&g",
		"long":        strings.Repeat(strings.Repeat("x", 150)+"/", 2),
	} {
		t.Run(name, func(t *testing.T) {
			o := Options{Dir: filepath.Join(t.TempDir(), dir)}
			b := open(t, o)
			revision := put(t, b, "/a", []byte("1"))
			entries, err := os.ReadDir(o.Dir)
			must(t, err)
			for _, entry := range entries {
				info, err := entry.Info()
				must(t, err)
				if info.Mode() != fs.FileMode(0o600) {
					t.Errorf("%s has mode %v", entry.Name(), info.Mode())
				}
			}
			must(t, b.Close())
			if _, err := os.Stat(o.path() + "-wal"); err == nil {
				t.Error("a clean close left the WAL behind")
			}

			b = open(t, o)
			if got := valueOf(t, b, "/a"); got != "1" || b.Revision() != revision || b.Stats().Recovery != "" {
				t.Errorf("reopened with %q and %+v, want revision %d", got, b.Stats(), revision)
			}
		})
	}
}

func TestRefusesAPathThatSQLiteCannotTake(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat(strings.Repeat("x", 200)+"/", 3))
	if _, err := Open(t.Context(), Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "shorter path") {
		t.Errorf("got %v", err)
	}
	if Exists(Options{Dir: dir}) {
		t.Error("the refusal left a database behind")
	}
}

func TestClientsAreIndependent(t *testing.T) {
	b := open(t, Options{})
	closed, kept := b.NewClient(), b.NewClient()
	closedEvents := closed.Watch(t.Context(), "/a", clientv3.WithRev(1))
	keptEvents := kept.Watch(t.Context(), "/a", clientv3.WithRev(1))
	_ = closed.Close()
	for range closedEvents {
	}

	_, err := kept.Put(t.Context(), "/a", "1")
	must(t, err)
	if response := <-keptEvents; len(response.Events) != 1 {
		t.Fatalf("got %+v, want one event", response)
	}
	status, err := kept.Status(t.Context(), kept.Endpoints()[0])
	must(t, err)
	if status.Version != etcdapi.Version || status.DbSize == 0 {
		t.Errorf("status is %+v", status)
	}

	must(t, b.Close())
	for range keptEvents {
	}
	if _, err := kept.Put(t.Context(), "/a", "2"); err == nil {
		t.Error("a closed store took a write")
	}
}

func TestDial(t *testing.T) {
	b := open(t, Options{})
	c, err := clientv3.New(clientv3.Config{
		Endpoints: []string{etcdapi.Endpoint}, DialTimeout: time.Minute, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			return b.Dial(ctx, "tcp", addr)
		})},
	})
	must(t, err)
	defer func() { _ = c.Close() }()
	events := c.Watch(t.Context(), "/a", clientv3.WithRev(1))
	value := strings.Repeat("x", 1<<20)
	_, err = c.Put(t.Context(), "/a", value)
	must(t, err)
	if response := <-events; len(response.Events) != 1 || string(response.Events[0].Kv.Value) != value {
		t.Fatalf("got %d events and error %v", len(response.Events), response.Err())
	}
	must(t, b.Close())
}
