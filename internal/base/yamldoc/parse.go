package yamldoc

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
)

// Bounds far above any real config, and low enough that a refusal is quick.
const (
	MaxBytes = 1 << 20
	maxDepth = 64
	maxNodes = 400_000
)

// Document is the first document of a file.
type Document struct {
	Node
	// More is the content that follows. Most programs ignore it without a word.
	More *Rest
}

// Rest is what a file holds after its first document.
type Rest struct {
	Place finding.Place
	// Mistake is what ended the first document early. It is nil if a --- or ... line ended it.
	Mistake *finding.Finding
}

// Fix returns the mistake's fix, or else the advice for a second document that was begun on purpose.
func (r Rest) Fix(advice string) string {
	if r.Mistake != nil {
		return r.Mistake.Fix
	}
	return advice
}

var documentMarker = regexp.MustCompile(`^(---|\.\.\.)(\s|$)`)

// hasMarker reports whether a --- or ... line stands after one line, and no later than another.
func hasMarker(data []byte, after, upTo int) bool {
	for i, line := range bytes.Split(Decode(data), []byte("\n")) {
		isBetween := after < i+1 && i+1 <= upTo
		if isBetween && documentMarker.Match(line) {
			return true
		}
	}
	return false
}

// Parse reads a file's first document. It returns a finding if it cannot.
func Parse(file string, data []byte) (Document, finding.List) {
	roots, problems := parse(file, data, 2)
	switch {
	case len(roots) == 0:
		return Document{Node: Node{Place: finding.In(file)}}, problems
	case len(roots) > 1:
		return Document{roots[0], &Rest{Place: roots[1].Place}}, nil
	case len(problems) > 0:
		rest := Rest{Place: problems[0].Place}
		if !hasMarker(data, roots[0].Place.Line, rest.Place.Line) {
			rest.Mistake = &problems[0]
		}
		return Document{roots[0], &rest}, nil
	}
	return Document{Node: roots[0]}, nil
}

// ParseAll reads every document of a file, as far as it can.
func ParseAll(file string, data []byte) ([]Node, finding.List) { return parse(file, data, maxNodes) }

func parse(file string, data []byte, most int) ([]Node, finding.List) {
	if len(data) > MaxBytes {
		return nil, tooLarge(finding.In(file), "the file is larger than 1 MiB")
	}
	data = Decode(data)
	if problem := checkEncoding(file, data); problem != nil {
		return nil, problem
	}
	var roots []Node
	builder := builder{file: file}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); len(roots) < most; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return roots, finding.List{SyntaxError(file, data, err)}
		}
		root := builder.build(document.Content[0], 0)
		if builder.problem != nil {
			return roots, builder.problem
		}
		if root.Kind != Null || len(roots) == 0 {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// Decode returns a file's text as UTF-8, with each line ending in LF.
func Decode(data []byte) []byte { return lineend.ToLF(ToUTF8(data)) }

// ToUTF8 takes off a byte order mark, and converts from UTF-16 if the mark says so.
func ToUTF8(data []byte) []byte {
	converted, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return data
	}
	return converted
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

func checkEncoding(file string, data []byte) finding.List {
	if isText(data) {
		return nil
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !isText(line) {
			return finding.List{finding.YAMLInvalid.At(finding.Place{File: file, Line: i + 1}, "the text is not UTF-8, and has no byte order mark").
				Do("save the file as UTF-8")}
		}
	}
	return nil
}

func tooLarge(place finding.Place, cause string) finding.List {
	return finding.List{finding.InputTooLarge.At(place, "%s", cause).Do("check that this is the right file, and write its values out plainly")}
}

// endedEarly is in the parser's error for text that follows a whole document, with no --- line before it.
const endedEarly = "<document start>"

// noBreakSpace looks like a space, but YAML reads it as part of a word.
const noBreakSpace = "\u00a0"

var (
	errorLine = regexp.MustCompile(`line (\d+): `)
	// The parser quotes values and anchor names, either of which may be a secret.
	quotedInput = regexp.MustCompile("(?s) `.*`|'.*' | of type .*|: (\\[|map\\[|yaml\\.).*")
)

// SyntaxError turns a YAML library's error into a finding that quotes none of the input.
func SyntaxError(file string, data []byte, err error) finding.Finding {
	data = Decode(data)
	place, cause := finding.In(file), strings.TrimPrefix(err.Error(), "yaml: ")
	if match := errorLine.FindStringSubmatchIndex(cause); match != nil {
		place.Line, _ = strconv.Atoi(cause[match[2]:match[3]])
		cause = cause[match[1]:]
		if strings.Contains(cause, endedEarly) {
			place.Line++ // For this error the parser counts lines from zero.
		}
	} else {
		place.Line = firstBadLine(data)
	}
	if !strings.Contains(cause, "expected") {
		cause = quotedInput.ReplaceAllString(cause, "")
	}
	fix := "check the indentation, list dashes and quotes on and above this line"
	lineOf := func(text string) int { return bytes.Count(data[:bytes.Index(data, []byte(text))], []byte("\n")) + 1 }
	if place.Line == 0 {
		fix = "write plain key: value lines, and quote each value that begins with a sign such as { or !"
	}
	hasNoBreakSpaceAfterColon := bytes.Contains(data, []byte(":"+noBreakSpace))
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("```")):
		place.Line, cause, fix = lineOf("```"), "it begins with a Markdown fence", "remove the ``` lines"
	case strings.Contains(cause, endedEarly) && !hasNoBreakSpaceAfterColon:
		fix = "begin this key and the file's first key in the same column, each with a space after its colon"
	case bytes.Contains(data, []byte(noBreakSpace)):
		place.Line = lineOf(noBreakSpace)
		cause = "it has a no-break space, as text from a web page may"
		fix = "type an ordinary space in place of the no-break space"
	case strings.Contains(cause, "cannot start any token"), strings.Contains(cause, "tab character"):
		fix = "indent with spaces, not tabs, and quote a value that begins with @, % or `"
	case strings.Contains(cause, "anchor"), strings.Contains(cause, "alphabetic or numeric"):
		fix = "quote a key or value that begins with * or &"
	}
	return finding.YAMLInvalid.At(place, "%s is not valid YAML: %s", file[strings.LastIndex(file, "/")+1:], cause).Do("%s", fix)
}

