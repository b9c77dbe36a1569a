// Package oci reads archives of images, for containerd and the WebAssembly store alike.
package oci

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// Read gives use the content of a file, without any compression.
func Read(file string, use func(io.Reader) error) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	return Decompress(f, use)
}

// Decompress tells the compression by the first bytes.
func Decompress(content io.Reader, use func(io.Reader) error) (err error) {
	buffered := bufio.NewReaderSize(content, 64<<10)
	magic, _ := buffered.Peek(6) // a shorter file is no archive either
	var stream io.Reader = buffered
	switch starts := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }; {
	case starts("\x1f\x8b"):
		stream, err = gzip.NewReader(buffered)
	case starts("BZh"):
		stream = bzip2.NewReader(buffered)
	case starts("\xfd7zXZ\x00"):
		stream, err = xz.NewReader(buffered)
	// pzstd begins with one of the sixteen kinds of frame that are to be skipped.
	case starts("\x28\xb5\x2f\xfd") || len(magic) >= 4 && magic[0]>>4 == 5 && string(magic[1:4]) == "\x2a\x4d\x18":
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
		if err == nil {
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
