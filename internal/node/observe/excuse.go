package observe

import (
	"errors"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// Excuse turns a finding into advice if the policy waives it, or if it comes only of what cannot be seen from here.
func (n *Node) Excuse(found finding.Finding) (excused finding.Finding, isExcused bool) {
	if n.CannotSee(found.MissingFile) {
		return n.unseen(found), true
	}
	if reason := n.Waived(found.Code); reason != "" {
		return found.As(finding.Info).So("Waived: %s", reason), true
	}
	// A waiver would silence this, but it would go to the nodes too, and let every later change through.
	goesByChange := found.Code == finding.AuthFlagChanged || found.Code == finding.NamespaceUnguarded
	if goesByChange && n.SeesOnlyConfigDir() && !n.HasPrevious {
		return found.As(finding.Info).So("The folder does not show whether the nodes run this already. Where it is new, it needs --accept."), true
	}
	return found, false
}

// unseen takes the place of a finding on a file outside --config-dir. It stays an error if the policy is merged with that file.
func (n *Node) unseen(found finding.Finding) finding.Finding {
	path := found.MissingFile
	unseen := finding.FileUnseen.At(found.Place, "%s is outside --config-dir", path)
	const addRoot = "put a copy in a tree of the node's other files, and add --root"
	if n.Policy != nil {
		isAdmissionBase := n.Policy.Configures(rke2.KubeAPIServer) && path == n.APIServer(n.Base).Flags.Last(rke2.FlagAdmissionFile).Value
		isRegistriesBase := n.Policy.Configures(part.Containerd) && path == n.Base.RegistriesFile()
		if isAdmissionBase || isRegistriesBase {
			return unseen.As(finding.Error).So("The policy is merged with it, so what the node would get is not known.").Do(addRoot)
		}
	}
	return unseen.So("It was not checked, and what is rendered from it would differ on the node.").Do("check that the node has it; or " + addRoot)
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
func (m Machine) CannotSee(path string) bool {
	return filepath.IsAbs(path) && errors.Is(m.FS.Stat(path).Err, hostfs.ErrUnseen)
}

// SeesOnlyConfigDir reports whether nothing but RKE2's config folder has been given.
func (m Machine) SeesOnlyConfigDir() bool { return m.CannotSee("/") }
