package check

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// proxy finds variables that send the cluster's own traffic to a proxy, or that do not mean what they say.
// No finding shows a proxy's URL, which may have a password in it.
func (c *checker) proxy() {
	c.exportedVariables()
	for name, value := range c.Node.Unit.Env {
		switch strings.TrimPrefix(strings.ToUpper(name), rke2.ContainerdPrefix) {
		case "HTTP_PROXY", "HTTPS_PROXY":
			c.proxyURL(name, value)
		case rke2.NoProxy:
			c.noProxyItems(name, value)
		}
	}
	c.proxiedServices()
	c.proxiedServers()
}

var exportLine = regexp.MustCompile(`^\s*export\s+(\w+)=`)

// exportedVariables finds lines that were written for a shell.
func (c *checker) exportedVariables() {
	for _, path := range c.Node.Unit.EnvFiles {
		for i, line := range strings.Split(string(lineend.ToLF(c.Node.Files.Read(path).Data)), "\n") {
			if match := exportLine.FindStringSubmatch(line); match != nil {
				c.found.Add(finding.SettingIgnored.At(finding.Place{File: path, Line: i + 1}, "%s has export before it", match[1]).
					So("systemd skips the line, since this file is no script.").Do("remove the word export"))
			}
		}
	}
}

func (c *checker) proxyURL(name string, value rke2.Value) {
	address := value.Text
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	parsed, err := url.Parse(address)
	isUsable := err == nil && parsed.Hostname() != "" && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme)
	if value.Text != "" && !isUsable {
		c.found.Add(finding.ProxyMisroutes.At(value.Place, "%s is not the URL of a proxy", name).So("Requests would not reach the proxy.").
			Do("write http://HOST:PORT; in a password, write characters such as # / and ? with a percent sign"))
	}
}

var startOfAddress = regexp.MustCompile(`^(\d+\.){1,3}$`)

// noProxyItems finds what other programs take for a list or a pattern, and Go's do not.
func (c *checker) noProxyItems(name string, value rke2.Value) {
	for item := range strings.SplitSeq(value.Text, ",") {
		item = strings.TrimSpace(item)
		matchesNothing := func(cause, fix string) {
			c.found.Add(finding.ProxyMisroutes.At(value.Place, "%q in %s %s", rke2.MaskValue(item), name, cause).
				So("It matches nothing, so those requests go to the proxy.").Do("%s", fix))
		}
		_, rangeErr := netip.ParsePrefix(item)
		switch {
		case strings.ContainsAny(item, " \t;|"):
			matchesNothing("is one item", "put commas between the items")
		case strings.Contains(item, "$"):
			matchesNothing("is not expanded by systemd", "write the hosts out")
		case strings.Contains(item, "://"):
			matchesNothing("has a scheme", "write the host alone")
		case strings.Contains(item, "/") && rangeErr != nil, startOfAddress.MatchString(item):
			matchesNothing("is neither an address nor a range", "write a range such as 10.0.0.0/8")
		case item != "*" && strings.Contains(strings.TrimPrefix(item, "*."), "*"):
			matchesNothing("has a wildcard", "write a range such as 10.0.0.0/8, or a domain such as .example.com")
		}
	}
}

// goesToProxy reports whether a program with these variables asks its proxy for HTTPS at an address.
func goesToProxy(variables rke2.ProxyVariables, address netip.Addr) bool {
	config := httpproxy.Config{HTTPSProxy: variables.HTTPS.Text, NoProxy: variables.Except.Text}
	proxy, _ := config.ProxyFunc()(&url.URL{Scheme: "https", Host: net.JoinHostPort(address.String(), "443")})
	return proxy != nil
}

// proxiedServices is about the CNI plugin, which containerd starts with its own variables, and which may call the API's Service.
func (c *checker) proxiedServices() {
	variables, service := c.Node.Unit.ContainerdProxy(), c.apiServiceOfCNI()
	// A server adds the cluster's ranges to its own list. A worker adds nothing.
	isExtended := c.Node.Role != rke2.Worker && variables.ExceptName == rke2.NoProxy
	hasOwnRuntime := c.config.Text("container-runtime-endpoint") != ""
	if isExtended || hasOwnRuntime || !service.IsValid() || !goesToProxy(variables, service) {
		return
	}
	place := cmp.Or(variables.Except.Place, variables.HTTPS.Place)
	c.found.Add(finding.ProxyMisroutes.At(place, "%s does not cover %s, the address of the API's Service", variables.ExceptName, service.String()).
		So("The CNI plugin would ask the proxy for it, and no pod would get a network.").
		Do("add the cluster's service-cidr and cluster-cidr, and the nodes' addresses, to %s", variables.ExceptName))
}

// apiServiceOfCNI is the address at which the node's CNI plugin calls the API. It is invalid if the plugin makes no such call, or if that is not known.
func (c *checker) apiServiceOfCNI() netip.Addr {
	const pluginFolder = "/etc/cni/net.d"
	for _, name := range []string{"calico-kubeconfig", "multus.d/multus.kubeconfig"} {
		// The file has a token, so it must not count among the node's inputs.
		kubeconfig, _ := yamldoc.Parse(name, c.Node.Files.Head(pluginFolder+"/"+name, yamldoc.MaxBytes))
		for _, cluster := range kubeconfig.Get("clusters").Items {
			host := strings.TrimPrefix(cluster.Get("cluster", "server").Text, "https://")
			host, _, _ = net.SplitHostPort(host)
			address, _ := netip.ParseAddr(host)
			return address
		}
	}
	hasOtherPlugin, _ := c.Node.Files.List(pluginFolder)
	callsAPI := slices.Contains([]string{"canal", "calico"}, c.primaryCNI()) || slices.Contains(c.config.Texts("cni"), multus)
	services, _ := c.ranges("service-cidr")
	// A worker is given the ranges by the servers. If theirs for pods is not the default, that for Services may not be either.
	pods := c.Node.ManifestOf(rke2.KubeProxy).Flags.Last("cluster-cidr").Value
	switch {
	case len(hasOtherPlugin) > 0 || !callsAPI:
		return netip.Addr{}
	case len(services) > 0:
		return services[0].Addr().Next()
	case c.Node.Role == rke2.Worker && pods != "" && !strings.HasPrefix(pods, defaultPodRange):
		return netip.Addr{}
	}
	return netip.MustParsePrefix(defaultServiceRange).Addr().Next()
}

// proxiedServers is about etcd and the API server, which get RKE2's variables. RKE2 adds no node's address to the list.
func (c *checker) proxiedServers() {
	variables := c.Node.Unit.Proxy()
	addresses := c.addresses("node-ip")
	if server, err := url.Parse(c.config.Text("server")); err == nil {
		if address, err := netip.ParseAddr(server.Hostname()); err == nil {
			addresses = append(addresses, address)
		}
	}
	i := slices.IndexFunc(addresses, func(address netip.Addr) bool { return goesToProxy(variables, address) })
	if c.Node.Role == rke2.Worker || i < 0 {
		return
	}
	c.found.Add(finding.ProxyMisroutes.At(cmp.Or(variables.Except.Place, variables.HTTPS.Place), "%s does not cover %s, the address of a server", rke2.NoProxy, addresses[i].String()).
		So("etcd and the API server would ask the proxy for the other nodes.").Do("add the nodes' range of addresses to %s", rke2.NoProxy))
}
