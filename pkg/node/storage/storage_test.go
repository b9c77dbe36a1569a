package storage

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lite/lite/pkg/wellknown"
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
		p := &Provisioner{Dir: root, Retention: time.Hour, Log: slog.New(slog.DiscardHandler)}
		p.monitor.aged = time.Now().Add(-25 * time.Minute)
		if err := p.expire(); err != nil || len(readTrash(p.roots())) != want {
			t.Fatalf("after run %d of 25 minutes, the trash has %d entries: %v", run+1, len(readTrash(p.roots())), err)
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
		if got := isSuccessor(claim, test.volume); got != test.want {
			t.Errorf("a claim of %q after a volume of %q: %v", test.claim, test.volume, got)
		}
	}
}

func TestLongNamesStayApart(t *testing.T) {
	long := strings.Repeat("x", 250)
	a, b := wellknown.ClaimLabel("shop", long+"-0"), wellknown.ClaimLabel("shop", long+"-1")
	if a == b || len("pvc-79f26a26-7e04-4f32-9e57-a8b9b4741aad_"+a) > 200 {
		t.Errorf("they are %s and %s", a, b)
	}
}

func TestWhatAShortDiskTakesFromTheTrash(t *testing.T) {
	critical, low := space{free: 40 * mib, total: 256 * mib}, space{free: 72 * mib, total: 256 * mib}
	for name, test := range map[string]struct {
		entry trashed
		disk  space
		want  bool
	}{
		"an old entry":       {trashed{trashMetadata: trashMetadata{Age: time.Hour}, used: 9 * mib}, low, true},
		"a new one":          {trashed{trashMetadata: trashMetadata{Age: 3 * time.Minute}, used: 9 * mib}, low, false},
		"a new one, in need": {trashed{trashMetadata: trashMetadata{Age: 3 * time.Minute}, used: 9 * mib}, critical, true},
		"one whose claim is coming back": {
			trashed{trashMetadata: trashMetadata{Age: 3 * time.Minute, Owner: ownerManifests}, used: 9 * mib}, critical, false,
		},
		"one that would gain nothing": {trashed{trashMetadata: trashMetadata{Age: time.Hour}, used: 12 << 10}, critical, false},
	} {
		root := t.TempDir()
		test.entry.dir = directoryIn(filepath.Join(root, trashName), "id", "shop_db")
		if err := os.MkdirAll(string(test.entry.dir), 0o700); err != nil {
			t.Fatal(err)
		}
		p := &Provisioner{Dir: root, Log: slog.New(slog.DiscardHandler), trash: trash{&test.entry}, loaded: true}
		if erased, err := p.evict(root, test.disk); err != nil || erased != test.want || test.entry.dir.missing() != test.want {
			t.Errorf("%s: erased is %v: %v", name, erased, err)
		}
	}
}

func TestWhoIsStopped(t *testing.T) {
	volume := func(name, size string) *corev1.PersistentVolume {
		return &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
			Spec: corev1.PersistentVolumeSpec{Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}},
		}
	}
	volumes := []*corev1.PersistentVolume{volume("small", "1Mi"), volume("large", "10Gi")}
	at := func(free, small, large int64) measurement {
		return measurement{
			disk: space{free: free * mib, total: 1000 * mib}, used: map[string]int64{"small": small * mib, "large": large * mib},
		}
	}
	for name, test := range map[string]struct {
		last, now measurement
		want      string
	}{
		"there is room":                   {at(99, 800, 0), at(90, 809, 0), ""},
		"it grows beyond its size":        {at(90, 2, 0), at(70, 22, 0), "small"},
		"it has filled the disk":          {measurement{}, at(0, 900, 0), "small"},
		"something else fills the disk":   {at(90, 2, 9), at(10, 2, 9), ""},
		"it grows within its size":        {at(90, 2, 9), at(70, 2, 29), ""},
		"it does so until little is left": {at(70, 2, 29), at(50, 2, 49), "large"},
	} {
		got := ""
		if v := volumeToStop(volumes, test.now.disk, test.last, test.now, nil); v != nil {
			got = v.Name
		}
		if got != test.want {
			t.Errorf("%s: %q is stopped, want %q", name, got, test.want)
		}
	}
}
