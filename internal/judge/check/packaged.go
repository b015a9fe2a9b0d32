package check

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/distribution/reference"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	multus     = "multus"
	keyIngress = "ingress-controller"
)

func (c *checker) cniNames(key string, value rke2.Value) {
	choices := []string{"calico", "canal", "cilium", multus, "none"}
	if c.Node.Version.Has(rke2.AcceptsFlannel) {
		choices = append(choices, "flannel")
	}
	c.judge(choice("a CNI of this release", choices...).list(), key, value, rke2Exits)
}

// cni finds a list that is not one CNI, with or without multus before it.
func (c *checker) cni() {
	items := c.config.Items("cni")
	if len(items) == 0 {
		return
	}
	var names []string
	for _, item := range items {
		names = append(names, rke2.MaskValue(strings.TrimSpace(item.Text)))
	}
	invalid := finding.InvalidValue.At(items[len(items)-1].Place, "cni comes to %s", strings.Join(names, ", ")).So(rke2Exits)
	switch position := slices.Index(names, multus); {
	case len(names) == 1 && position == 0:
		c.found.Add(invalid.Do("multus needs a CNI after it; write multus,canal"))
	case len(names) == 1 || len(names) == 2 && position == 0 && names[1] != multus:
	case len(names) == 2 && position == 1:
		c.found.Add(invalid.Do("put multus first"))
	default:
		c.found.Add(invalid.Do("name one CNI, with at most multus before it; a drop-in picks another with cni, and adds one with cni+"))
	}
}

// primaryCNI is the one that gives the pods their addresses. A worker's config seldom says.
func (c *checker) primaryCNI() string {
	if items := c.config.Items("cni"); len(items) > 0 {
		return strings.TrimSpace(items[len(items)-1].Text)
	}
	return "canal"
}

// kubeProxyReplaced finds kube-proxy turned off under a CNI that cannot stand in for it.
func (c *checker) kubeProxyReplaced() {
	primary := c.primaryCNI()
	// A cluster may also disable the CNI's chart, and bring its own.
	hasNoProxy := (primary == "canal" || primary == "flannel") && !c.config.Disables("rke2-"+primary)
	if c.config.On("disable-kube-proxy") && hasNoProxy {
		c.found.Add(finding.SettingsConflict.At(c.config.Value("disable-kube-proxy").Place, "kube-proxy is disabled, and %s does not replace it", primary).
			As(finding.Warning).So("No Service's address would work, unless you run a proxy of your own.").Do("remove it"))
	}
}

func (c *checker) ingress(key string, value rke2.Value) {
	choices := []string{"ingress-nginx", "none"}
	if c.Node.Version.Has(rke2.AcceptsTraefik) {
		choices = append(choices, "traefik")
	}
	known := choice("an ingress controller of this release", choices...).list()
	if c.Node.Version.Has(rke2.ChecksIngress) {
		c.judge(known, key, value, rke2Exits)
		return
	}
	c.doubt(known, key, value, "RKE2 would start, and would not deploy it.")
}

// disabled finds names that are meant for something of RKE2's, and disable nothing.
// Any other may be a manifest of the operator's, which RKE2 has deleted for that very reason.
func (c *checker) disabled(_ string, value rke2.Value) {
	for _, item := range value.Items() {
		name := strings.TrimSpace(item.Text)
		if name == "" || slices.Contains(rke2.PackagedManifests, name) || c.hasManifest(name) {
			continue
		}
		ignored := finding.SettingIgnored.At(item.Place, "%q in disable is not the name of a manifest", rke2.MaskValue(name)).So("It disables nothing.")
		short := strings.TrimPrefix(name, "rke2-")
		key := "disable-" + short
		switch meant := packagedManifestLike(short); {
		case rke2.TypeOf(key) == rke2.BoolKey && c.config.On(key):
			c.found.Add(ignored.As(finding.Info).Do("remove it; %s does that", key))
		case short == "kube-proxy" || short == "cloud-controller": // to turn off any other would cost the cluster
			c.found.Add(ignored.Do("remove it; %s is a static pod, and %s: true turns it off", short, key))
		case meant != "":
			c.found.Add(ignored.Do("did you mean %s?", meant))
		case short != name && c.Node.Version.Minor <= rke2.NewestMinor:
			c.found.Add(ignored.Do("check the spelling, or remove it"))
		default:
			c.found.Add(ignored.As(finding.Info).Do("remove it, unless it names a manifest of your own"))
		}
	}
}

func (c *checker) hasManifest(name string) bool {
	path := c.config.DataPath("server/manifests/" + name)
	return slices.ContainsFunc([]string{"", ".yaml", ".yml", ".json"}, func(extension string) bool { return c.Node.Files.Exists(path + extension) })
}

// packagedManifestLike returns the manifest that a name without rke2- is a misspelling of, or some of the words of.
func packagedManifestLike(short string) string {
	for _, manifest := range rke2.PackagedManifests {
		words := strings.Split(manifest, "-")
		isForeign := func(word string) bool { return !slices.Contains(words, word) }
		if strings.HasPrefix(manifest, "rke2-") && !slices.ContainsFunc(strings.Split(short, "-"), isForeign) {
			return manifest
		}
	}
	return cmp.Or(finding.Nearest(short, rke2.PackagedManifests), nearMiss("rke2-"+short, rke2.PackagedManifests))
}

// nearMiss is stricter than finding.Nearest, for which a common prefix would make short names all look alike.
func nearMiss(name string, known []string) string {
	const mostEdits = 2
	if nearest := finding.Nearest(name, known); nearest != "" && levenshtein.ComputeDistance(name, nearest) <= mostEdits {
		return nearest
	}
	return ""
}

var imageName = form{name: "the name of an image", example: "REGISTRY/NAME:TAG, with no scheme", fits: parses(reference.Parse)}

func (c *checker) defaultRegistry(key string, value rke2.Value) {
	host, _, hasPath := strings.Cut(value.Text, "/")
	parsed, err := url.Parse("//" + host)
	switch {
	case err != nil || parsed.Host != host || strings.Contains(value.Text, "://"):
		c.found.Add(finding.InvalidValue.At(value.Place, "%s is not a host and port", key).So(rke2Exits).Do("write HOST or HOST:PORT, with no scheme"))
	case hasPath && !c.Node.Version.Has(rke2.AcceptsRegistryPath):
		c.found.Add(finding.InvalidValue.At(value.Place, "%s has a path, and RKE2 %s takes only a host and port", key, c.Node.Version).So(rke2Exits).
			Do("write %s, and add the path with a rewrite in registries.yaml", host))
	}
}

// cloudProvider judges a name that RKE2 passes on to the kubelet as it is.
func (c *checker) cloudProvider(name string, value rke2.Value) {
	const lastMinorWithProviders, lastMinorKnownToExit = 30, 31
	choices := []string{"external"}
	if name == "cloud-provider-name" {
		choices = append(choices, "aws", "harvester", "ovirt", "rancher-vsphere")
	}
	if c.Node.Version.Minor <= lastMinorWithProviders {
		choices = append(choices, "aws", "azure", "gce", "openstack", "vsphere")
	}
	known := choice("a cloud provider of this release", slices.Compact(slices.Sorted(slices.Values(choices)))...)
	known.example = "external, and deploy the provider's own controller manager"
	switch {
	case value.Text == "":
	case c.Node.Version.Known() && c.Node.Version.Minor <= lastMinorKnownToExit:
		c.judge(known, name, value, kubeletExits)
	default:
		c.doubt(known, name, value, "The kubelet has no provider built in, so it would exit, or run with none.")
	}
}
