package manifests

import (
	"strconv"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/controllers/manifests/source"
)

// fileEnd is what a file's record says of how the file ends, so that a restart forgets no suspicion.
type fileEnd struct {
	// signs is the source.Content.EndSigns of the last version that was trusted.
	signs int
	// cutAt is the size of a later version that is not, or zero.
	cutAt int64
}

func fileEndOf(data map[string]string) (end fileEnd) {
	// Each is zero if it is absent.
	end.signs, _ = strconv.Atoi(data["endSigns"])
	end.cutAt, _ = strconv.ParseInt(data["cutAt"], 10, 64)
	return end
}

func (e fileEnd) addTo(data map[string]string) {
	if e.signs > 0 {
		data["endSigns"] = strconv.Itoa(e.signs)
	}
	if e.cutAt > 0 {
		data["cutAt"] = strconv.FormatInt(e.cutAt, 10)
	}
}

func (e fileEnd) suspects(c *source.Content) bool {
	return !c.Opaque && c.Size > 0 && (c.Abandoned || c.EndSigns > e.signs || c.Size == e.cutAt)
}

// after returns the record for a version of the file. shortened says that it is suspected, and has lost objects.
func (e fileEnd) after(c *source.Content, shortened bool) fileEnd {
	switch {
	case shortened:
		return fileEnd{e.signs, c.Size}
	case c.Opaque || c.Size == 0:
		return e
	}
	return fileEnd{signs: c.EndSigns}
}

// cutOff returns the files whose end may be missing.
func (s *status) cutOff(dirs []source.Dir) map[plan.Origin]bool {
	suspects := map[plan.Origin]bool{}
	for _, dir := range dirs {
		for _, file := range dir.Files {
			if origin := (plan.Origin{Dir: dir.Path, File: file.Path}); s.files[origin].end.suspects(file.Content) {
				suspects[origin] = true
			}
		}
	}
	return suspects
}
