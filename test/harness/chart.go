package harness

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
)

// Chart returns the archive of a Helm chart with the given files, and a Chart.yaml.
func Chart(name, version string, files map[string]string) string {
	all := map[string]string{"Chart.yaml": "apiVersion: v2\nname: " + name + "\nversion: " + version + "\n"}
	maps.Copy(all, files)
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	// Writing to memory cannot fail.
	for _, path := range slices.Sorted(maps.Keys(all)) {
		_ = entries.WriteHeader(&tar.Header{Name: name + "/" + path, Mode: 0o644, Size: int64(len(all[path]))})
		_, _ = entries.Write([]byte(all[path]))
	}
	_, _ = entries.Close(), zipped.Close()
	return archive.String()
}
