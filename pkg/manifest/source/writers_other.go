//go:build !linux

package source

// Other systems do not tell who has a file open, so a file is read once it has not changed for a moment.

func openForWriting(string) (isOpen, certain bool) { return false, true }

type closeEvents struct{}

func newCloseEvents() *closeEvents        { return nil }
func (*closeEvents) close()               {}
func (*closeEvents) watch(string)         {}
func (*closeEvents) unwatch(string)       {}
func (*closeEvents) unclosed(string) bool { return false }
