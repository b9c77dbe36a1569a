package chart

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// The names by which a chart is known on disk.
const (
	ArchiveSuffix = ".tgz"
	Metadata      = "Chart.yaml"
	ValuesSuffix  = ".values.yaml"
)

// StaticPrefix is how a HelmChart of k3s's names a file in the folder static of the data directory.
const StaticPrefix = "https://%{KUBERNETES_API}%/static/"

const (
	// MaxSize bounds an archive, and maxUnpacked, as in Helm, what is in it.
	MaxSize     = 32 << 20
	maxUnpacked = 100 << 20
	maxFiles    = 5000
)

var (
	versionSuffix = regexp.MustCompile(`-v?\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?$`)
	releaseName   = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
)

// ReleaseName names the release of an archive or a folder. It leaves the version out, so that a newer file is an upgrade.
func ReleaseName(file string) string {
	return versionSuffix.ReplaceAllString(strings.TrimSuffix(filepath.Base(file), ArchiveSuffix), "")
}

// CheckName applies Helm's rule for the name of a release.
func CheckName(name string) error {
	if len(name) > 53 || !releaseName.MatchString(name) {
		return fmt.Errorf("%q cannot name a release: use at most 53 lower-case letters, digits, dashes and dots", name)
	}
	return nil
}

// Path returns the file or folder that the source names, or "" if it is not local. A relative one starts at base.
func (s Source) Path(base string) string {
	name := strings.TrimPrefix(s.Chart, "file://")
	switch {
	case s.ChartContent != "" || s.Repo != "" || strings.Contains(name, "://"):
		return ""
	case filepath.IsAbs(name):
		return filepath.Clean(name)
	case strings.HasPrefix(name, ".") || strings.HasSuffix(name, ArchiveSuffix):
		return filepath.Join(base, name)
	}
	return ""
}

// ErrNoChart is about a whole archive of something else.
var ErrNoChart = errors.New("the archive is no chart, as it has no " + Metadata + " in its top folder: move it out")

// CheckArchive reads an archive to its end, where gzip's checksum shows whether it is whole.
func CheckArchive(r io.Reader) error {
	found := false
	unzipped, err := gzip.NewReader(r)
	if err == nil {
		limited := io.LimitReader(unzipped, maxUnpacked)
		for entries := tar.NewReader(limited); err == nil; {
			var header *tar.Header
			header, err = entries.Next()
			if err == nil {
				_, rest, _ := strings.Cut(header.Name, "/")
				found = found || path.Clean(rest) == Metadata
			}
		}
		if err == io.EOF {
			_, err = io.Copy(io.Discard, limited)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("the archive is cut off or damaged (%w): copy it again", err)
	case !found:
		return ErrNoChart
	}
	return nil
}

// List returns the files of the chart at root in a stable order, and its folders. Like Helm, it follows links.
func List(root string) (files, folders []string, err error) {
	var visit func(name string) error
	visit = func(name string) error {
		info, err := os.Stat(name)
		switch {
		case err != nil:
			return err
		case len(files)+len(folders) > maxFiles:
			return fmt.Errorf("%s has more than %d files: package it with `helm package`", root, maxFiles)
		case info.Mode().IsRegular():
			files = append(files, name)
			return nil
		case !info.IsDir():
			return &fs.PathError{Op: "read", Path: name, Err: errors.New("not a regular file")}
		}
		folders = append(folders, name)
		entries, err := os.ReadDir(name)
		for _, entry := range entries {
			base := entry.Name()
			if err == nil && base != ".git" && !strings.HasSuffix(base, "~") && !strings.HasSuffix(base, ".swp") {
				err = visit(filepath.Join(name, base))
			}
		}
		return err
	}
	err = visit(root)
	return files, folders, err
}

// DigestOf identifies the chart at root by its files' names and hashes.
func DigestOf(root string, files []string, hashOf func(file string) ([sha256.Size]byte, error)) (string, error) {
	all := sha256.New()
	for _, file := range files {
		sum, err := hashOf(file)
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(all, "%x %q\n", sum, strings.TrimPrefix(file, root))
	}
	return hex.EncodeToString(all.Sum(nil)[:16]), nil
}

// Digest is DigestOf for the files as they are now.
func Digest(root string) (string, error) {
	files, _, err := List(root)
	if err != nil {
		return "", err
	}
	return DigestOf(root, files, func(name string) (sum [sha256.Size]byte, err error) {
		file, err := os.Open(name)
		if err != nil {
			return sum, err
		}
		defer func() { _ = file.Close() }()
		hash := sha256.New()
		_, err = io.Copy(hash, io.LimitReader(file, MaxSize+1))
		hash.Sum(sum[:0])
		return sum, err
	})
}

// Stamp changes when the chart at root may have. It reads no file.
func Stamp(root string) string {
	files, _, _ := List(root)
	stamp, _ := DigestOf(root, files, func(name string) ([sha256.Size]byte, error) {
		info, err := os.Stat(name)
		if err != nil {
			return [sha256.Size]byte{}, err
		}
		return sha256.Sum256(fmt.Append(nil, info.Size(), info.ModTime().UnixNano())), nil
	})
	return stamp
}
