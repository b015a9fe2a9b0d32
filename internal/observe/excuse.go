package observe

import (
	"errors"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/hostfs"
)

// Waived returns the policy's reason for waiving a code, or "".
func (n *Node) Waived(code finding.Code) string {
	if n.Policy == nil {
		return ""
	}
	return n.Policy.Waive[code]
}

// Excuse turns a finding into advice if the policy waives it, or if it only misses a file that cannot be seen from here.
func (n *Node) Excuse(found finding.Finding) (excused finding.Finding, isExcused bool) {
	if reason := n.Waived(found.Code); reason != "" {
		return found.As(finding.Info).So("Waived: %s", reason), true
	}
	if n.CannotSee(found.MissingFile) {
		unseen := finding.FileUnseen.At(found.Place, "%s is outside --config-dir", found.MissingFile)
		return unseen.So("It was not checked, and what is rendered from it would differ on the node.").
			Do("check that the node has it; or put a copy in a tree of the node's other files, and add --root"), true
	}
	return found, false
}

// Excused is Excuse for each of some findings.
func (n *Node) Excused(findings ...finding.Finding) finding.List {
	var all finding.List
	for _, found := range findings {
		found, _ = n.Excuse(found)
		all.Add(found)
	}
	return all
}

// CannotSee reports whether a path is outside the only folder of the node that has been given.
func (n *Node) CannotSee(path string) bool {
	return filepath.IsAbs(path) && errors.Is(n.FS.Stat(path).Err, hostfs.ErrUnseen)
}
