package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/etcd/client/v3/kubernetes"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/backup/tree"
	"github.com/lite/lite/pkg/datadir"
)

// A storage directory may be on a disk of its own, so it has these for itself.
const (
	stagedVolumes   = ".restore.tmp"
	replacedVolumes = ".replaced"
)

// Volume is one in an archive.
type Volume struct {
	// From is where it was, and To is where a restore puts it.
	From, To string
	// Exists means that there is data at To, which moves aside.
	Exists bool
}

// placeVolumes trusts no path of the archive's but those that the data directory has used.
// So a trial restore beside a live site leaves that site's volumes alone.
func placeVolumes(h Header, dir datadir.Dir, storage string) (volumes []Volume, err error) {
	if storage == "" || len(h.Volumes) == 0 {
		return nil, nil
	}
	if owner, other := dir.OtherOwner(); other {
		return nil, fmt.Errorf("the backup has volumes, which only a node that runs as root can have, but %s belongs to user %d: "+
			"run `lite uninstall --purge` if that holds nothing of value, or pass --volumes=false", dir, owner.UID)
	}
	known := LastSetup(dir).storageDirs(dir)
	for _, from := range h.Volumes {
		if !isVolume(filepath.Base(from)) {
			return nil, fmt.Errorf("the backup names the volume %q, which no lite backup does", from)
		}
		v := Volume{From: from, To: filepath.Join(storage, filepath.Base(from))}
		if slices.Contains(known, filepath.Dir(from)) {
			v.To = filepath.Clean(from)
		}
		_, err := os.Lstat(v.To)
		v.Exists = err == nil
		volumes = append(volumes, v)
	}
	return volumes, nil
}

// swap is a staged file or directory that takes the place of any at To.
type swap struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Aside is where that goes: the parts of the path before and after the restore's number.
	Aside [2]string `json:"aside"`
}

// apply can run again after a crash.
func (s swap) apply(number string) error {
	if _, err := os.Lstat(s.From); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := os.Lstat(s.To); err == nil {
		aside := filepath.Join(s.Aside[0], number, s.Aside[1])
		if err := atomicfile.MkdirAll(filepath.Dir(aside), 0o700); err != nil {
			return err
		}
		if err := setAside(s.To, aside); err != nil {
			return err
		}
		step()
	}
	if err := atomicfile.MkdirAll(filepath.Dir(s.To), 0o700); err != nil {
		return err
	}
	defer step()
	return move(s.From, s.To)
}

// unpacker stages an archive's whole directories.
type unpacker struct {
	dir     datadir.Dir
	volumes []Volume

	swaps []swap
	copy  Copy
}

// stagedIn lists the directories outside the data directory in which something may be staged.
func stagedIn(dir datadir.Dir) string { return staged(dir, "volumes.txt") }

func discardVolumes(dir datadir.Dir) error {
	list, _ := os.ReadFile(stagedIn(dir)) // usually there is none
	for root := range strings.Lines(string(list)) {
		if err := os.RemoveAll(filepath.Join(strings.TrimSuffix(root, "\n"), stagedVolumes)); err != nil {
			return err
		}
	}
	return nil
}

func (u *unpacker) unpack(ctx context.Context, a *archiveReader) (err error) {
	if a.header.Format == plainFormat {
		return nil
	}
	extractors, err := u.prepare(a.header)
	defer func() {
		for _, x := range extractors {
			err = errors.Join(err, x.Close())
		}
		unix.Sync() // once, as a sync of each file would take a card hours
	}()
	if err != nil {
		return err
	}
	u.copy, err = a.walkDirectories(ctx, func(h *tar.Header, content io.Reader) error {
		name, isVolume := strings.CutPrefix(h.Name, volumesDir+"/")
		top, below, _ := strings.Cut(name, "/")
		if !isVolume {
			if below != "" && !strings.Contains(below, "/") {
				u.swaps = append(u.swaps, swap{staged(u.dir, name), u.dir.Join(name), [2]string{u.dir.Join("replaced"), name}})
			}
			return extractors[""].Add(h, content)
		}
		i := slices.IndexFunc(u.volumes, func(v Volume) bool { return filepath.Base(v.To) == top })
		if i < 0 {
			return nil
		}
		root := filepath.Dir(u.volumes[i].To)
		if below == "" {
			from := filepath.Join(root, stagedVolumes, top)
			u.swaps = append(u.swaps, swap{from, u.volumes[i].To, [2]string{filepath.Join(root, replacedVolumes), top}})
		}
		if h.Name = name; h.Typeflag == tar.TypeLink {
			h.Linkname = strings.TrimPrefix(h.Linkname, volumesDir+"/")
		}
		return extractors[root].Add(h, content)
	})
	return err
}

// prepare returns an extractor for each storage directory, and under "" one for the data directory.
func (u *unpacker) prepare(h Header) (map[string]*tree.Extractor, error) {
	var roots []string
	for _, v := range u.volumes {
		if root := filepath.Dir(v.To); !slices.Contains(roots, root) {
			roots = append(roots, root)
		}
	}
	if err := errors.Join(needSpace(string(u.dir), h.DataBytes), writeLines(stagedIn(u.dir), roots)); err != nil {
		return nil, err
	}
	x, err := tree.NewExtractor(staged(u.dir), false)
	if err != nil {
		return nil, err
	}
	extractors := map[string]*tree.Extractor{"": x}
	for _, root := range roots {
		into := filepath.Join(root, stagedVolumes)
		if err := errors.Join(os.RemoveAll(into), atomicfile.MkdirAll(into, 0o700)); err != nil {
			return extractors, err
		}
		if len(roots) == 1 {
			if err := needSpace(root, h.VolumeBytes); err != nil {
				return extractors, fmt.Errorf("%w for the volumes, beside those that they replace: make room, or pass --volumes=false", err)
			}
		}
		if x, err = tree.NewExtractor(into, true); err != nil {
			return extractors, err
		}
		extractors[root] = x
	}
	return extractors, nil
}

func writeLines(path string, lines []string) error {
	var text []byte
	for _, line := range lines {
		text = append(text, line+"\n"...)
	}
	return atomicfile.Write(path, text, 0o600)
}

// repoint gives the staged PersistentVolumes the paths that their data now has.
func repoint(ctx context.Context, dir datadir.Dir, volumes []Volume) error {
	moved := slices.DeleteFunc(slices.Clone(volumes), func(v Volume) bool { return v.From == v.To })
	if len(moved) == 0 {
		return nil
	}
	codec := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	return editStaged(ctx, dir, func(client *kubernetes.Client) error {
		for _, v := range moved {
			name, _, _ := strings.Cut(filepath.Base(v.From), "_")
			key := "/registry/persistentvolumes/" + name
			stored, err := client.Kubernetes.Get(ctx, key, kubernetes.GetOptions{})
			if err != nil {
				return err
			} else if stored.KV == nil {
				continue // an orphan
			}
			var volume corev1.PersistentVolume
			if _, _, err := codec.Decode(stored.KV.Value, nil, &volume); err != nil || volume.Spec.Local == nil {
				return fmt.Errorf("%s cannot be read: set default-local-storage-path to %s", name, filepath.Dir(v.From))
			}
			volume.Spec.Local.Path = v.To
			var value bytes.Buffer
			if err := codec.Encode(&volume, &value); err != nil {
				return err
			}
			options := kubernetes.PutOptions{GetOnFailure: true}
			if _, err := client.OptimisticPut(ctx, key, value.Bytes(), stored.KV.ModRevision, options); err != nil {
				return err
			}
		}
		return nil
	})
}
