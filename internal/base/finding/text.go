package finding

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

var fold = strings.NewReplacer("-", "", "_", "", " ", "").Replace

// Nearest returns the known word that a mistyped one most likely stands for, or "".
func Nearest(word string, known []string) string {
	word = fold(strings.ToLower(word))
	nearest, best := "", min(len(word)/3, 4)+1
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		folded := fold(strings.ToLower(candidate))
		if len(word) >= len(folded)+best || len(folded) >= len(word)+best {
			continue
		}
		if distance := levenshtein.ComputeDistance(word, folded); distance < best {
			nearest, best = candidate, distance
		}
	}
	return nearest
}

// Suggest words a fix for an unknown word: the nearest known one, or else the fallback.
func Suggest(word string, known []string, fallback string) string {
	if nearest := Nearest(word, known); nearest != "" {
		return fmt.Sprintf("did you mean %s?", nearest)
	}
	return fallback
}

// Printable escapes control characters, so that users' text cannot drive a terminal or forge a line.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			fmt.Fprintf(&out, `\x%02x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Some joins the first few of many names.
func Some(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Clip shortens a text that is stored or published to at most some bytes, and marks the cut.
// It also replaces bytes that are not UTF-8. JSON would do so anyway, and the text would not read back as it was stored.
func Clip(text string, most int) string {
	const mark = "..."
	text = strings.ToValidUTF8(text, string(unicode.ReplacementChar))
	if len(text) <= most {
		return text
	}
	kept := strings.ToValidUTF8(text[:most-len(mark)], "")
	return secret.WithoutLastWord(kept) + mark
}
