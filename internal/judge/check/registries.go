package check

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// registries finds what RKE2 would ignore in registries.yaml, or hang on.
func (c *checker) registries() {
	config, found := c.Node.Registries(c.config)
	if c.Registries != nil {
		config, found = *c.Registries, nil
	}
	c.found.Add(found...)
	if named := c.Node.Base.Value(rke2.KeyPrivateRegistry); named.Text != "" && named.Text != (rke2.Config{}).RegistriesFile() && !c.Node.Files.Exists(named.Text) {
		c.found.Add(finding.FileMissing.At(named.Place, "private-registry, %s, does not exist", named.Text).As(finding.Warning).
			ForLackOf(named.Text).So("RKE2 starts with no registry settings, and says nothing.").Do("correct the path"))
	}
	if !found.HasErrors() {
		c.embeddedRegistry(config)
	}
	if found.HasErrors() || config.Empty() {
		return
	}
	if c.Node.WritesHostsFiles() && !c.config.On("disable-default-registry-endpoint") {
		c.found.Add(config.UnusedRewrites()...)
	}
	problems := append(config.Judge(c.Node.Files.Read, c.Now), config.UnquotableRewrites(c.Node.Version.Has(rke2.WritesHostsFiles))...)
	for _, problem := range problems {
		mayBeMeant := problem.Code == finding.RegistryUnused || problem.Code == finding.MirrorUnusable
		if !mayBeMeant && problem.File == c.PolicyFile {
			problem = problem.As(finding.Error) // no restart for a setting that is known not to work
		}
		c.found.Add(problem)
	}
	c.templateKeepsRegistries(config.HasCredentials())
}

func (c *checker) embeddedRegistry(config registries.Config) {
	const key = "embedded-registry"
	if c.Node.Role.Uses(key) && c.config.On(key) && len(config.Get("mirrors").Fields) == 0 {
		c.found.Add(finding.SettingIgnored.At(c.config.Value(key).Place, "%s is on, and registries.yaml has no mirrors", key).
			So("RKE2 does not start the embedded registry on this node.").Do(`list the registries to share under mirrors, or "*" for all`))
	}
}
