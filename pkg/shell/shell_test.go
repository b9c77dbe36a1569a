package shell

import (
	"os/exec"
	"testing"
)

func TestAShellReadsTheWordBack(t *testing.T) {
	for _, word := range []string{
		"", "plain", "two words", "it's", `"'"`, `back\slash`, "$HOME", "`echo x`", "$(echo x)", "*", "~", "a;b", "#c", "line\n", "café",
	} {
		out, err := exec.Command("sh", "-c", "printf '[%s]' first "+Quote(word)).Output()
		if want := "[first][" + word + "]"; err != nil || string(out) != want {
			t.Errorf("%s: the shell read %q (%v), want %q", Quote(word), out, err, want)
		}
	}
}

func TestOrdinaryArgumentsStayBare(t *testing.T) {
	for _, word := range []string{"/var/lib/lite/backups/lite-000001-manual.tar.gz", "--server=https://10.0.0.1:6443"} {
		if got := Quote(word); got != word {
			t.Errorf("got %s, want %s", got, word)
		}
	}
}
