package policy

import (
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/admit"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/apiserver"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/ownrules"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/rancher"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/registry"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/signon"
)

// Sections lists the sections of a policy, in the order in which they are decoded, hashed and rendered.
// A new section goes last, since the order is part of every digest and revision.
// If any section is for the API server, admit renders the admission file, whose path tells which revision that server runs.
var Sections = section.List{
	admit.Section,
	apiserver.Section,
	auditing.Section,
	signon.Section,
	rancher.Section,
	registry.Section,
	ownrules.Section,
	nodeconfig.Section,
}
