package storage

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheClockDoesNotEmptyTheTrash(t *testing.T) {
	root := t.TempDir()
	dir := directoryIn(root, "pvc-1", "shop_db")
	if err := os.MkdirAll(filepath.Join(string(dir), "data"), 0o700); err != nil {
		t.Fatal(err)
	}
	entry, err := new(trash).add(dir, dir.claim(), "")
	if err != nil {
		t.Fatal(err)
	}
	entry.Deleted = time.Unix(0, 0)
	if err := entry.save(); err != nil {
		t.Fatal(err)
	}
	// Each run of lite reads the age that the last one saved.
	for run, want := range []int{1, 1, 0} {
		p := &Provisioner{Roots: []string{root}, Retention: time.Hour, Log: slog.New(slog.DiscardHandler)}
		p.guard.aged = time.Now().Add(-25 * time.Minute)
		if err := p.expire(); err != nil || len(readTrash(p.Roots)) != want {
			t.Fatalf("after run %d of 25 minutes, the trash has %d entries: %v", run+1, len(readTrash(p.Roots)), err)
		}
	}
}

func TestWhoGetsDataBack(t *testing.T) {
	for _, test := range []struct {
		claim, volume string
		want          bool
	}{
		{ownerManifests, ownerManifests, true}, {ownerManifests, "", true}, {"new-set", "old-set", true},
		{"", ownerManifests, false}, {"", "", false}, {"same-set", "same-set", false},
	} {
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{AnnotationOwner: test.claim}}}
		if got := succeeds(claim, test.volume); got != test.want {
			t.Errorf("a claim of %q after a volume of %q: %v", test.claim, test.volume, got)
		}
	}
}

func TestLongNamesStayApart(t *testing.T) {
	long := strings.Repeat("x", 250)
	a, b := claimLabel("shop", long+"-0"), claimLabel("shop", long+"-1")
	if a == b || len("pvc-79f26a26-7e04-4f32-9e57-a8b9b4741aad_"+a) > 200 {
		t.Errorf("they are %s and %s", a, b)
	}
}
