package drift

import (
	"bytes"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/signon"
)

// Covered reports whether a node's config has the effect of an edit, so that nothing is lost when the edit is.
func Covered(edit store.HandEdit, node *rke2.Snapshot) bool {
	server := node.APIServer(node.Config)
	config, _ := server.Admission()
	switch security, selectors := config.Security(), config.Selectors(); edit.Kind {
	case store.EnablesPlugin:
		return server.Flags.Switches().On(edit.Name)
	case store.DisablesPlugin:
		return !server.Flags.Switches().On(edit.Name)
	case store.SetsFlag:
		// An admission file's content is in edits of its own.
		return edit.Name == rke2.FlagAdmissionFile || isOfSection(edit, node) || slices.Contains(server.Flags.All(edit.Name).Values(), edit.Value)
	case store.SetsLevel:
		return security.Levels[edit.Name].String() == edit.Value
	case store.Exempts:
		return slices.Contains(security.Exempt[edit.Name], edit.Value)
	case store.Unexempts:
		return !security.Exempts(edit.Name)
	case store.SetsSelector:
		// What is not a selector never worked, so there is nothing to lose once the plugin is on.
		_, err := admission.ParseSelector(edit.Value)
		return server.Flags.Switches().On(admission.PodNodeSelector) &&
			(err != nil || edit.Value == "" || selectors.Whitelists[edit.Name] != "" || edit.Name == admission.DefaultSelectorKey && selectors.Default != "")
	case store.SetsKey:
		return hasValue(node.Config, edit.Name, edit.Value)
	case store.Configures:
		return config.Entry(edit.Name).Settings.Kind != yamldoc.Null
	}
	return hasMoved(edit, node)
}

// hasMoved is Covered for an edit that no policy can say, and that the operator may have moved to where it belongs.
func hasMoved(edit store.HandEdit, node *rke2.Snapshot) bool {
	for _, component := range rke2.StaticPods() {
		if edit.File == node.Base.ManifestPath(component.Name) {
			return edit.Value != "" && hasValue(node.Config, edit.Name, edit.Value)
		}
	}
	isGenerated := hostfs.Within(edit.File, node.Base.DataPath("agent/etc")) || edit.File == node.Base.EtcdConfigFile()
	return isGenerated && !slices.ContainsFunc(generatedEdits(node), edit.Same)
}

// isOfSection reports whether a section of the policy says in other words what an edit's flag does.
func isOfSection(edit store.HandEdit, node *rke2.Snapshot) bool {
	// Once RKE2 has wiped an edit, its mounts are gone too, and its paths can no longer be followed.
	isWiped := !slices.Contains(node.Manifest.Flags.All(edit.Name).Values(), edit.Value)
	host, _ := node.Manifest.OnNode(edit.Value)
	switch {
	case edit.Name == audit.FlagPolicyFile:
		ours := auditing.Policy(node.FilesOf(node.Config.Revision()))
		return ours != nil && (isWiped || bytes.Equal(rulesOf(ours), rulesOf(node.Files.Read(host).Data)))
	case edit.Name == audit.FlagPath:
		isSameLog := host == node.APIServer(node.Config).Flags.Last(audit.FlagPath).Value
		return auditing.Policy(node.FilesOf(node.Config.Revision())) != nil && (isWiped || isSameLog)
	case edit.Name == authn.FlagFile || authn.IsOIDCFlag(edit.Name):
		// A new section is looked over by a person in any case. An edit on top of a live one is not.
		isOnTop := !isWiped && signon.Config(node.FilesOf(node.Manifest.Revision())) != nil
		return signon.Config(node.FilesOf(node.Config.Revision())) != nil && !isOnTop
	}
	return false
}

func rulesOf(auditPolicy []byte) []byte {
	doc, _ := yamldoc.Parse("", auditPolicy)
	return doc.Get("rules").AsText().Bytes()
}
