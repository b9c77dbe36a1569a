package install

import (
	"os"
	"strings"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/shell"
)

// checkMove refuses a data directory that would leave the service's cluster behind for an empty one.
func (p *Plan) checkMove(configured datadir.Dir, problems *config.Problems) {
	dir := p.Config.DataDir
	// The settings may have been edited since the service last started.
	for _, old := range []datadir.Dir{p.serviceDataDir(), configured} {
		if !hasKeys(old) || hostfs.Resolve(string(old)) == hostfs.Resolve(string(dir)) {
			continue
		}
		p.moved = true
		if hasKeys(dir) {
			problems.Warnf("data-dir: the cluster in %s stays there, and the service runs the one in %s", old, dir)
			if volumes, _ := os.ReadDir(old.Storage()); len(volumes) > 0 {
				problems.Warnf("data-dir: a volume keeps its path for life, so pods go on using those in %s: do not delete that",
					old.Storage())
			}
			return
		}
		problems.Errorf("data-dir: the cluster is in %s, and %s would start an empty one: "+
			"to move it, run `%s stop lite` and `cp -aT %s %s` first; to start afresh, stop the service and rename the old directory",
			old, dir, p.layout.command("systemctl"), shell.Quote(string(old)), shell.Quote(string(dir)))
		return
	}
}

// hasKeys reports whether a server or an agent has got far enough in dir to have something to lose.
func hasKeys(dir datadir.Dir) bool { return dir != "" && hasData(string(dir)) && exists(dir.PKI()) }

// serviceDataDir is the directory that the last installation opened the sandbox for, or empty if that is not known.
func (p *Plan) serviceDataDir() datadir.Dir {
	l := p.layout
	text, _ := os.ReadFile(l.dropIn()) // the default needs none
	for line := range strings.Lines(string(text)) {
		for _, key := range []string{"RequiresMountsFor=", dataDirComment} {
			if word, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), key); ok {
				return datadir.Dir(fromUnitWord(word))
			}
		}
	}
	if !l.User && (p.hadUnit || l.Packaged) {
		return l.DataDir
	}
	return ""
}

// fromUnitWord undoes unitWord.
func fromUnitWord(word string) string {
	if quoted, ok := strings.CutPrefix(word, `"`); ok {
		word = strings.NewReplacer(`\\`, `\`, `\"`, `"`).Replace(strings.TrimSuffix(quoted, `"`))
	}
	return strings.ReplaceAll(word, "%%", "%")
}
