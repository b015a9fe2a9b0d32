package render

import (
	"github.com/rke2-steward/rke2-steward/internal/block"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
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
