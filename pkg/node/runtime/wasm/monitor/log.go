//go:build linux

package monitor

import (
	"bytes"
	"fmt"
	"os"
	"sync"
	"time"
)

// maxLogLine is where a line is split into partial entries, as containerd does it.
const maxLogLine = 16 << 10

// containerLog is a file in the format that the kubelet reads.
type containerLog struct {
	mu   sync.Mutex
	file *os.File
}

func openLog(path string) (*containerLog, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	return &containerLog{file: file}, err
}

// reopen follows a rotation. The kubelet undoes that if no new file appears.
func (l *containerLog) reopen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if next, err := openLog(l.file.Name()); err == nil {
		_ = l.file.Close()
		l.file = next.file
	}
}

func (l *containerLog) stream(name string) *logStream { return &logStream{log: l, name: name} }

type logStream struct {
	log  *containerLog
	name string
	// rest is a line that has not ended yet.
	rest, entries []byte
}

// Write never fails, as a full disk should not stop the module.
func (s *logStream) Write(p []byte) (int, error) {
	now, text := time.Now().Format(time.RFC3339Nano), append(s.rest, p...)
	s.entries = s.entries[:0]
	for {
		if end := bytes.IndexByte(text, '\n'); end >= 0 && end <= maxLogLine {
			s.entries, text = fmt.Appendf(s.entries, "%s %s F %s\n", now, s.name, text[:end]), text[end+1:]
		} else if len(text) > maxLogLine {
			s.entries, text = fmt.Appendf(s.entries, "%s %s P %s\n", now, s.name, text[:maxLogLine]), text[maxLogLine:]
		} else {
			break
		}
	}
	s.rest = append(s.rest[:0], text...)
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	_, _ = s.log.file.Write(s.entries)
	return len(p), nil
}

// flush ends a last line that has no newline.
func (s *logStream) flush() {
	if len(s.rest) > 0 {
		_, _ = s.Write([]byte{'\n'})
	}
}
