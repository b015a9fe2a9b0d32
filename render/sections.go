package render

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// sections are the parts of a policy that give the API server documents and flags of their own. Each does nothing if the policy lacks it.
var sections = []func(*renderer){(*renderer).audit, (*renderer).authentication}

// document adds a file of settings to the revision, and returns its path. Package deploy must list its name.
func (r *renderer) document(name string, doc yamldoc.Node) string {
	r.Documents[name] = doc
	return r.file(name, append([]byte(block.Header), doc.Bytes()...))
}

// flag gives the API server a flag that comes from a place in the policy.
func (r *renderer) flag(name, value string, place finding.Place) {
	r.Flags = append(r.Flags, rke2.Flag{Name: name, Value: value, Place: place})
}
