package sqlite

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
)

type walCondition int

const (
	walEmpty walCondition = iota
	walIntact
	walDamaged
)

// The format is described at https://www.sqlite.org/fileformat2.html#walformat.
const (
	walMagic           = 0x377f0682
	walHeaderSize      = 32
	walFrameHeaderSize = 24
)

// inspectWAL tells a write-ahead log that was cut short from one that is
// damaged. SQLite does not: it silently drops everything after a bad frame.
//
// A crash can tear only the last commit. So if two commits follow a bad frame,
// in frames whose checksums follow on from each other, the bad frame was once
// good and acknowledged.
func inspectWAL(path string) (walCondition, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return walEmpty, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	r := bufio.NewReaderSize(f, 64<<10)

	header := make([]byte, walHeaderSize)
	switch _, err := io.ReadFull(r, header); {
	case errors.Is(err, io.EOF):
		return walEmpty, nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return walDamaged, nil
	case err != nil:
		return 0, err
	}
	var order binary.ByteOrder = binary.LittleEndian
	magic, pageSize, salt := binary.BigEndian.Uint32(header), binary.BigEndian.Uint32(header[8:]), header[16:24]
	if magic&1 == 1 {
		order = binary.BigEndian
	}
	sum := storedChecksum(header[24:])
	if magic&^1 != walMagic || pageSize > 1<<16 || pageSize%8 != 0 || (walChecksum{}).add(order, header[:24]) != sum {
		return walDamaged, nil
	}

	frame := make([]byte, walFrameHeaderSize+pageSize)
	broken, commits := false, 0
	for {
		if _, err := io.ReadFull(r, frame); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return walIntact, nil
		} else if err != nil {
			return 0, err
		}
		want := sum.add(order, frame[:8]).add(order, frame[walFrameHeaderSize:])
		sum = storedChecksum(frame[16:])
		isCommit := binary.BigEndian.Uint32(frame[4:]) != 0
		switch {
		case sum != want || !bytes.Equal(frame[8:16], salt):
			broken, commits = true, 0
		case broken && isCommit:
			commits++
			if commits == 2 {
				return walDamaged, nil
			}
		}
	}
}

type walChecksum [2]uint32

func storedChecksum(b []byte) walChecksum {
	return walChecksum{binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:])}
}

func (c walChecksum) add(order binary.ByteOrder, data []byte) walChecksum {
	for ; len(data) >= 8; data = data[8:] {
		c[0] += order.Uint32(data) + c[1]
		c[1] += order.Uint32(data[4:]) + c[0]
	}
	return c
}
