package fleet

import (
	"fmt"
	"path"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
)

// Scope is the nodes that a request is for.
type Scope struct {
	// Only has roles, names and patterns of names. With none, every node is meant.
	Only []string
	// First, if set, is the node that must succeed before any other is asked.
	First string
}

// Has reports whether a node is meant.
func (s Scope) Has(node kube.Node) bool {
	return len(s.Only) == 0 || slices.ContainsFunc(s.Only, func(term string) bool { return means(term, node) })
}

func means(term string, node kube.Node) bool {
	switch term {
	case "servers":
		return node.IsServer()
	case "workers":
		return !node.IsServer()
	case string(rollout.RoleOf(node)):
		return true
	}
	isMatch, _ := path.Match(term, node.Name) // A malformed pattern matches nothing, which Check reports.
	return isMatch
}

// Of returns those of some nodes that are meant.
func (s Scope) Of(nodes []kube.Node) []kube.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node kube.Node) bool { return !s.Has(node) })
}

// Check fails for a word that means no node, since that is more likely a typo than a wish.
func (s Scope) Check(nodes []kube.Node) error {
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	for _, term := range s.Only {
		if !slices.ContainsFunc(nodes, func(node kube.Node) bool { return means(term, node) }) {
			fix := finding.Suggest(term, append(names, "servers", "workers"), "give servers, workers, or a name that `kubectl get nodes` shows")
			return fmt.Errorf("--only %q means no node; %s", term, fix)
		}
	}
	if s.First == "" {
		return nil
	}
	switch i := slices.Index(names, s.First); {
	case i < 0:
		return fmt.Errorf("--first %q is no node; %s", s.First, finding.Suggest(s.First, names, "give a name that `kubectl get nodes` shows"))
	case !s.Has(nodes[i]):
		return fmt.Errorf("--first %s is not among the nodes of --only", s.First)
	}
	return nil
}
