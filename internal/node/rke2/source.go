package rke2

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
)

// Value is one value of a key, as the text that RKE2 turns it into.
type Value struct {
	Text string
	finding.Place
	// Was is the value's shape in YAML. RKE2 makes text of a map or a null without complaint.
	Was yamldoc.Kind
	// Altered is set where YAML took the text for a number and changed it, as it makes 420 of 0644.
	Altered bool
}

// Items splits a value at commas. What YAML did not read as text has none.
func (v Value) Items() []Value {
	if v.Text == "" || v.Was != yamldoc.Scalar {
		return nil
	}
	var items []Value
	for item := range strings.SplitSeq(v.Text, ",") {
		items = append(items, textAt(item, v.Place))
	}
	return items
}

func textAt(text string, place finding.Place) Value {
	return Value{Text: text, Place: place, Was: yamldoc.Scalar}
}

// Entry is one key of one config file.
type Entry struct {
	Key     string // without its +, and in its long form
	Written string
	Appends bool
	finding.Place
	Values []Value
	isNull bool
}

// Source is one config file.
type Source struct {
	hostfs.File
	Entries  []Entry
	Block    block.File
	More     *yamldoc.Rest // what follows the first document, which RKE2 ignores
	Problems finding.List
}

// JSON reports whether the file is JSON or flow-style YAML, to which no lines can be added.
func (s Source) JSON() bool {
	return bytes.HasPrefix(bytes.TrimSpace(yamldoc.ToUTF8(s.Data)), []byte("{"))
}

// Ours reports whether a place is inside the steward's block.
func (s Source) Ours(place finding.Place) bool {
	return place.File == s.Path && s.Block.Present() && s.Block.FirstLine <= place.Line && place.Line <= s.Block.LastLine
}

func readSource(file hostfs.File) Source {
	source := Source{File: file}
	if file.Err != nil {
		source.Problems.Add(finding.FileUnreadable.At(finding.In(file.Path), "%s cannot be read: %v", file.Path, file.Err).
			So(Exits).Do("make it a regular file, or take it away; and run this as root"))
		return source
	}
	var err error
	source.Block, err = block.Parse(file.Data)
	source.parse(file.Data)
	if damage, damaged := errors.AsType[*block.Damage](err); damaged {
		source.Problems.Add(damagedBlock(finding.Place{File: file.Path, Line: damage.Line}, damage.Cause))
	}
	return source
}

func damagedBlock(place finding.Place, cause string) finding.Finding {
	return finding.BlockDamaged.At(place, "the steward's block is damaged: %s", cause).
		So("Its lines cannot be told from yours, so the steward will not touch the file.").
		Do("delete the block's marks and generated lines; the steward writes them anew")
}

// withoutBlock is the file as it would be without the steward, with its lines numbered as they are.
func (s Source) withoutBlock() Source {
	if !s.Block.Present() {
		return s
	}
	lines := bytes.SplitAfter(s.Data, []byte("\n"))
	for i := s.Block.FirstLine - 1; i < s.Block.LastLine; i++ {
		lines[i] = []byte("\n")
	}
	base := Source{File: s.File, Block: s.Block}
	base.parse(bytes.Join(lines, nil))
	for _, entry := range s.Entries {
		if last := len(entry.Values) - 1; s.Ours(entry.Place) && last >= 0 && entry.Values[last].Line > s.Block.LastLine {
			base.Problems = finding.List{damagedBlock(entry.Values[last].Place, "an item after its END mark continues its list").
				Do("move the item under a key of your own, above the block")}
		}
	}
	return base
}

// parse takes the values from yaml.v2, which is what RKE2 reads with, and only their lines from yamldoc.
func (s *Source) parse(data []byte) {
	doc, problems := yamldoc.Parse(s.Path, data)
	if problems != nil && problems[0].Code == finding.InputTooLarge {
		s.Problems = problems
		return
	}
	var items yamlv2.MapSlice
	if err := yamlv2.Unmarshal(data, &items); err != nil {
		problem := yamldoc.SyntaxError(s.Path, data, err)
		if doc.Kind == yamldoc.Scalar || doc.Kind == yamldoc.List {
			problem = finding.YAMLInvalid.At(doc.Place, "%s is %s, not keys with values", s.Path, doc.Kind).
				Do("write key: value lines, with a space after each colon")
		}
		s.Problems.Add(problem.So(Exits))
		return
	}
	s.More = doc.More
	for i, item := range items {
		field := yamldoc.Field{Place: finding.In(s.Path), Value: yamldoc.Node{Place: finding.In(s.Path)}}
		if i < len(doc.Fields) {
			field = doc.Fields[i]
		}
		entry := entryOf(item, field)
		if field.Value.IsStray && TypeOf(entry.Key) == NoKey {
			s.Problems.Add(yamldoc.StrayWord(field.Place).As(finding.Warning).So("RKE2 skips it."))
			continue
		}
		s.Entries = append(s.Entries, entry)
	}
	for _, field := range doc.Fields[min(len(items), len(doc.Fields)):] {
		s.Problems.Add(finding.ValuesDiscarded.At(field.Place, "%s comes from a << merge at the top level", yamldoc.ShowKey(field.Key)).
			So("RKE2 silently drops such keys.").Do("write the key out"))
	}
}

func entryOf(item yamlv2.MapItem, field yamldoc.Field) Entry {
	entry := Entry{Written: flagText(item.Key), Place: field.Place, isNull: item.Value == nil}
	entry.Key, entry.Appends = strings.CutSuffix(entry.Written, "+")
	entry.Key = cmp.Or(shortKeys[entry.Key], entry.Key)
	values, isList := item.Value.([]any)
	if !isList {
		values = []any{item.Value}
	}
	nodes := field.Value.Elements()
	for i, value := range values {
		node := field.Value
		if i < len(nodes) {
			node = nodes[i]
		}
		_, isBool := value.(bool)
		text := flagText(value)
		entry.Values = append(entry.Values, Value{text, node.Place, node.Kind, node.Plain && !isBool && text != node.Text})
	}
	return entry
}

// flagText is how RKE2 makes a flag's value of whatever YAML gave it.
func flagText(value any) string {
	if list, isList := value.([]any); isList {
		value = nil
		if len(list) > 0 {
			value = list[0]
		}
	}
	if value == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

// IsDropInName reports whether RKE2 reads a file of this name in config.yaml.d.
func IsDropInName(name string) bool {
	return slices.ContainsFunc([]string{".yaml", ".yml"}, func(ext string) bool { return strings.HasSuffix(strings.ToLower(name), ext) })
}
