package source

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/device"
	"github.com/lite/lite/pkg/manifest/parse"
)

// A chart in the manifests is read as one object: a HelmChart that names it. So it is applied, frozen and pruned like any other.

func isArchive(name string) bool { return strings.HasSuffix(name, chart.ArchiveSuffix) }

func isChartFolder(name string) bool {
	s, err := stat(filepath.Join(name, chart.Metadata))
	return err == nil && !s.mode.IsDir()
}

// ValuesFiles names where the values of the archive or folder at root may be.
func ValuesFiles(root string) []string {
	return slices.Compact([]string{
		filepath.Join(filepath.Dir(root), chart.ReleaseName(root)+chart.ValuesSuffix),
		strings.TrimSuffix(root, chart.ArchiveSuffix) + chart.ValuesSuffix,
	})
}

// isValuesOfChart reports whether name, one of the entries of dir, belongs to a chart among them.
func isValuesOfChart(dir, name string, entries []fs.DirEntry) bool {
	return strings.HasSuffix(name, chart.ValuesSuffix) && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		root := filepath.Join(dir, entry.Name())
		return slices.Contains(ValuesFiles(root), filepath.Join(dir, name)) && (isArchive(root) || isChartFolder(root))
	})
}

// readStrayValues reads a file that is named like values and has no chart. Unless it may hold objects, it holds no pruning back.
func readStrayValues(name string, a access) *unit {
	u := readUnit(name, a)
	if len(u.content.Errors) == 0 {
		return u
	}
	data, unread := newUnit(a.again()).read(name)
	if documents, err := parse.Values(data); unread == nil && err == nil && len(documents) == 1 && !isObject(documents[0]) {
		u.content = fault(false, "these are values, and no chart %s is beside them: add it, or remove this file",
			strings.TrimSuffix(filepath.Base(name), chart.ValuesSuffix))
	}
	return u
}

// chart adds the archive or the folder at rel.
func (w *walk) chart(rel, real string, skipped bool) {
	root := filepath.Join(w.dir.Path, rel)
	if !isArchive(rel) {
		rel, real = path.Join(rel, chart.Metadata), filepath.Join(real, chart.Metadata)
	}
	files, folders, _ := chart.List(root) // readChart tells why
	for _, folder := range folders {
		w.watch(hostfs.Resolve(folder), "")
	}
	for _, name := range slices.Concat(files, ValuesFiles(root)) {
		w.watchPath(name)
		if _, err := os.Lstat(name + skipSuffix); err == nil {
			skipped = true
		}
	}
	if u := w.previous[filepath.Join(w.dir.Path, rel)]; u != nil && !slices.Equal(u.listing, files) {
		u.stale = true
	}
	w.file(rel, real, skipped, func(_ string, a access) *unit { return readChart(root, root, ValuesFiles(root), a) })
}

// ReadChart reads the archive or folder at root as if it were at place, and had its values in one of the given files.
func (r Reader) ReadChart(root, place string, values []string) *Content {
	return readChart(root, place, values, access{device: r.Device}).content
}

// readChart keeps none of the chart in memory.
func readChart(root, place string, values []string, a access) *unit {
	u := newUnit(a)
	main := root
	if !isArchive(root) {
		main = filepath.Join(root, chart.Metadata)
	}
	u.note(main)
	object, err := u.helmChart(root, place, values)
	switch {
	case err != nil:
		u.content = fault(!errors.Is(err, chart.ErrNoChart), "%v", err)
		// The next scan may be able to read what this one could not.
		_, u.stale = errors.AsType[*fs.PathError](err)
	default:
		// Signs of a cut mean nothing in an archive, and a folder's would hold back every new version.
		u.content = FromBytes(object)
		for i := range u.content.Objects {
			u.content.Objects[i].Line = 0
		}
	}
	u.content.Chart = root
	return u
}

func (u *unit) helmChart(root, place string, candidates []string) ([]byte, error) {
	var listErr, damage error
	u.listing, _, listErr = chart.List(root)
	values, valuesErr := u.values(candidates)
	digest, err := chart.DigestOf(root, u.listing, func(name string) ([sha256.Size]byte, error) {
		err := u.stream(name, func(r io.Reader) {
			if isArchive(name) {
				damage = cmp.Or(damage, chart.CheckArchive(r))
			} else if rel, _ := filepath.Rel(root, name); rel == "values.yaml" || strings.HasPrefix(rel, "templates/") {
				damage = cmp.Or(damage, device.RefuseEncrypted(rel, r))
			}
			if name != root && errors.Is(damage, chart.ErrNoChart) {
				damage = nil // a chart may carry any file
			}
		})
		return u.inputs[name].digest, err
	})
	if errors.Is(err, parse.ErrTooLarge) {
		err = errors.New("it is too large for a chart: move it out")
	}
	name := chart.ReleaseName(place)
	if err := cmp.Or(listErr, err, damage, valuesErr, chart.CheckName(name)); err != nil {
		return nil, err
	}
	var object chart.HelmChart
	object.APIVersion, object.Kind = chart.Resource.GroupVersion().String(), chart.Kind
	object.Namespace, object.Name, object.Annotations = chart.BareNamespace, name, map[string]string{chart.AnnotationDigest: digest}
	object.Spec.Chart, object.Spec.TargetNamespace, object.Spec.ValuesContent = "./"+filepath.Base(place), chart.BareTarget, values
	if !isArchive(root) {
		object.Spec.Chart = "." // from its Chart.yaml
	}
	return json.Marshal(object)
}

func (u *unit) values(candidates []string) (string, error) {
	var (
		found, text string
		faults      error
	)
	for _, name := range candidates {
		data, err := u.read(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err == nil && found != "":
			err = errors.New(filepath.Base(found) + " is there too: keep one")
		case err == nil && len(data) == 0:
			err = errors.New("the file is empty: write a comment in it if that is meant")
		case err == nil:
			if _, err = parse.Values(data); err == nil {
				data, err = parse.Text(data)
			}
		}
		if err != nil {
			faults = errors.New(filepath.Base(name) + ": " + cause(err).Error())
		}
		found, text = name, string(data)
	}
	return text, faults
}

// chartsNamedBy lists the real paths of the main files of the local charts that a file's HelmCharts name.
func chartsNamedBy(name string, content *Content) (files []string) {
	for i := 0; i < len(content.Objects) && content.Chart == ""; i++ {
		source := content.Objects[i].Chart
		if source == nil {
			continue
		}
		if root := source.Path(filepath.Dir(name)); isArchive(root) {
			files = append(files, hostfs.Resolve(root))
		} else if root != "" {
			files = append(files, hostfs.Resolve(filepath.Join(root, chart.Metadata)))
		}
	}
	return files
}
