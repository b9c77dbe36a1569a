package etcdapi

// KeyRange is the keys from start up to, but not including, end.
type KeyRange struct{ Start, End string }

// AllKeys relies on keys being UTF-8, in which the byte 0xff does not occur.
var AllKeys = KeyRange{"", "\xff"}

// Range follows etcd: no end means one key, and a zero byte means no end.
func Range(key, end string) KeyRange {
	switch {
	case end == "\x00" || key == "" && end == "":
		return KeyRange{key, AllKeys.End}
	case end == "":
		return KeyRange{key, Successor(key)}
	}
	return KeyRange{key, end}
}

// Successor is the next key.
func Successor(key string) string { return key + "\x00" }

func (r KeyRange) contains(key string) bool { return key >= r.Start && key < r.End }
