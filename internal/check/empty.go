package check

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

// parsedEvenIfEmpty are the keys whose empty value RKE2 does not take for the default, and fails to parse.
var parsedEvenIfEmpty = []string{
	"cluster-cidr", "cluster-dns", "cni", "egress-selector-mode", "etcd-s3-timeout", "etcd-snapshot-reconcile-interval",
	"node-external-ip", "node-ip", "service-cidr", keyLimits, keyProbes, keyRequests,
}

// emptyValue judges a value with no text, as a template leaves it when a variable is unset.
// RKE2 is given --key= for it, and a list then has one empty item.
func (c *checker) emptyValue(key string, value rke2.Value) {
	empty := finding.InvalidValue.At(value.Place, "%s has an empty value", key).Do("give it a value, or remove the key")
	if rke2.TypeOf(key) == rke2.ListKey {
		empty = finding.InvalidValue.At(value.Place, "%s has an empty item", key).Do("remove the key or the item, or write []")
	}
	isComponentFlag := strings.HasSuffix(key, "-arg") && key != rke2.KeyEtcdArg
	switch {
	case isComponentFlag:
		c.found.Add(empty.So("The component is given --=true, and exits."))
	case c.exitsIfEmpty(key):
		c.found.Add(empty.So(rke2Exits))
	case key == keyIngress && c.Node.Version.Has(rke2.AcceptsTraefik):
		// Older releases do not have the key, and skip it.
		c.found.Add(empty.As(finding.Warning).So("RKE2 would start, and would deploy no ingress controller that is not named here."))
	}
}

func (c *checker) exitsIfEmpty(key string) bool {
	switch key {
	case keyIngress:
		return c.Node.Version.Has(rke2.ChecksIngress)
	case "node-taint":
		// RKE2 parses the taints to write them into the drop-in. Older releases leave them to the kubelet, which skips an empty one.
		return c.Node.Version.Has(rke2.UsesKubeletDropIns)
	}
	return slices.Contains(parsedEvenIfEmpty, key)
}
