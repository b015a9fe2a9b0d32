package block

import (
	"bytes"
	"strings"
	"testing"

	"gopkg.in/yaml.v2"
)

var settings = []Setting{{"file", []string{"/a/b.yaml"}}, {"args+", []string{"a=b,c", "d=e: f"}}}

const written = beginLine + "\nfile: /a/b.yaml\nargs+:\n  - a=b,c\n  - \"d=e: f\"\n" + endMark

func TestBlockGoesWhereRKE2StillReads(t *testing.T) {
	for before, want := range map[string]string{
		"":                       written + "\n",
		"a: b\n":                 "a: b\n" + written + "\n",
		"a: b":                   "a: b\n" + written,
		"a: b\r\n":               "a: b\r\n" + strings.ReplaceAll(written+"\n", "\n", "\r\n"),
		"# c\n---\na: b\n...\n":  "# c\n---\na: b\n" + written + "\n...\n",
		"a: b\n---\nc: d\n":      "a: b\n" + written + "\n---\nc: d\n",
		bom + "---\na: b\n":      bom + "---\na: b\n" + written + "\n",
		written + "\nlater: 1\n": written + "\nlater: 1\n",
	} {
		file, err := Parse([]byte(before))
		if got := string(file.With(settings, Existing)); err != nil || got != want {
			t.Errorf("%q gives %q, %v; want %q", before, got, err, want)
		}
	}
}

func TestMarksThatDoNotPairAreDamage(t *testing.T) {
	for text, want := range map[string]string{
		"a: b\n" + beginLine + "\n":     "line 2: a BEGIN mark with no END mark",
		endMark + "\n":                  "line 1: an END mark with no BEGIN mark",
		written + "\n" + written + "\n": "line 7: a second BEGIN mark",
	} {
		if _, err := Parse([]byte(text)); err == nil || err.Error() != want {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func TestAFileMadeForTheBlockGoesWithIt(t *testing.T) {
	for origin, gone := range map[Origin]bool{Existing: false, NewFile: true, NewFolder: true} {
		file, _ := Parse(File{}.With(settings, origin))
		if file.Origin() != origin || (file.Without() == nil) != gone {
			t.Errorf("origin %q comes back as %q, and leaves %#v", origin, file.Origin(), file.Without())
		}
	}
}

func FuzzTakingTheBlockOutRestoresTheBytes(f *testing.F) {
	for _, seed := range []string{"", "a: b", "a: b\r\nc: d", "a: b\r", "a: b\nc: d\r", bom, bom + "a: b\n...", "...", "\n\n", "a: |\n  x\n---\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, original []byte) {
		file, err := Parse(original)
		if err != nil || file.Present() {
			return
		}
		once, _ := Parse(file.With(settings, Existing))
		twice, err := Parse(once.With(settings[:1], Existing))
		if err != nil || !twice.Present() || !bytes.Equal(twice.Without(), original) {
			t.Errorf("%q comes back as %q, %v", original, twice.Without(), err)
		}
	})
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"a=b", "a=b # c", "a=\nevil: true", "a=b:", "yes", "*x", "a=\"", "a=\u2028\u0085", endMark} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		value = strings.ToValidUTF8(value, "")
		var parsed map[string][]string
		err := yaml.Unmarshal(File{}.With([]Setting{{"k+", []string{value}}}, Existing), &parsed)
		if err != nil || len(parsed) != 1 || len(parsed["k+"]) != 1 || parsed["k+"][0] != value {
			t.Errorf("%q comes back as %q, %v", value, parsed, err)
		}
	})
}
