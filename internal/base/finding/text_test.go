package finding

import "testing"

func TestClippedTextIsShortAndValid(t *testing.T) {
	const most = 10
	for text, want := range map[string]string{
		"short":            "short",
		"just right":       "just right",
		"a little longer":  "a ...",
		"cut inéa letter":  "cut ...",
		"caf\xe9":          "caf\uFFFD",
		"grows \xe9 \xe9!": "grows ...",
	} {
		if got := Clip(text, most); got != want {
			t.Errorf("%q is clipped to %q, want %q", text, got, want)
		}
	}
}
