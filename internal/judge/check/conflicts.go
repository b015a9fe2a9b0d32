package check

import (
	"strconv"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// isSet reports whether a key that the node uses has a value, and is not turned off.
func (c *checker) isSet(key string) bool {
	isOn := rke2.TypeOf(key) != rke2.BoolKey || c.config.On(key)
	return c.Node.Role.Uses(key) && c.config.Text(key) != "" && isOn
}

// conflicts finds keys that RKE2 does not take together, or one without another.
func (c *checker) conflicts() {
	for _, pair := range [][2]string{
		{"cluster-reset", "server"},
		{"datastore-endpoint", "disable-apiserver"},
		{"node-external-ip", "cloud-provider-name"},
	} {
		if c.isSet(pair[0]) && c.isSet(pair[1]) {
			c.found.Add(finding.SettingsConflict.At(c.config.Value(pair[0]).Place, "%s cannot be used with %s", pair[0], pair[1]).So(rke2Exits).Do("remove one of the two"))
		}
	}
	for _, pair := range [][2]string{
		{"cloud-provider-config", "cloud-provider-name"},
		{"cluster-reset-restore-path", "cluster-reset"},
	} {
		if c.isSet(pair[0]) && !c.isSet(pair[1]) {
			c.found.Add(finding.SettingsConflict.At(c.config.Value(pair[0]).Place, "%s needs %s", pair[0], pair[1]).So(rke2Exits).Do("remove it, or set both"))
		}
	}
}

func (c *checker) fileMode(_ string, value rke2.Value) {
	const octal = 8
	if _, err := strconv.ParseInt(value.Text, octal, 0); err != nil {
		c.found.Add(finding.SettingIgnored.At(value.Place, "write-kubeconfig-mode is not an octal number").So("RKE2 logs it, and keeps the mode 0600.").Do(`write one such as "0640"`))
	}
}
