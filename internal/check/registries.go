package check

import (
	"bytes"
	"regexp"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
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
			So("RKE2 starts with no registry settings, and says nothing.").Do("correct the path"))
	}
	if found.HasErrors() || config.Empty() {
		return
	}
	for _, problem := range config.Judge(c.Node.Files.Read, c.Now) {
		if problem.Code != finding.RegistryUnused && problem.File == c.PolicyFile {
			problem = problem.As(finding.Error) // no restart for a setting that is known not to work
		}
		c.found.Add(problem)
	}
	c.containerdTemplates(config.HasCredentials())
}

var baseTemplate = regexp.MustCompile(`\{\{-?\s*template\s+"base"`)

func (c *checker) containerdTemplates(hasCredentials bool) {
	for _, name := range []string{"config-v3.toml.tmpl", "config.toml.tmpl"} {
		template := c.Node.Files.Read(c.config.ContainerdPath(name))
		if template.Err != nil {
			continue
		}
		lost := ""
		switch ownLoop := bytes.Contains(template.Data, []byte("PrivateRegistryConfig")); {
		case baseTemplate.Match(template.Data), ownLoop:
		case !bytes.Contains(template.Data, []byte("config_path")):
			lost = "mirrors, TLS settings and credentials"
		case hasCredentials:
			lost = "credentials"
		}
		if lost != "" {
			c.found.Add(finding.RegistryUnused.At(finding.In(template.Path), "%s leaves out the registries' %s", name, lost).
				So("It replaces containerd's whole config.").Do(`begin it with {{ template "base" . }}, and keep only your additions`))
		}
		return // RKE2 uses the first that it finds
	}
}
