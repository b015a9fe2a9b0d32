package check

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	netutils "k8s.io/utils/net"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// These are the defaults of a node whose first address is IPv4. Those of IPv6 are too rare to collide with.
const (
	defaultPodRange     = "10.42.0.0/16"
	defaultServiceRange = "10.43.0.0/16"
)

// addressRange is one range of cluster-cidr or service-cidr.
type addressRange struct {
	netip.Prefix
	finding.Place
}

func family(address netip.Addr) string {
	if address.Is4() {
		return "IPv4"
	}
	return "IPv6"
}

// ranges returns a key's ranges. It reports false if one does not parse, which has a finding of its own.
func (c *checker) ranges(key string) ([]addressRange, bool) {
	var ranges []addressRange
	for _, item := range c.config.Items(key) {
		_, network, err := netutils.ParseCIDRSloppy(item.Text)
		if err != nil {
			return nil, false
		}
		ranges = append(ranges, addressRange{netip.MustParsePrefix(network.String()), item.Place})
	}
	return ranges, true
}

func (c *checker) addresses(key string) []netip.Addr {
	var addresses []netip.Addr
	for _, item := range c.config.Items(key) {
		if address, err := netip.ParseAddr(item.Text); err == nil {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}

func families(ranges []addressRange) []string {
	var all []string
	for _, one := range ranges {
		all = append(all, family(one.Addr()))
	}
	return all
}

// network finds ranges and addresses that do not go together. A worker is given the ranges by the servers.
func (c *checker) network() {
	pods, podsParse := c.ranges("cluster-cidr")
	services, servicesParse := c.ranges("service-cidr")
	if c.Node.Role == rke2.Worker || !podsParse || !servicesParse {
		return
	}
	if !c.isOneOfEachFamily("cluster-cidr", pods) || !c.isOneOfEachFamily("service-cidr", services) {
		return
	}
	c.sameFamilies(pods, services)
	c.nodeFamilies(pods)
	c.podRangeSizes(pods)
	c.serviceRangeSizes(services)

	if len(pods) == 0 {
		pods = []addressRange{{Prefix: netip.MustParsePrefix(defaultPodRange)}}
	}
	if len(services) == 0 {
		services = []addressRange{{Prefix: netip.MustParsePrefix(defaultServiceRange)}}
	}
	c.overlaps(pods, services)
	c.clusterDNS(services)
}

func (c *checker) isOneOfEachFamily(key string, ranges []addressRange) bool {
	all := families(ranges)
	isValid := len(all) < 2 || len(all) == 2 && all[0] != all[1]
	if !isValid {
		c.found.Add(finding.NetworkInvalid.At(ranges[len(ranges)-1].Place, "%s has two ranges of one IP family", key).
			So("The control plane would not start.").Do("give one range, or one of IPv4 and one of IPv6"))
	}
	return isValid
}

func (c *checker) sameFamilies(pods, services []addressRange) {
	describe := func(ranges []addressRange) string {
		return cmp.Or(strings.Join(families(ranges), " and then "), "left at its default, one range")
	}
	isGivenTwice := len(pods) > 0 && len(services) > 0
	isDualStack := len(pods) == 2 || len(services) == 2
	if (isGivenTwice || isDualStack) && !slices.Equal(families(pods), families(services)) {
		c.found.Add(finding.NetworkInvalid.At(slices.Concat(services, pods)[0].Place, "cluster-cidr is %s, and service-cidr is %s", describe(pods), describe(services)).
			So(rke2Exits).Do("give both the same IP families, in the same order"))
	}
}

func (c *checker) nodeFamilies(pods []addressRange) {
	addresses := c.addresses("node-ip")
	if len(addresses) == 0 || len(addresses) < len(c.config.Items("node-ip")) {
		return
	}
	for _, wanted := range families(pods) {
		if !slices.ContainsFunc(addresses, func(address netip.Addr) bool { return family(address) == wanted }) {
			c.found.Add(finding.NetworkInvalid.At(c.config.Value("node-ip").Place, "cluster-cidr has an %s range, and node-ip has no such address", wanted).
				So(rke2Exits).Do("add this node's %s address to node-ip", wanted))
		}
	}
}

func (c *checker) overlaps(pods, services []addressRange) {
	for _, podRange := range pods {
		for _, serviceRange := range services {
			if podRange.Overlaps(serviceRange.Prefix) {
				c.found.Add(finding.NetworkInvalid.At(cmp.Or(serviceRange.Place, podRange.Place), "cluster-cidr, %s, overlaps service-cidr, %s", podRange.Prefix.String(), serviceRange.Prefix.String()).
					As(finding.Warning).So("A pod and a Service can get the same address.").Do("give each a range of its own"))
			}
		}
	}
	for key, ranges := range map[string][]addressRange{"cluster-cidr": pods, "service-cidr": services} {
		for _, address := range c.addresses("node-ip") {
			if isInside(address, ranges) {
				c.found.Add(finding.NetworkInvalid.At(c.config.Value("node-ip").Place, "node-ip, %s, lies inside %s", address.String(), key).
					As(finding.Warning).So("A pod or a Service can get a node's address.").Do("give %s a range that the nodes' network does not use", key))
			}
		}
	}
}

func isInside(address netip.Addr, ranges []addressRange) bool {
	return slices.ContainsFunc(ranges, func(one addressRange) bool { return one.Contains(address) })
}

// clusterDNS leaves alone a cluster that brings its own DNS, which may be anywhere.
func (c *checker) clusterDNS(services []addressRange) {
	if c.config.Disables("rke2-coredns") {
		return
	}
	for _, address := range c.addresses("cluster-dns") {
		if address == services[0].Addr().Next() {
			c.found.Add(finding.NetworkInvalid.At(c.config.Value("cluster-dns").Place, "cluster-dns, %s, is the address of the kubernetes Service", address.String()).
				As(finding.Warning).So("CoreDNS's Service cannot have it too, so pods could resolve no name.").Do("remove it"))
		}
		if slices.Contains(families(services), family(address)) && !isInside(address, services) {
			c.found.Add(finding.NetworkInvalid.At(c.config.Value("cluster-dns").Place, "cluster-dns, %s, lies outside service-cidr", address.String()).
				As(finding.Warning).So("CoreDNS's Service cannot have that address, so pods could resolve no name.").
				Do("give an address inside service-cidr, or remove the key"))
		}
	}
}

// subjectNames finds what is no name in a certificate. RKE2 puts it there all the same.
func (c *checker) subjectNames(_ string, value rke2.Value) {
	for _, item := range value.Items() {
		if netutils.ParseIPSloppy(item.Text) == nil && strings.ContainsAny(strings.TrimSpace(item.Text), ":/ ") {
			c.found.Add(finding.SettingIgnored.At(item.Place, "%q in tls-san is neither a host name nor an address", rke2.MaskValue(item.Text)).
				So("No client's address would match it.").Do("write the host alone, with no scheme and no port"))
		}
	}
}
