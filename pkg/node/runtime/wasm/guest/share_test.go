//go:build linux

package guest

import (
	"testing"
)

func TestOnlyPagesThatAreTheSameAreShared(t *testing.T) {
	for _, c := range [][3]string{
		{"xxaabbccyy", "zzzzaabbcczz", "aabbcc"}, {"aabb", "aabb", "aabb"}, {"xaabbx", "aabb", ""}, {"aaXXcc", "aabbcc", ""},
		{"aabbccddXX", "aabbccdde", "aabbccdd"}, {"", "aa", ""}, {"aa", "", ""},
	} {
		if a, b, size := sameRun([]byte(c[0]), []byte(c[1]), 2); size != len(c[2]) ||
			size > 0 && (c[0][a:a+size] != c[2] || c[1][b:b+size] != c[2]) {
			t.Errorf("%q: got %d, %d and %d", c, a, b, size)
		}
	}
}
