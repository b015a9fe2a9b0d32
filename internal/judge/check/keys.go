package check

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// keys finds keys that RKE2 skips.
func (c *checker) keys() {
	spellings := map[string]string{}
	for _, source := range c.config.Sources {
		// An image for all nodes may keep a server's audit policy among the drop-ins.
		if c.named[source.Path] || c.Node.Role == rke2.Worker && isKubernetesObject(source) {
			continue
		}
		if source.More != nil {
			c.found.Add(finding.ExtraDocument.At(source.More.Place, "RKE2 reads only the first YAML document of a file").
				So("Everything from here on is ignored.").Do("%s", source.More.Fix("remove the --- or ... line above it")))
		}
		for _, entry := range source.Entries {
			written := strings.TrimSuffix(entry.Written, "+")
			if rke2.TypeOf(entry.Key) == rke2.NoKey {
				c.found.Add(c.unknownKey(entry))
			} else if other, seen := spellings[entry.Key]; seen && other != written && c.Node.Role.Uses(entry.Key) {
				c.found.Add(finding.RepeatedKey.At(entry.Place, "%s is also given as %s", written, other).So(rke2Exits).Do("use only %s", entry.Key))
			}
			spellings[entry.Key] = written
		}
	}
}

// namedPaths has the files that a setting names. Such a one may be in config.yaml.d for that alone, as with an audit policy.
func namedPaths(config rke2.Config) map[string]bool {
	named := map[string]bool{}
	for _, key := range config.Keys() {
		if key == "config" {
			continue
		}
		for _, text := range config.Texts(key) {
			// A path may be the whole value, or what follows any = in it.
			const mostParts = 4
			parts := strings.SplitN(text, "=", mostParts)
			for i := range parts {
				named[strings.Join(parts[i:], "=")] = true
			}
		}
	}
	return named
}

func isKubernetesObject(source rke2.Source) bool {
	has := func(key string) bool {
		return slices.ContainsFunc(source.Entries, func(entry rke2.Entry) bool { return entry.Key == key })
	}
	return has("apiVersion") && has("kind")
}

// k3sKeys are keys of k3s that RKE2 does not have, and what to do about each.
var k3sKeys = map[string]string{
	"cluster-init":            "remove it; a server with no server key starts a new cluster",
	"disable-helm-controller": "remove it; RKE2 needs its Helm controller",
	"disable-network-policy":  "remove it; the CNI enforces network policies",
	"docker":                  "remove it; container-runtime-endpoint names another runtime",
	"flannel-backend":         "remove it, and configure the CNI with a HelmChartConfig",
	"flannel-iface":           "remove it, and configure the CNI with a HelmChartConfig",
	"https-listen-port":       "remove it; RKE2's ports are fixed",
}

func (c *checker) unknownKey(entry rke2.Entry) finding.Finding {
	problem := finding.UnknownKey.At(entry.Place, "%s is not a key of RKE2", yamldoc.ShowKey(entry.Written)).
		As(finding.Warning).So("RKE2 skips it with one line in its log.")
	owners := c.ownersOf(entry.Key)
	nearest := finding.Nearest(entry.Key, rke2.Keys())
	isOfServers := len(owners) > 0 && !c.Node.Role.Uses(owners[0].ArgKey) || len(owners) == 0 && nearest != "" && !c.Node.Role.Uses(nearest)
	switch {
	case k3sKeys[entry.Key] != "":
		return problem.Do("it is a key of k3s: %s", k3sKeys[entry.Key])
	case isOfServers:
		return problem.As(finding.Info).Do("it seems to be meant for servers; remove it")
	case len(owners) > 0:
		return problem.Do("it is a flag of %s; write it as an item of %s, name=value", owners[0].Title, owners[0].ArgKey)
	case nearest != "" && c.couldHold(nearest, entry):
		return problem.Do("did you mean %s?", nearest)
	case c.Node.Version.Minor > rke2.NewestMinor:
		return problem.As(finding.Info).So("This release is newer than the steward's tables, and may know it.").Do("check the spelling")
	}
	return problem.Do("check the spelling, or remove it")
}

// valueInOlderReleases has, for some keys, the value that says what the releases without that key do by default.
var valueInOlderReleases = map[string]string{keyIngress: "ingress-nginx", "secrets-encryption-provider": "aescbc"}

// keyOfLaterRelease reports a key that has no effect until RKE2 is upgraded.
func (c *checker) keyOfLaterRelease(key string) {
	if len(c.config.Given(key)) == 0 {
		// An empty list asks for nothing.
		return
	}
	problem := finding.UnknownKey.At(c.config.Value(key).Place, "RKE2 %s does not have %s yet", c.Node.Version, key).
		Do("remove it; or keep it for the upgrade, and check its value with --rke2-version set to the new release")
	usual, hasUsual := valueInOlderReleases[key]
	switch {
	case c.Node.Unit.HasArg(key):
		// RKE2 skips unknown keys in its files, but not on its command line.
		c.found.Add(problem.So(rke2Exits).Do("remove it from the unit's command line"))
	case hasUsual && slices.Equal(c.config.Texts(key), []string{usual}):
		c.found.Add(problem.As(finding.Info).So("RKE2 skips it. This release's default is %s anyway.", usual))
	default:
		c.found.Add(problem.As(finding.Warning).So("RKE2 skips it with one line in its log."))
	}
}

// couldHold reports whether an entry's values would be right for a key.
func (c *checker) couldHold(key string, entry rke2.Entry) bool {
	trial := c.trial()
	for _, value := range entry.Values {
		trial.value(key, value)
	}
	return !trial.found.HasErrors()
}

// isSet reports whether a key that the node uses has a value, and is not turned off.
func (c *checker) isSet(key string) bool {
	isOn := rke2.TypeOf(key) != rke2.BoolKey || c.config.On(key)
	return c.Node.Role.Uses(key) && c.config.Text(key) != "" && isOn
}

// conflicts finds keys that RKE2 does not take together, or one without another.
func (c *checker) conflicts() {
	for _, pair := range [][2]string{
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
