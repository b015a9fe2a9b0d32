package check

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// podRangeSizes finds a range that the controller manager cannot cut into the nodes' ranges.
func (c *checker) podRangeSizes(pods []addressRange) {
	const mostIPv6NodeBits = 16
	flags := c.config.Flags(rke2.ComponentNamed(rke2.ControllerManager).ArgKey)
	if flags.Last("allocate-node-cidrs").IsOff() || flags.Has("cluster-cidr") {
		return
	}
	if single := flags.Last("node-cidr-mask-size"); single.Name != "" && len(pods) > 1 {
		c.found.Add(finding.NetworkInvalid.At(single.Place, "node-cidr-mask-size cannot be used with two IP families").So("The controller manager would exit once it leads.").
			Do("%s", replace(`"node-cidr-mask-size"`, `"node-cidr-mask-size-ipv4"`)))
		return
	}
	for _, podRange := range pods {
		mask, flag := nodeMask(flags, podRange.Addr())
		invalid := func(cause string) finding.Finding {
			return finding.NetworkInvalid.At(podRange.Place, "cluster-cidr, %s, is %s for the /%d that each node gets", podRange.Prefix.String(), cause, mask).
				So("The controller manager would exit once it leads.")
		}
		switch {
		case mask == 0:
		case podRange.Bits() > mask:
			c.found.Add(invalid("too small").Do("give a larger range, or set %s in kube-controller-manager-arg", flag))
		case podRange.Addr().Is6() && mask-podRange.Bits() > mostIPv6NodeBits:
			c.found.Add(invalid("too large").Do("give a /%d or a smaller range", mask-mostIPv6NodeBits))
		}
	}
}

// nodeMask is the size of each node's range in the family of an address, and the flag that sets it. It is 0 if that is no number.
func nodeMask(controllerFlags rke2.Flags, address netip.Addr) (mask int, flag string) {
	flag, usual := "node-cidr-mask-size-ipv4", "24"
	if address.Is6() {
		flag, usual = "node-cidr-mask-size-ipv6", "64"
	}
	mask, _ = strconv.Atoi(cmp.Or(controllerFlags.Last(flag).Value, controllerFlags.Last("node-cidr-mask-size").Value, usual))
	return mask, flag
}

func (c *checker) serviceRangeSizes(services []addressRange) {
	// The API server wants eight addresses, and RKE2 takes the tenth for DNS.
	const fewestHostBits, fewestHostBitsForDNS = 3, 4
	fewest := fewestHostBits
	if len(c.config.Items("cluster-dns")) == 0 {
		fewest = fewestHostBitsForDNS
	}
	most := c.mostServiceHostBits()
	for _, serviceRange := range services {
		bits := serviceRange.Addr().BitLen()
		switch hostBits := bits - serviceRange.Bits(); {
		case hostBits > most:
			c.found.Add(finding.NetworkInvalid.At(serviceRange.Place, "service-cidr, %s, is too large for this release", serviceRange.Prefix.String()).
				So(apiServerExits).Do("give a /%d or a smaller range", bits-most))
		case hostBits < fewest:
			c.found.Add(finding.NetworkInvalid.At(serviceRange.Place, "service-cidr, %s, is too small", serviceRange.Prefix.String()).
				So(rke2Exits).Do("give a /%d or a larger range", bits-fewest))
		}
	}
}

// mostServiceHostBits follows validateClusterIPFlags in Kubernetes' cmd/kube-apiserver/app/options.
func (c *checker) mostServiceHostBits() int {
	const limited, limitedByFirstAllocator, unlimited = 20, 64, 128
	minor := c.Node.Version.Minor
	gates := rke2.KubeAPIServer.Read(c.config.Flags(rke2.KeyAPIServerArg).AsPassed())["feature-gates"].Values()
	isOn := func(gate string, byDefaultFrom int) bool {
		return slices.Contains(gates, gate+"=true") || minor >= byDefaultFrom && !slices.Contains(gates, gate+"=false")
	}
	hasAllocator := isOn("MultiCIDRServiceAllocator", 33)
	switch {
	case !c.Node.Version.Known():
		return unlimited
	case !hasAllocator || minor >= 31 && !isOn("DisableAllocatorDualWrite", 34):
		return limited
	case minor <= 28:
		return limitedByFirstAllocator
	}
	return unlimited
}

// podAddresses finds a kubelet that takes more pods than the node has addresses for.
func (c *checker) podAddresses(settings kubeletValues) {
	// These are the range's first and last address, and the node's own.
	const reserved = 3
	limit := settings.last("max-pods")
	pods, _ := strconv.Atoi(limit.Text)
	// Calico hands out addresses from blocks of its own.
	usesNodeRange := slices.Contains([]string{"canal", "flannel", "cilium"}, c.primaryCNI()) && !c.Node.Files.Exists("/etc/cni/net.d/10-calico.conflist")
	mask, isKnown := c.ownMask()
	if !usesNodeRange || mask < 16 || mask > 30 || pods <= 1<<(32-mask)-reserved {
		return
	}
	tooMany := finding.NetworkInvalid.At(limit.Place, "max-pods is %d, and the node's /%d has %d addresses for pods", pods, mask, 1<<(32-mask)-reserved).As(finding.Warning).
		So("The scheduler would send more pods, and those would get no network.").
		Do("lower it; or set a smaller node-cidr-mask-size in kube-controller-manager-arg, which holds only for nodes that join later")
	if !isKnown {
		tooMany = tooMany.So("%s The servers decide that size and the CNI, and this is their default.", tooMany.Effect)
	}
	c.found.Add(tooMany)
}

var flannelSubnet = regexp.MustCompile(`(?m)^FLANNEL_SUBNET=(\S+)`)

// ownMask is the size of the node's IPv4 range for pods, or 0 if it has none. A worker's files need not tell.
func (c *checker) ownMask() (mask int, isKnown bool) {
	given := slices.Clone(c.PodRanges)
	if match := flannelSubnet.FindSubmatch(c.Node.Files.Head("/run/flannel/subnet.env", hostfs.MaxFileSize)); match != nil {
		given = append(given, string(match[1]))
	}
	for _, text := range given {
		if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Addr().Is4() {
			return prefix.Bits(), true
		}
	}
	flags := c.config.Flags(rke2.ComponentNamed(rke2.ControllerManager).ArgKey)
	pods, _ := c.ranges("cluster-cidr")
	lacksIPv4 := len(given) > 0 || len(pods) > 0 && !slices.Contains(families(pods), "IPv4")
	if lacksIPv4 || flags.Last("allocate-node-cidrs").IsOff() {
		return 0, true
	}
	mask, _ = nodeMask(flags, netip.IPv4Unspecified())
	return mask, c.Node.Role != rke2.Worker
}
