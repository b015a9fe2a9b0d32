// Package check finds what is wrong with a node's config, one file for each
// subject. It only reads, and only through the snapshot.
package check

import (
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// Subject is a node as it is, or as it would be after a change.
type Subject struct {
	Node *rke2.Snapshot
	// Admission stands in for the node's admission file, so that findings point at where its values came from.
	Admission *admission.Config
	// Registries does the same for registries.yaml. PolicyFile is where the policy's part of both is from.
	Registries *registries.Config
	PolicyFile string
	// Parts do the same for the revision's other files of settings.
	Parts part.List
	Now   time.Time
	// PodRanges are those that the cluster has given the node, if that is known.
	PodRanges []string
	// Namespaces are the fields that each namespace is known to have, or is about to get.
	Namespaces func(name string) deploy.Fields
}

type checker struct {
	Subject
	config    rke2.Config
	server    rke2.APIServer
	admission admission.Config
	named     map[string]bool
	found     finding.List
}

// Run returns the findings on a subject.
func Run(subject Subject) finding.List {
	node := subject.Node
	c := checker{Subject: subject, config: node.Config, named: namedPaths(node.Config)}
	c.found.Add(node.Config.Problems...)
	c.found.Add(node.Base.Problems...)
	if node.Role.HasAPIServer() {
		c.server = node.APIServer(node.Config)
	}
	checks := []func(){
		c.keys, c.values, c.discards, c.unreadFiles, c.profile, c.host, c.release,
		c.join, c.taintLists, c.network, c.conflicts, c.resources, c.registries, c.containerd,
		c.componentFlags, c.kubelet, c.etcd, c.etcdQuota, c.scheduler, c.proxyFile, c.probedAddresses,
		c.proxy, c.rancherWins,
	}
	if node.Role != rke2.Worker {
		checks = append(checks, c.cni, c.kubeProxyReplaced, c.snapshots, c.stored, c.clusterReset, c.deletedManifests)
	}
	if node.Role.HasAPIServer() {
		checks = append(checks, c.loadAdmission, c.plugins, c.entries, c.rivalFiles, c.flagFiles, c.mounts, c.mountTypes)
		checks = append(checks, c.access, c.oidc, c.authorizationModes, c.authenticationFile, c.authorizationFile)
		checks = append(checks, c.podSecurity, c.audit, c.outputs, c.addOns, c.rancherJobs, c.archivedImages)
	}
	for _, check := range checks {
		check()
	}
	return c.found.Sorted()
}

const (
	apiServerExits = admission.ServerExits
	rke2Exits      = rke2.Exits
)

// replace words a fix that can be followed to the letter.
func replace(wrong, right string) string { return fmt.Sprintf("replace %s with %s", wrong, right) }
