package check

import (
	"path/filepath"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

// components names, by the key of its flags, each component that the node runs.
func (c *checker) components() map[string]string {
	components := map[string]string{"kubelet-arg": "The kubelet", "kube-proxy-arg": "kube-proxy"}
	if c.Node.Role.HasAPIServer() {
		components[rke2.KeyAPIServerArg] = "The API server"
		components["kube-controller-manager-arg"], components["kube-scheduler-arg"] = "The controller manager", "The scheduler"
	}
	return components
}

// otherFlags finds what no table is needed for in the flags of the components beside the API server.
func (c *checker) otherFlags() {
	for key, component := range c.components() {
		for _, flag := range c.config.Flags(key) {
			effect := component + " would exit at start."
			word, _, spaced := strings.Cut(flag.Name, " ")
			switch {
			case key == rke2.KeyAPIServerArg || strings.HasPrefix(flag.Name, "["):
			case spaced:
				c.found.Add(finding.FlagUnknown.At(flag.Place, "the item for %s is not of the form name=value", word).So("%s", effect).Do("write %s=VALUE", word))
			case strings.Contains(flag.Name, "admission") || strings.HasPrefix(flag.Name, "audit-") || strings.HasPrefix(flag.Name, "oidc-"):
				c.found.Add(finding.FlagUnknown.At(flag.Place, "%q is a flag of the API server, and is under %s", flag.Name, key).So("%s", effect).Do("move it to %s", rke2.KeyAPIServerArg))
			case flag.Name == "config" && filepath.IsAbs(flag.Value) && !c.Node.Files.Exists(flag.Value):
				c.found.Add(finding.FileMissing.At(flag.Place, "the config file in %s, %s, does not exist", key, flag.Value).So("%s", effect).Do("put the file on this node, or correct the path"))
			}
		}
	}
}
