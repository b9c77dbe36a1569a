package bundle

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/source"
)

// Pack writes a directory as a gzipped tar archive. Of info, it takes what the publisher says. Links are followed.
func Pack(to io.Writer, dir string, info Info) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	p := packer{root: dir}
	if err := p.list("."); err != nil {
		return err
	}
	zipped := gzip.NewWriter(to)
	archive := tar.NewWriter(zipped)
	add := func(name string, size int64, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: info.Created})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	}
	described, err := json.Marshal(Info{Created: info.Created, Revision: info.Revision, Rollout: info.Rollout})
	if err == nil {
		err = add(infoFile, int64(len(described)), bytes.NewReader(described))
	}
	slices.Sort(p.files)
	for _, name := range slices.Compact(p.files) {
		if err == nil {
			err = p.open(name, add)
		}
	}
	return cmp.Or(err, archive.Close(), zipped.Close())
}

type packer struct {
	root string
	// files are relative to root. above holds the real paths of the folders being listed.
	files, above []string
	inputs       source.Inputs
}

func (p *packer) list(rel string) error {
	dir := hostfs.Resolve(filepath.Join(p.root, rel))
	if slices.ContainsFunc(p.above, func(above string) bool { return hostfs.Within(above, dir) }) {
		return fmt.Errorf("%s is a link that loops: remove it", filepath.Join(p.root, rel))
	}
	p.above = append(p.above, dir)
	defer func() { p.above = p.above[:len(p.above)-1] }()
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := path.Join(rel, entry.Name())
		if err != nil || source.IsIgnored(entry.Name()) && entry.Name() != ".helmignore" {
			continue
		}
		var info fs.FileInfo
		switch info, err = os.Stat(filepath.Join(p.root, name)); {
		case err != nil:
		case info.IsDir():
			err = p.list(name)
		case !info.Mode().IsRegular():
			err = fmt.Errorf("%s is not a regular file: remove it", filepath.Join(p.root, name))
		case len(p.files) >= MaxFiles:
			err = fmt.Errorf("%s has more than the %d files that a bundle may have", p.root, MaxFiles)
		default:
			p.files = append(p.files, name)
			p.addInputs(name)
		}
	}
	return err
}

// addInputs adds the hidden files that a kustomization reads, such as .env.
func (p *packer) addInputs(name string) {
	if !source.IsKustomization(name) {
		return
	}
	inputs, _ := p.inputs.Of(filepath.Join(p.above[0], name)) // the check of the bundle says what is wrong
	for _, input := range inputs {
		if rel, err := filepath.Rel(p.above[0], input); err == nil && filepath.IsLocal(rel) {
			p.files = append(p.files, filepath.ToSlash(rel))
		}
	}
}

var privateKey = regexp.MustCompile(`(?m)^(AGE-SECRET-KEY-|-----BEGIN ENCRYPTED (SIGSTORE|COSIGN) PRIVATE KEY)`)

func (p *packer) open(name string, use func(name string, size int64, content io.Reader) error) error {
	f, err := os.Open(filepath.Join(p.root, name))
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	content := bufio.NewReader(f)
	if start, _ := content.Peek(content.Size()); privateKey.Match(start) {
		return fmt.Errorf("%s is a private key, which every device would get: move it out", f.Name())
	}
	return use(name, info.Size(), content)
}
