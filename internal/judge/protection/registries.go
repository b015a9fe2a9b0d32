package protection

import (
	"bytes"
	"net"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/registry"
)

func (c *comparison) registries() {
	if bytes.Equal(c.before.registries.Bytes(), c.after.registries.Bytes()) {
		return
	}
	before, after := uncheckedHosts(c.before.registries), uncheckedHosts(c.after.registries)
	const subject = "TLS check of registry "
	if hosts := sets.List(after.Difference(before)); len(hosts) > 0 {
		change := Change{Topic: OfRegistries, Subject: subject + finding.Some(hosts), Before: "on", After: "off", detail: hosts}
		c.lose(change, "Whoever is on the way there could hand this node other images, and read its login.")
	}
	if hosts := sets.List(before.Difference(after)); len(hosts) > 0 {
		c.note(Change{Topic: OfRegistries, Subject: subject + finding.Some(hosts), Before: "off", After: "on"})
	}
	was, will := withoutWeakness(policy.Settings[registry.Settings](c.before.policy).Node, ""), withoutWeakness(policy.Settings[registry.Settings](c.after.policy).Node, "")
	c.loseVanished(OfRegistries, "Registries", was, will, "Images would be pulled from elsewhere, or not at all.")
}

// uncheckedHosts are those that images are pulled from with no check of a certificate.
func uncheckedHosts(config registries.Config) sets.Set[string] {
	hosts := sets.New[string]()
	for _, host := range config.Get("configs").Fields {
		if host.Value.Get("tls", "insecure_skip_verify").Value() == true {
			hosts.Insert(host.Key)
		}
	}
	for _, mirror := range config.Get("mirrors").Fields {
		for _, endpoint := range mirror.Value.Get("endpoint").Items {
			if host := plainHTTPHost(endpoint.Text); host != "" {
				hosts.Insert(host)
			}
		}
	}
	return hosts
}

// plainHTTPHost is the host of an endpoint that is reached over the network without TLS, or "".
func plainHTTPHost(endpoint string) string {
	address, err := url.Parse(strings.TrimSpace(endpoint))
	if err != nil || address.Scheme != "http" {
		return ""
	}
	if address.Hostname() == "localhost" || net.ParseIP(address.Hostname()).IsLoopback() {
		return ""
	}
	return address.Host
}

// withoutWeakness leaves out the settings whose removal only tightens. A login counts as one setting, whichever keys give it.
func withoutWeakness(node yamldoc.Node, key string) yamldoc.Node {
	switch {
	case key == "insecure_skip_verify":
		return yamldoc.Node{}
	case key == "auth" && hasValue(node):
		return yamldoc.String("a login", node.Place)
	}
	node.Items = slices.DeleteFunc(slices.Clone(node.Items), func(item yamldoc.Node) bool { return plainHTTPHost(item.Text) != "" })
	node.Fields = slices.Clone(node.Fields)
	for i, field := range node.Fields {
		node.Fields[i].Value = withoutWeakness(field.Value, field.Key)
	}
	return node
}
