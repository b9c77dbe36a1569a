//go:build linux

package monitor

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLogHasEveryByteHoweverItIsWritten(t *testing.T) {
	random, path := rand.New(rand.NewPCG(1, 2)), filepath.Join(t.TempDir(), "log")
	var want, got string
	for _, length := range []int{0, 5, maxLogLine - 1, maxLogLine, maxLogLine + 1, 3 * maxLogLine, 0, 9} {
		want += strings.Repeat("x", length) + "\n"
	}
	log, err := openLog(path)
	if err != nil {
		t.Fatal(err)
	}
	stream := log.stream("stdout")
	for rest := strings.TrimSuffix(want, "\n"); rest != ""; {
		n := min(len(rest), random.IntN(maxLogLine*3/2))
		_, _ = stream.Write([]byte(rest[:n]))
		rest = rest[n:]
	}
	stream.flush()
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		entry := strings.SplitN(line, " ", 4)
		got += entry[3]
		if entry[2] == "P" {
			got = strings.TrimSuffix(got, "\n")
		}
		if len(entry[3]) > maxLogLine+1 {
			t.Errorf("an entry has %d bytes", len(entry[3]))
		}
	}
	if got != want {
		t.Errorf("got %d bytes, want %d", len(got), len(want))
	}
}
