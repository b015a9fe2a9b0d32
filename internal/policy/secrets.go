package policy

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// secretsIn returns the fields of a policy that are credentials.
func secretsIn(root yamldoc.Node) []yamldoc.Field {
	var secrets []yamldoc.Field
	for _, one := range Sections {
		if one.Secrets != nil {
			secrets = append(secrets, one.Secrets(root)...)
		}
	}
	return secrets
}

// Masked returns the text of a policy with the credentials in it blanked out.
func Masked(text string) string {
	doc, _ := yamldoc.Parse("", []byte(text))
	for _, field := range secretsIn(doc.Node) {
		if value := field.Value.Text; value != "" && strings.Contains(text, value) {
			text = strings.ReplaceAll(text, value, `"`+secret.Masked+`"`)
		} else if value != "" {
			return "# Not shown, since it contains credentials. Use --write.\n" // written with escapes, or over several lines
		}
	}
	var masked strings.Builder
	for line := range strings.Lines(text) {
		content := lineend.Trim(line)
		masked.WriteString(secret.Mask(content) + line[len(content):])
	}
	return masked.String()
}

// withMasked returns a document in which no plain value is left under any of some keys.
func withMasked(node yamldoc.Node, keys sets.Set[string]) yamldoc.Node {
	node.Fields = slices.Clone(node.Fields)
	for i, field := range node.Fields {
		node.Fields[i].Value = withMasked(field.Value, keys)
		if keys.Has(field.Key) && field.Value.Kind != yamldoc.Map {
			node.Fields[i].Value = yamldoc.String(secret.Masked, field.Value.Place)
		}
	}
	node.Items = slices.Clone(node.Items)
	for i, item := range node.Items {
		node.Items[i] = withMasked(item, keys)
	}
	return node
}

// sourceOf returns the policy as it is stored: whole, or else masked if it holds credentials.
func sourceOf(root yamldoc.Node) (whole, masked []byte) {
	keys := sets.New[string]()
	for _, field := range secretsIn(root) {
		keys.Insert(field.Key)
	}
	if len(keys) == 0 {
		return root.AsText().Bytes(), nil
	}
	return nil, withMasked(root.AsText(), keys).Bytes()
}
