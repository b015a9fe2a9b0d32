package pending

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Edit is one pending edit, with any secret masked. Its JSON form is promised to users.
type Edit struct {
	File string `json:"file"`
	// Key is that of RKE2's config. It is "" for a whole file that the config names.
	Key    string   `json:"key,omitempty"`
	Before []string `json:"before,omitempty"`
	After  []string `json:"after,omitempty"`

	words string
}

func (e Edit) String() string { return cmp.Or(e.Key, e.File) + ": " + e.words }

// List has the edits one by one. A config that does not parse has no keys to compare.
func (e Edits) List(node *rke2.Snapshot) []Edit {
	var list []Edit
	for _, key := range e.Keys {
		if node.Base.Problems.HasErrors() {
			break
		}
		before, after := e.Loaded.Base.Texts(key), node.Base.Texts(key)
		edit := Edit{File: cmp.Or(node.Base.Value(key).File, e.Loaded.Base.Value(key).File), Key: key, Before: masked(key, before), After: masked(key, after)}
		edit.words = inWords(edit.Before) + " -> " + inWords(edit.After)
		if rke2.TypeOf(key) == rke2.ListKey {
			edit.words = Difference(key, before, after)
		}
		list = append(list, edit)
	}
	for _, path := range slices.Concat(e.Others, e.Credentials) {
		list = append(list, Edit{File: path, words: "differs from what RKE2 loaded"})
	}
	return list
}

func masked(key string, values []string) (shown []string) {
	for _, value := range values {
		shown = append(shown, cmp.Or(rke2.Mask(key, value), `""`))
	}
	return shown
}

func inWords(values []string) string { return cmp.Or(strings.Join(values, ","), "unset") }
