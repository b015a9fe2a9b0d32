package check

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// rancherWins finds edits that Rancher's files override, and edits of those files themselves.
func (c *checker) rancherWins() {
	if !c.Node.ProvisionedByRancher() {
		return
	}
	dropIn := c.config.RancherDropIn()
	for _, key := range c.Node.Base.Keys() {
		c.overriddenByRancher(key, dropIn)
	}
	if !c.Node.Files.Exists(rke2.RancherAgentConfig) {
		return // Nothing is known to write those files again.
	}
	c.editedOverRancher(dropIn, "set it in the cluster's machineGlobalConfig in Rancher, or in a drop-in that sorts after this one")
	if usual := (rke2.Config{}).RegistriesFile(); c.Node.Base.RegistriesFile() == usual {
		c.editedOverRancher(usual, "set it under the cluster's registries in Rancher, or under registries in the policy")
	}
}

// overriddenByRancher leaves out the lists whose loss discards reports.
func (c *checker) overriddenByRancher(key, dropIn string) {
	setting := c.Node.Base.Setting(key)
	isOneChoice := rke2.TypeOf(key) != rke2.ListKey || slices.Contains(choiceKeys, key)
	if !isOneChoice || !c.Node.Role.Uses(key) || c.Node.Base.Value(key).File != dropIn {
		return
	}
	for _, lost := range setting.Displaced {
		isKept := slices.Contains(c.Node.Base.Texts(key), lost.Text) || slices.ContainsFunc(c.Node.Base.Items(key), func(item rke2.Value) bool { return item.Text == lost.Text })
		if lost.File != dropIn && lost.Text != "" && !isKept {
			c.found.Add(finding.SettingOverridden.At(lost.Place, "%s is also set in %s, which wins", key, dropIn).So("This value has no effect.").
				Do("set it in the cluster's machineGlobalConfig in Rancher, or move it to a drop-in that sorts later"))
			return
		}
	}
}

// editedOverRancher goes by the file's form, since Rancher writes nothing but JSON.
func (c *checker) editedOverRancher(path, fix string) {
	content := bytes.TrimSpace(c.Node.OperatorsPart(path))
	if len(content) > 0 && !json.Valid(content) {
		c.found.Add(finding.SettingOverridden.At(finding.In(path), "%s is not as Rancher has written it", path).
			So("Rancher writes the file again with its next plan for this node, and the edit is lost.").Do("%s", fix))
	}
}