// firstBadLine finds the line of an error for which the parser gives none, such as one on line 1. It is 0 if there is none.
func firstBadLine(data []byte) int {
	lines := bytes.SplitAfter(data, []byte("\n"))
	failsUpTo := func(last int) bool {
		err := yaml.Unmarshal(bytes.Join(lines[:last+1], nil), &yaml.Node{})
		return err != nil && !errorLine.MatchString(err.Error())
	}
	if first := sort.Search(len(lines), failsUpTo); first < len(lines) {
		return first + 1
	}
	return 0
}

type builder struct {
	file         string
	nodes, bytes int
	problem      finding.List
}

func (b *builder) place(source *yaml.Node) finding.Place {
	return finding.Place{File: b.file, Line: source.Line}
}

func (b *builder) build(source *yaml.Node, depth int) Node {
	node := Node{Place: b.place(source)}
	b.nodes, b.bytes = b.nodes+1, b.bytes+len(source.Value)
	switch {
	case b.problem != nil:
	case depth > maxDepth:
		b.problem = tooLarge(node.Place, "values are nested more than 64 deep, or an alias refers to itself")
	case b.nodes > maxNodes || b.bytes > 4*MaxBytes:
		b.problem = tooLarge(node.Place, "the file's values, with aliases expanded, are too many")
	case source.Kind == yaml.AliasNode:
		return b.build(source.Alias, depth+1)
	case source.Kind == yaml.SequenceNode:
		node.Kind = List
		for _, item := range source.Content {
			node.Items = append(node.Items, b.build(item, depth+1))
		}
	case source.Kind == yaml.MappingNode:
		node.Kind, node.Fields = Map, b.fields(source, depth+1)
	case source.Tag != "!!null":
		node.Kind, node.Text = Scalar, source.Value
		node.Plain = source.Style == 0 || source.Style == yaml.TaggedStyle && source.Tag != "!!str"
	}
	return node
}

func (b *builder) fields(source *yaml.Node, depth int) []Field {
	var own, merged []Field
	taken := map[string]bool{}
	for i := 0; i+1 < len(source.Content); i += 2 {
		key, value := source.Content[i], b.build(source.Content[i+1], depth)
		if key.Tag == "!!merge" {
			for _, from := range value.Elements() {
				merged = append(merged, from.Fields...)
			}
			continue
		}
		name := key.Value
		if key.Kind != yaml.ScalarNode {
			name = b.build(key, depth).Text
		}
		value.IsStray = source.Style == yaml.FlowStyle && value.Kind == Null && source.Content[i+1].Value == ""
		if value.Kind != Scalar {
			value.Place = b.place(key) // people look for a section at its heading
		}
		own, taken[name] = append(own, Field{name, b.place(key), value}), true
	}
	for _, field := range merged {
		if !taken[field.Key] {
			own, taken[field.Key] = append(own, field), true
		}
	}
	return own
}
