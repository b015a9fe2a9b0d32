package check

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// parsedEvenIfEmpty are the keys that RKE2 fails to parse when they are empty. It does not use the default.
var parsedEvenIfEmpty = []string{
	"cluster-cidr", "cluster-dns", "egress-selector-mode", "etcd-s3-timeout", "etcd-snapshot-reconcile-interval",
	"node-external-ip", "node-ip", "secrets-encryption-provider", "service-cidr", keyLimits, keyProbes, keyRequests,
}

// emptyValue judges a value with no text, as a template leaves it when a variable is unset.
// RKE2 is given --key= for it, and a list then has one empty item.
func (c *checker) emptyValue(key string, value rke2.Value) {
	isAlone := len(c.config.Setting(key).Values) == 1
	empty := finding.InvalidValue.At(value.Place, "%s has an empty item", key).Do("give it a value, or remove it")
	if isAlone {
		empty = finding.InvalidValue.At(value.Place, "%s has an empty value", key).Do("give it a value, or remove the key")
	}
	isComponentFlag := strings.HasSuffix(key, "-arg") && key != rke2.KeyEtcdArg
	switch {
	case isComponentFlag:
		c.found.Add(empty.So("The component is given --=true, and exits."))
	case c.stopsIfEmpty(key, isAlone):
		// For some keys it exits, and for others it tries again without end.
		c.found.Add(empty.So("RKE2 would not start."))
	case key == keyIngress:
		c.found.Add(empty.As(finding.Warning).So("RKE2 would start, and would deploy no ingress controller that is not named here."))
	}
}

func (c *checker) stopsIfEmpty(key string, isAlone bool) bool {
	switch key {
	case "cni":
		// Older releases leave out one empty item, and no more.
		empties := slices.DeleteFunc(c.config.Texts(key), func(text string) bool { return text != "" })
		return isAlone || len(empties) > 1 || !c.Node.Version.Has(rke2.DropsEmptyCNI)
	case keyIngress:
		return c.Node.Version.Has(rke2.ChecksIngress)
	case keyTaint:
		// The kubelet takes an empty list of taints, but not a list with an empty one in it.
		return !isAlone || c.parsesTaintsItself()
	}
	return slices.Contains(parsedEvenIfEmpty, key)
}
