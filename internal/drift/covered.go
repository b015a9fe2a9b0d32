package drift

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/store"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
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
		return edit.Name == rke2.FlagAdmissionFile || slices.Contains(server.Flags.All(edit.Name).Values(), edit.Value)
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
	case store.Configures:
		return config.Entry(edit.Name).Settings.Kind != yamldoc.Null
	}
	return false
}
