package parse

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

var byteOrderMark = []byte("\uFEFF")

// Text returns a file's content as UTF-8 with LF line ends, however an editor
// or a shell saved it.
func Text(data []byte) ([]byte, *Error) {
	if len(data) > MaxFileSize {
		return nil, ErrTooLarge
	}
	if wide := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			return nil, errorAt(0, "the file ends in the middle of a UTF-16 or UTF-32 character: copy it again")
		}
		data = decoded
	}
	for bytes.HasPrefix(data, byteOrderMark) {
		data = data[len(byteOrderMark):]
	}
	// DOS tools end a file with Ctrl-Z.
	data = bytes.TrimSuffix(data, []byte{0x1a})
	data = replace(data, "\r\r\n", "\n")
	data = replace(data, "\r\n", "\n")
	data = replace(data, "\r", "\n")
	// Joining files with cat leaves their marks at the start of a line.
	data = replace(data, "\n\uFEFF", "\n")

	if at := bytes.IndexByte(data, 0); at >= 0 {
		return nil, errorAt(lineAt(data, at), "the file holds a NUL byte, so it is damaged or not text: copy it again")
	}
	if !utf8.Valid(data) {
		return nil, errorAt(lineAt(data, firstInvalid(data)), "the text is not UTF-8: save the file as UTF-8")
	}
	return data, nil
}

// wideEncoding recognises UTF-16 and UTF-32 as the YAML specification does: by
// the mark, or else by the zero bytes of a first character that is ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	if len(data) < 2 {
		return nil
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts("\xff\xfe"), data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case starts("\xfe\xff"), data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// replace is bytes.ReplaceAll without the copy when there is nothing to replace.
func replace(data []byte, old, with string) []byte {
	if !bytes.Contains(data, []byte(old)) {
		return data
	}
	return bytes.ReplaceAll(data, []byte(old), []byte(with))
}

func firstInvalid(data []byte) int {
	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
	return len(data)
}

func lineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:offset], []byte{'\n'})
}
