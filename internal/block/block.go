// Package block edits the one marked block that the steward keeps in a config
// file. Taking the block out gives back exactly the bytes that were there before.
package block

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	beginMark = "# BEGIN rke2-steward"
	endMark   = "# END rke2-steward"
	beginLine = beginMark + ": generated from steward.yaml; edit that file instead"
	bom       = "\xef\xbb\xbf"
)

// Setting is one key of the block. A key that ends in + has a list; any other has one value.
type Setting struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

// Origin says what had to be created to hold the block, and so goes when the block goes.
type Origin string

// The origins, as the comment that records each inside the block.
const (
	Existing  Origin = ""
	NewFile   Origin = "# This file was created for the block."
	NewFolder Origin = "# This file and its folder were created for the block."
)

// Damage is a block whose marks do not pair up, so that ours cannot be told from the operator's.
type Damage struct {
	Line  int
	Cause string
}

func (d *Damage) Error() string { return fmt.Sprintf("line %d: %s", d.Line, d.Cause) }

// File is a config file, cut at the block or at the place where a block would go.
type File struct {
	before, block, after string
	// FirstLine and LastLine are the lines of the marks; both are 0 if there is no block.
	FirstLine, LastLine int
}

// Parse finds the block. Its error is a *Damage.
func Parse(data []byte) (File, error) {
	var file File
	text := string(data)
	offset, start, number := len(text)-len(strings.TrimPrefix(text, bom)), 0, 0
	for line := range strings.Lines(text[offset:]) {
		number++
		switch begins, ends := strings.HasPrefix(line, beginMark), strings.HasPrefix(line, endMark); {
		case begins && file.FirstLine != 0:
			return File{}, &Damage{number, "a second BEGIN mark"}
		case begins:
			file.FirstLine, start = number, offset
		case ends && (file.FirstLine == 0 || file.LastLine != 0):
			return File{}, &Damage{number, "an END mark with no BEGIN mark"}
		case ends:
			end := offset + len(line)
			file.LastLine, file.before, file.block, file.after = number, text[:start], text[start:end], text[end:]
		}
		offset += len(line)
	}
	switch {
	case file.FirstLine == 0:
		end := documentEnd(text)
		file.before, file.after = text[:end], text[end:]
	case file.LastLine == 0:
		return File{}, &Damage{file.FirstLine, "a BEGIN mark with no END mark"}
	case !strings.HasSuffix(file.block, "\n"):
		// A block that does not end its last line took that line ending from the text before it.
		file.before = strings.TrimSuffix(file.before, lineEnding(file.block))
	}
	return file, nil
}

var documentMark = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)

// documentEnd is where the first YAML document ends. RKE2 reads no further.
func documentEnd(text string) int {
	offset, begun := len(text)-len(strings.TrimPrefix(text, bom)), false
	for line := range strings.Lines(text[offset:]) {
		if documentMark.MatchString(line) && (begun || line[0] == '.') {
			break
		}
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' && line[0] != '%' {
			begun = true
		}
		offset += len(line)
	}
	return offset
}

func lineEnding(text string) string {
	if first, _, found := strings.Cut(text, "\n"); found && strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

// Present reports whether the file has a block.
func (f File) Present() bool { return f.FirstLine != 0 }

// Origin says what was created for the block.
func (f File) Origin() Origin {
	for _, origin := range []Origin{NewFile, NewFolder} {
		if strings.Contains(f.block, string(origin)) {
			return origin
		}
	}
	return Existing
}

// Without returns the file with no block, or nil if it existed only to hold one.
func (f File) Without() []byte {
	rest := f.before + f.after
	if rest == "" && f.Origin() != Existing {
		return nil
	}
	return append([]byte{}, rest...)
}

// With returns the file with a block of these settings, in place of any that it has.
func (f File) With(settings []Setting, origin Origin) []byte {
	lines := []string{beginLine}
	if origin != Existing {
		lines = append(lines, string(origin))
	}
	lines = slices.Concat(lines, Lines(settings), []string{endMark})

	ending := lineEnding(f.before + f.after)
	text := strings.Join(lines, ending)
	if before := strings.TrimPrefix(f.before, bom); before != "" && !strings.HasSuffix(before, "\n") {
		return []byte(f.before + ending + text)
	}
	return []byte(f.before + text + ending + f.after)
}

// Lines writes settings as YAML.
func Lines(settings []Setting) []string {
	var lines []string
	for _, setting := range settings {
		if !strings.HasSuffix(setting.Key, "+") {
			lines = append(lines, setting.Key+": "+scalar(setting.Values[0]))
			continue
		}
		lines = append(lines, setting.Key+":")
		for _, value := range setting.Values {
			lines = append(lines, "  - "+scalar(value))
		}
	}
	return lines
}

// plain matches paths and name=value items that YAML can only read as the text they are.
var plain = regexp.MustCompile(`^(/|[a-z][a-z0-9-]*=)([A-Za-z0-9_./,=:-]*[A-Za-z0-9_./,=-])?$`)

func scalar(text string) string {
	if plain.MatchString(text) {
		return text
	}
	return strconv.QuoteToASCII(text) // every escape that Go writes is one of YAML's too
}

// Editable reports whether the data is in an encoding to which a block can be added.
func Editable(data []byte) bool { return bytes.IndexByte(data, 0) < 0 }
