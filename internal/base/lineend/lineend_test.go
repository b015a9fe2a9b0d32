package lineend

import (
	"slices"
	"testing"
)

func TestEachWayToEndALine(t *testing.T) {
	for _, c := range []struct {
		text, withLF, end string
		lines             []string
		hasLoneCR         bool
	}{
		{"a\nb", "a\nb", "\n", []string{"a", "b"}, false},
		{"a\r\nb\r\n", "a\nb\n", "\r\n", []string{"a", "b", ""}, false},
		{"a\rb\n", "a\nb\n", "\n", []string{"a", "b", ""}, true},
		{"a\rb\r\nc", "a\nb\nc", "\r\n", []string{"a\rb", "c"}, true},
	} {
		if got := ToLF(c.text); got != c.withLF {
			t.Errorf("ToLF(%q) = %q", c.text, got)
		}
		if got := Of(c.text); got != c.end {
			t.Errorf("Of(%q) = %q", c.text, got)
		}
		if got := Split(c.text); !slices.Equal(got, c.lines) {
			t.Errorf("Split(%q) = %q", c.text, got)
		}
		if got := HasLoneCR(c.text); got != c.hasLoneCR {
			t.Errorf("HasLoneCR(%q) = %t", c.text, got)
		}
	}
}
