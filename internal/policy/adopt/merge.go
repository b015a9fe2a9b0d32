package adopt

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// merge returns the text of a policy with a change in it, and its comments kept.
func merge(text string, change func(root *yaml.Node) error) (string, error) {
	text = string(yamldoc.ToUTF8([]byte(text)))
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(lineend.ToLF(text)), &document); err != nil {
		return "", err
	}
	var head string
	if len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		head, document = comments(text), yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	if err := change(document.Content[0]); err != nil {
		return "", err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return "", err
	}
	return strings.ReplaceAll(head+out.String(), "\n", lineend.Of(text)), nil
}

// comments are those of a file with nothing else in it, which the library would drop.
func comments(text string) (kept string) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			kept += lineend.Trim(line) + "\n"
		}
	}
	return kept
}

// apply takes the path of the entry in which a key of RKE2's goes.
func apply(root *yaml.Node, edit store.HandEdit, scope []string) error {
	switch edit.Kind {
	case store.SetsKey:
		setKey(at(root, scope...), edit.Name, edit.Value)
	case store.EnablesPlugin, store.DisablesPlugin:
		add(at(root, "admission", string(edit.Kind)), edit.Name)
	case store.SetsFlag:
		if args := at(root, "apiServer", "args"); args.Kind == yaml.SequenceNode || args.Value != "" {
			add(args, edit.Name+"="+edit.Value)
		} else {
			at(args, edit.Name).SetString(edit.Value)
		}
	case store.SetsLevel:
		at(root, "podSecurity", edit.Name).SetString(strings.TrimSuffix(edit.Value, ":latest"))
	case store.Exempts:
		add(at(root, "podSecurity", "exempt", edit.Name), edit.Value)
	case store.Unexempts:
		add(at(root, "podSecurity", "exempt", "remove"), edit.Name)
	case store.SetsSelector:
		if edit.Name == admission.DefaultSelectorKey {
			at(root, "podNodeSelector", "default").SetString(edit.Value)
		} else {
			at(root, "namespaces", edit.Name, "allowedSelectors").SetString(edit.Value)
		}
	case store.Configures:
		return replace(at(root, "admission", "configure", edit.Name), []byte(edit.Value))
	default:
		return errors.New("a policy cannot say that; " + edit.Instead)
	}
	return nil
}

// setKey gives an item the place of any that is about the same flag or label.
func setKey(entry *yaml.Node, key, value string) {
	if rke2.TypeOf(key) != rke2.ListKey {
		*at(entry, key) = *scalar(value)
		if rke2.TypeOf(key) != rke2.TextKey {
			*at(entry, key) = yaml.Node{Kind: yaml.ScalarNode, Value: value}
		}
		return
	}
	written := key
	if slices.ContainsFunc(entry.Content, func(present *yaml.Node) bool { return present.Value == key+"+" }) {
		written += "+"
	}
	list := at(entry, written)
	add(list, value)
	list.Content = slices.DeleteFunc(list.Content, func(item *yaml.Node) bool {
		return item.Value != value && rke2.SubjectOf(key, item.Value) == rke2.SubjectOf(key, value)
	})
}

// replace puts a YAML document in the place of a value.
func replace(value *yaml.Node, text []byte) error {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return err
	}
	*value = *document.Content[0]
	return nil
}

// at returns the value at the end of a path of keys, and makes what is missing on the way.
func at(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		if node.Kind != yaml.MappingNode {
			node.Kind, node.Tag, node.Value = yaml.MappingNode, "", ""
		}
		i := 0
		for i < len(node.Content) && node.Content[i].Value != key {
			i += 2
		}
		if i == len(node.Content) {
			node.Content = append(node.Content, scalar(key), &yaml.Node{})
		}
		node = node.Content[i+1]
	}
	return node
}

// add puts an item in a list, which may so far be a single value or nothing.
func add(list *yaml.Node, item string) {
	if list.Kind != yaml.SequenceNode {
		if list.Value != "" && list.Tag != "!!null" {
			list.Content = []*yaml.Node{scalar(list.Value)}
		}
		list.Kind, list.Style, list.Tag, list.Value = yaml.SequenceNode, yaml.FlowStyle, "", ""
	}
	if !slices.ContainsFunc(list.Content, func(present *yaml.Node) bool { return present.Value == item }) {
		list.Content = append(list.Content, scalar(item))
	}
}

func scalar(text string) *yaml.Node {
	var node yaml.Node
	node.SetString(text)
	return &node
}
