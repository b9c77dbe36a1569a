package backup

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/sqlite"
)

// Preview is what a restore would mean for a data directory.
type Preview struct {
	Header Header
	// Removed and Changed are the files of the manifests directory that the backup lacks, or has otherwise.
	Removed, Changed []string
	Inputs           []Input
	Config           []ConfigFile
	// Blank means that this machine has no cluster, and the backup's data directory is at this path.
	Blank bool
	// Data are the volumes whose data the backup has.
	Data []Volume
	// Volumes names the backup's PersistentVolumes, and Images those that its workloads run.
	Volumes, Images []string
	// Revoked are the backup's grants that were ended since, and stay so. Unchecked ones come back, as nothing tells whether they were.
	Revoked, Unchecked []Grant
}

// Inspect checks an archive's head as Restore would, and changes nothing. A server may be running.
func Inspect(ctx context.Context, archive *Archive, dir datadir.Dir, storage string) (p Preview, err error) {
	if err := archive.checkHead(ctx); err != nil {
		return p, err
	}
	p.Header, p.Blank = archive.header, isBlank(dir, archive.header)
	if err := needSpace(string(dir), archive.size); errors.Is(err, errNoSpace) {
		return p, err
	}
	if p.Data, err = placeVolumes(p.Header, dir, storage); err != nil {
		return p, err
	}
	err = withScratch(archive, dir, func(scratch string) error { return p.read(ctx, archive, dir, scratch) })
	return p, err
}

// withScratch works as the data directory's owner, in a directory with room for the archive's head.
func withScratch(archive *Archive, dir datadir.Dir, work func(scratch string) error) error {
	return dir.AsOwner(func() error {
		places := LastSetup(dir).scratchDirs(dir)
		if archive.file != nil && !strings.HasSuffix(archive.Name, EncryptedSuffix) {
			places = append(places, filepath.Dir(archive.Name))
		}
		scratch, err := makeScratch(places, ".snapshot-"+rand.Text()+".tmp", archive.size)
		if err != nil {
			return fmt.Errorf("%w to unpack %s: make room in %s", errNoSpace, archive.Name, dir)
		}
		defer func() { _ = os.RemoveAll(scratch) }()
		return archive.unusable(work(scratch))
	})
}

func (p *Preview) read(ctx context.Context, archive *Archive, dir datadir.Dir, scratch string) error {
	config := map[string][]byte{}
	sums := map[string]digest{}
	err := archive.read(ctx, func(a *archiveReader) error {
		return a.walk(ctx, func(name string, size int64, content io.Reader) (err error) {
			if name == databaseName {
				return createFile(filepath.Join(scratch, sqlite.FileName), copyOf(content))
			}
			if strings.HasPrefix(name, configDir+"/") && size <= maxFileBytes {
				config[name], err = io.ReadAll(content)
				return err
			}
			hash := sha256.New()
			_, err = io.Copy(hash, content)
			sums[name] = digest(hash.Sum(nil))
			return err
		})
	})
	if err != nil {
		return err
	}
	p.Inputs, p.Config = changedInputs(dir, p.Header, sums), changedConfig(dir, p.Header, config)
	if replaceable(dir, dir.Manifests()) {
		p.compareManifests(dir, sums)
	}
	store, err := sqlite.OpenReadOnly(ctx, sqlite.Options{Dir: scratch})
	if damage, ok := errors.AsType[*sqlite.DamageError](err); ok {
		return errors.New("its database " + damage.Reason)
	} else if err != nil {
		return err
	}
	if err := errors.Join(p.readObjects(ctx, store), store.Close()); err != nil {
		return err
	}
	p.Revoked, p.Unchecked, err = review(ctx, scratch, dir)
	return err
}

func (p *Preview) compareManifests(dir datadir.Dir, sums map[string]digest) {
	archived := map[string]bool{}
	for name := range sums {
		for ; name != "."; name = path.Dir(name) {
			archived[name] = true
		}
	}
	// What cannot be read cannot be listed, and is kept under replaced/ all the same.
	_ = filepath.WalkDir(dir.Manifests(), func(file string, entry fs.DirEntry, err error) error {
		name := manifestsDir + strings.TrimPrefix(file, dir.Manifests())
		sum, isFile := sums[name]
		switch {
		case err != nil || name == manifestsDir || entry.IsDir() && archived[name]:
			return nil
		case isFile && holds(file, sum):
		case archived[name]:
			p.Changed = append(p.Changed, file)
		case path.Dir(name) != manifestsDir || !ignored(entry.Name()):
			p.Removed = append(p.Removed, file)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
}

func (p *Preview) readObjects(ctx context.Context, store *sqlite.Store) error {
	addVolume := func(kv *mvccpb.KeyValue) { p.Volumes = append(p.Volumes, path.Base(string(kv.Key))) }
	if err := eachStored(ctx, store, addVolume, "/registry/persistentvolumes/"); err != nil {
		return err
	}
	err := eachStored(ctx, store, func(kv *mvccpb.KeyValue) {
		spec := podSpecOf(kv.Value)
		for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			p.Images = append(p.Images, container.Image)
		}
	}, "/registry/pods/", "/registry/deployments/", "/registry/statefulsets/", "/registry/daemonsets/", "/registry/cronjobs/")
	slices.Sort(p.Images)
	p.Images = slices.Compact(p.Images)
	return err
}

// podSpecOf is empty for a pod that has ended, and for an object that is encrypted.
func podSpecOf(stored []byte) (spec corev1.PodSpec) {
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(stored, nil, nil)
	switch o := object.(type) {
	case *corev1.Pod:
		if o.Status.Phase != corev1.PodSucceeded && o.Status.Phase != corev1.PodFailed {
			return o.Spec
		}
	case *appsv1.Deployment:
		return o.Spec.Template.Spec
	case *appsv1.StatefulSet:
		return o.Spec.Template.Spec
	case *appsv1.DaemonSet:
		return o.Spec.Template.Spec
	case *batchv1.CronJob:
		return o.Spec.JobTemplate.Spec.Template.Spec
	}
	return spec
}

// Orphans lists the volumes in a storage directory that the backup does not know.
func (p Preview) Orphans(storage string) (orphans []string, err error) {
	names, err := entries(storage)
	for _, name := range names {
		if volume, _, ok := strings.Cut(name, "_"); ok && strings.HasPrefix(volume, "pvc-") && !slices.Contains(p.Volumes, volume) {
			orphans = append(orphans, filepath.Join(storage, name))
		}
	}
	return orphans, err
}

// NodeImages names the images that the nodes of a data directory's cluster last
// reported. It is empty if there is no database that can be read.
func NodeImages(ctx context.Context, dir datadir.Dir) (names []string) {
	_ = dir.AsOwner(func() error {
		store, err := sqlite.OpenReadOnly(ctx, StoreOptions(dir))
		if err != nil {
			return err
		}
		defer func() { _ = store.Close() }()
		return eachStored(ctx, store, func(kv *mvccpb.KeyValue) {
			var node corev1.Node
			_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(kv.Value, nil, &node)
			for _, image := range node.Status.Images {
				names = append(names, image.Names...)
			}
		}, "/registry/minions/")
	})
	return names
}
