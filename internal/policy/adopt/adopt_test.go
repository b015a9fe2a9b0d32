package adopt

import "testing"

func TestACommentGetsThePolicysLineEnds(t *testing.T) {
	for text, want := range map[string]string{
		"":             "\n# c\n",
		"a: 1":         "a: 1\n\n# c\n",
		"a: 1\r\n":     "a: 1\r\n\r\n# c\r\n",
		"a: 1\r\nb: 2": "a: 1\r\nb: 2\r\n\r\n# c\r\n",
	} {
		if got := withComment(text, "# c\n"); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}
