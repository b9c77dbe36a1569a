package manifests

import (
	"strconv"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/source"
)

// fileEnd is what a file's record says of how the file ends, so that a restart forgets no suspicion.
type fileEnd struct {
	// signs and size are the source.Content.EndSigns and objectBytes of the last version that was trusted.
	signs, size int64
	// cutAt is the file size of a later version that is not, or zero.
	cutAt int64
}

func (e *fileEnd) fields() map[string]*int64 {
	return map[string]*int64{"endSigns": &e.signs, "bytes": &e.size, "cutAt": &e.cutAt}
}

func fileEndOf(data map[string]string) (end fileEnd) {
	for name, field := range end.fields() {
		*field, _ = strconv.ParseInt(data[name], 10, 64) // It is zero if it is absent.
	}
	return end
}

func (e fileEnd) addTo(data map[string]string) {
	for name, field := range e.fields() {
		if *field > 0 {
			data[name] = strconv.FormatInt(*field, 10)
		}
	}
}

// objectBytes is a size that comments and layout do not change.
func objectBytes(c *source.Content) (size int64) {
	for i := range c.Objects {
		size += int64(c.Objects[i].Size)
	}
	return size
}

func (e fileEnd) judge(c *source.Content) plan.Cut {
	newSigns := int64(c.EndSigns) > e.signs
	switch {
	case c.Opaque || c.Size == 0:
	case c.Size == e.cutAt, c.Abandoned && newSigns, (c.Abandoned || newSigns) && objectBytes(c) < e.size:
		return plan.LikelyCut
	case c.Abandoned || newSigns:
		return plan.MaybeCut
	}
	return plan.Whole
}

// after returns the record for a version of the file. shortened says that it is taken to be cut off.
func (e fileEnd) after(c *source.Content, shortened bool) fileEnd {
	switch {
	case shortened:
		return fileEnd{e.signs, e.size, c.Size}
	case c.Opaque || c.Size == 0:
		return e
	}
	return fileEnd{signs: int64(c.EndSigns), size: objectBytes(c)}
}

// cutOff returns the files whose end may be missing.
func (s *published) cutOff(dirs []source.Dir) map[plan.Origin]plan.Cut {
	suspects := map[plan.Origin]plan.Cut{}
	for _, dir := range dirs {
		for _, file := range dir.Files {
			origin := plan.Origin{Dir: dir.Path, File: file.Path}
			if cut := s.files[origin].end.judge(file.Content); cut != plan.Whole && !file.Included && !s.whole[file.Content] {
				suspects[origin] = cut
			}
		}
	}
	return suspects
}

// trust takes a person's word that the files are whole.
func (s *published) trust(dirs []source.Dir) {
	s.whole = map[*source.Content]bool{}
	for _, dir := range dirs {
		for _, file := range dir.Files {
			s.whole[file.Content] = true
		}
	}
}
