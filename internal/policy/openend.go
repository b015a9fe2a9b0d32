package policy

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// OpenEnd is the value that a file ends with, if no line break follows it. Its Path is nil otherwise.
type OpenEnd struct {
	yamldoc.Node
	Path []string
	// siblings are the items before it, if it is in a list.
	siblings []yamldoc.Node
}

func openEndOf(root yamldoc.Node, data []byte) OpenEnd {
	// In UTF-16, a line break may have a zero after it.
	text := strings.TrimSuffix(string(data), "\x00")
	if lineend.Trim(text) != text {
		return OpenEnd{}
	}
	last := OpenEnd{Node: root}
	for {
		switch {
		case len(last.Fields) > 0:
			field := last.Fields[len(last.Fields)-1]
			last = OpenEnd{Node: field.Value, Path: append(last.Path, field.Key)}
		case len(last.Items) > 0:
			count := len(last.Items)
			last = OpenEnd{Node: last.Items[count-1], Path: last.Path, siblings: last.Items[:count-1]}
		case last.Kind == yamldoc.Scalar:
			return last
		default:
			return OpenEnd{}
		}
	}
}

// IsCutFrom reports whether the value is only the beginning of a value that another document has at the same keys.
func (e OpenEnd) IsCutFrom(doc yamldoc.Node) bool {
	others := valuesAt(doc, e.Path)
	siblings := sets.New(yamldoc.Node{Kind: yamldoc.List, Items: e.siblings}.Texts()...)
	isRest := func(other string) bool { return strings.HasPrefix(other, e.Text) && !siblings.Has(other) }
	return !slices.Contains(others, e.Text) && slices.ContainsFunc(others, isRest)
}

// valuesAt follows keys down through every item of every list.
func valuesAt(node yamldoc.Node, path []string) []string {
	var values []string
	for _, element := range node.Elements() {
		if len(path) == 0 {
			values = append(values, element.Text)
		} else {
			values = append(values, valuesAt(element.Get(path[0]), path[1:])...)
		}
	}
	return values
}

// Document is the policy as it is stored: in one form, and without comments or credentials.
func (p *Policy) Document() yamldoc.Node {
	doc, _ := yamldoc.Parse(p.File, slices.Concat(p.Source, p.MaskedSource)) // A policy has only one of the two.
	return doc.Node
}
