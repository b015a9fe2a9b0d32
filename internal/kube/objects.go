package kube

import (
	"maps"
	"path"
	"slices"
)

// Objects is what a policy wants in the cluster.
type Objects struct {
	Namespaces map[string]Fields `json:"namespaces,omitempty"`
	// Protected are patterns of namespaces to keep out of the default selector, which takes an empty annotation.
	Protected []string `json:"protected,omitempty"`
	// UpdatePSA are the service accounts, as namespace/name, that Rancher's webhook should let set Pod Security labels.
	UpdatePSA []string `json:"updatePSA,omitempty"`
}

// Protects reports whether a namespace is to be kept out of the default selector, and has no selector of its own.
func (o Objects) Protects(namespace string) bool {
	return o.Namespaces[namespace].Selector() == nil && slices.ContainsFunc(o.Protected, func(pattern string) bool {
		matched, _ := path.Match(pattern, namespace)
		return matched
	})
}

// For returns the fields that a namespace should have.
func (o Objects) For(namespace string) Fields {
	fields := Fields{}
	maps.Copy(fields, o.Namespaces[namespace])
	if o.Protects(namespace) {
		fields[SelectorAnnotation] = ""
	}
	return fields
}
