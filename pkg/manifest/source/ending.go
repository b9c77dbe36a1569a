package source

import "bytes"

// ending follows the bytes of a file, to tell whether it looks cut off. YAML has no mark for its end.
type ending struct {
	size int64
	last []byte
}

func (e *ending) Write(data []byte) (int, error) {
	const kept = 8
	e.size += int64(len(data))
	e.last = append(e.last, data[max(0, len(data)-kept):]...)
	e.last = e.last[max(0, len(e.last)-kept):]
	return len(data), nil
}

// signs counts what a writer that died leaves: an unfinished line, and a whole number of blocks.
func (e *ending) signs() (n int) {
	const block = 4096
	// A line end in UTF-16 has a zero byte.
	last := bytes.TrimRight(e.last, "\x00")
	if len(last) > 0 && last[len(last)-1] != '\n' && last[len(last)-1] != '\r' {
		n++
	}
	if e.size > 0 && e.size%block == 0 {
		n++
	}
	return n
}
