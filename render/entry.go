package render

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// These name the types of an Input and a Result for other modules. Their own fields and methods are not
// promised, except those of a Finding, and the Policy and Revision of a Deployment.
type (
	// Policy is a valid steward.yaml. ParsePolicy makes one.
	Policy = policy.Policy
	// Node is a node's files at one moment. ReadNode makes one.
	Node = rke2.Snapshot
	// Cluster is what the steward has read of a running cluster.
	Cluster = kube.Cluster
	// Deployment is a policy as rendered for one node.
	Deployment = deploy.Deployment
	// Finding is one problem, with its place, cause and fix.
	Finding = finding.Finding
)

// Input is all that a rendering depends on.
type Input struct {
	Policy *Policy
	Node   *Node
	// Cluster is nil where there is none to ask.
	Cluster *Cluster
	// InForce is the deployment that the node has now, if any. Its way of rendering is kept for as long as that gives its
	// revision. So an upgrade of the steward restarts nothing, and the newest way comes with the next real change.
	InForce Deployment
	// Restarts says that RKE2 is to restart anyway. A way of rendering that leaks is then not kept.
	Restarts bool
}

// For renders a policy for a node. The result must not be put in place if it has findings that are errors.
func For(input Input) Result {
	inForce := input.InForce
	endsLeak := input.Restarts && input.Policy.LeaksUnder(inForce.Rendering)
	if inForce.Revision != "" && inForce.Rendering < deploy.Newest && !endsLeak {
		kept := renderWith(inForce.Rendering, input)
		if kept.Deployment.Revision == inForce.Revision && !mistypesMount(input.Node, kept.Deployment) {
			return kept
		}
	}
	return renderWith(deploy.Newest, input)
}

// ParsePolicy reads the content of a steward.yaml. The name is for findings. The error has those that make it invalid.
func ParsePolicy(name string, content []byte) (*Policy, error) {
	parsed, findings := policy.Decode(name, content)
	if parsed != nil {
		return parsed, nil
	}
	var errs []error
	for _, found := range findings.With(finding.Error) {
		errs = append(errs, errors.New(found.String()))
	}
	return nil, cmp.Or(errors.Join(errs...), errors.New(name+" says nothing"))
}

// ReadNode reads a node's files below a folder, which is "/" for this machine. It runs nothing.
// release is RKE2's, such as v1.34.1+rke2r1. If it is empty, it is taken from the files.
func ReadNode(root, release string) (*Node, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", root)
	}
	var version rke2.Version
	if release != "" {
		if version, err = rke2.ParseVersion(release); err != nil {
			return nil, err
		}
	}
	node := rke2.Read(hostfs.NewView(hostfs.New(root)), rke2.Hints{Version: func(string) rke2.Version { return version }})
	if errs := node.Base.Problems.With(finding.Error); len(errs) > 0 {
		return nil, errors.New(errs[0].String())
	}
	return node, nil
}

// Files returns the revision's files, by their paths on the node. They may hold credentials.
func (r Result) Files() map[string][]byte {
	files := map[string][]byte{}
	for _, edit := range FilesOf(r.Deployment) {
		files[edit.Path] = edit.After
	}
	return files
}

// Block returns the lines of YAML that point RKE2's config at those files.
func (r Result) Block() []string { return block.Lines(r.Deployment.Settings) }
