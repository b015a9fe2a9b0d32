// Package lineend knows the ways in which a line may end: LF, CRLF, or CR alone.
// A reader calls ToLF once, and then looks only for LF. A writer asks Of, so that a file keeps its owner's line ends.
package lineend

import "strings"

var toLF = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// ToLF ends each line of a UTF-8 text in LF. YAML and systemd also take CRLF, or CR alone, for the end of a line.
func ToLF[Text string | []byte](text Text) Text { return Text(toLF.Replace(string(text))) }

// Split is for a text in which a CR by itself may be part of a value. That CR ends a line only if nothing else does.
func Split(text string) []string {
	if IsOnlyCR(text) {
		text = ToLF(text)
	}
	return strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
}

// Trim takes the end off a line.
func Trim(line string) string { return strings.TrimRight(line, "\r\n") }

// Of returns the end for lines that are added to a text: CRLF if the text's first line has that, or else LF.
func Of(text string) string {
	first, _, hasLF := strings.Cut(text, "\n")
	if hasLF && strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

// IsOnlyCR reports whether a text's lines all end in CR alone. It ignores a final LF, which editors add.
func IsOnlyCR(text string) bool {
	text = strings.TrimSpace(text)
	return strings.Contains(text, "\r") && !strings.Contains(text, "\n")
}

// HasLoneCR reports whether any line ends in CR alone.
func HasLoneCR(text string) bool { return strings.Count(text, "\r") > strings.Count(text, "\r\n") }
