// Package images brings archives of container images into the runtime, and
// keeps them there.
package images

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/klauspost/compress/zstd"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/ulikunitz/xz"
)

const (
	// nameAnnotation holds an image's whole name, where OCI's own may hold just a tag.
	nameAnnotation = "io.containerd.image.name"
	maxIndexBytes  = 4 << 20
)

// read gives use the tar stream of a file, whose compression it tells by its first bytes.
func read(file string, use func(io.Reader) error) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	buffered := bufio.NewReaderSize(f, 64<<10)
	magic, _ := buffered.Peek(6) // a shorter file is no archive either
	var stream io.Reader = buffered
	switch starts := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }; {
	case starts("\x1f\x8b"):
		stream, err = gzip.NewReader(buffered)
	case starts("BZh"):
		stream = bzip2.NewReader(buffered)
	case starts("\xfd7zXZ\x00"):
		stream, err = xz.NewReader(buffered)
	case starts("\x28\xb5\x2f\xfd"):
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true)); err == nil {
			defer decoder.Close()
		}
		stream = decoder
	}
	if err != nil {
		return unreadable(err)
	}
	return use(stream)
}

func unreadable(err error) error {
	return fmt.Errorf("not a whole tar archive, plain or in gzip, bzip2, xz or zstd (%w): copy it again, as `docker save` wrote it", err)
}

// Contents are the images of an archive.
type Contents struct {
	Names []string
	// base is the name for images that have only a tag, if there are such.
	base string
}

// Inspect reads an archive to its end, so it also tells whether it is whole.
func Inspect(file string) (c Contents, err error) {
	var docker []struct{ RepoTags []string }
	var index oci.Index
	err = read(file, func(stream io.Reader) error {
		for entries := tar.NewReader(stream); ; {
			header, err := entries.Next()
			if err == io.EOF {
				return nil
			}
			if err == nil {
				switch decoder := json.NewDecoder(io.LimitReader(entries, maxIndexBytes)); path.Clean(header.Name) {
				case "manifest.json":
					err = decoder.Decode(&docker)
				case oci.ImageIndexFile:
					err = decoder.Decode(&index)
				}
			}
			if err != nil {
				return unreadable(err)
			}
		}
	})
	if err != nil {
		return c, err
	}
	if docker == nil && index.Manifests == nil {
		return c, errors.New("holds no image, as it has neither manifest.json nor index.json: use `docker save`, not `docker export`")
	}
	// containerd, too, reads the older form only where there is no index.
	if index.Manifests == nil {
		for _, image := range docker {
			c.Names = append(c.Names, image.RepoTags...)
		}
	}
	for _, image := range index.Manifests {
		if name := image.Annotations[nameAnnotation]; name != "" {
			c.Names = append(c.Names, name)
		} else if name = image.Annotations[oci.AnnotationRefName]; strings.ContainsAny(name, "/:@") {
			c.Names = append(c.Names, name)
		} else if name != "" {
			c.base = "localhost/" + repositoryOf(file)
			c.Names = append(c.Names, c.base+":"+name)
		}
	}
	for i, name := range c.Names {
		full, err := reference.ParseDockerRef(name)
		if err != nil {
			return c, fmt.Errorf("names an image %q, which no pod could ask for (%w): tag it again", name, err)
		}
		c.Names[i] = full.String()
	}
	if c.Names == nil {
		return c, errors.New("gives its images no names: save them by name and tag, not by id")
	}
	slices.Sort(c.Names)
	c.Names = slices.Compact(c.Names)
	return c, nil
}

var (
	extensions = regexp.MustCompile(`(\.(oci|tar|tgz|gz|bz2|xz|zst))+$`)
	separators = regexp.MustCompile(`[^a-z0-9]+`)
)

func repositoryOf(file string) string {
	stem := extensions.ReplaceAllString(strings.ToLower(filepath.Base(file)), "")
	return strings.Trim(separators.ReplaceAllString(stem, "-"), "-")
}
