package yamldoc

import (
	"bytes"
	"regexp"
)

var carriageReturn = regexp.MustCompile(`\r\n?`)

// WithLF ends each line of a UTF-8 text in LF. YAML and systemd also take CRLF, or CR alone, for the end of a line.
func WithLF(data []byte) []byte { return carriageReturn.ReplaceAll(data, []byte("\n")) }

// HasOnlyCR reports whether a text's lines all end in CR alone. It ignores a final LF, which editors add.
func HasOnlyCR(data []byte) bool {
	text := bytes.TrimSpace(data)
	return bytes.ContainsRune(text, '\r') && !bytes.ContainsRune(text, '\n')
}
