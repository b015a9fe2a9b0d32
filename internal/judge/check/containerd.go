package check

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/pelletier/go-toml/v2"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	noContainerd  = "containerd would not start, and RKE2 would wait for it."
	beginWithBase = `begin it with {{ template "base" . }}, and keep only your additions`
)

var baseTemplate = regexp.MustCompile(`\{\{-?\s*template\s+["\x60]base["\x60]([^}]*)\}\}`)

// templateFunctions are Go's own, and those that RKE2 adds.
const templateFunctions = `and call eq ge gt html index js le len lt ne not or print printf println slice urlquery deschemify filepathjoin toJson`

// containerd judges the template that takes the place of containerd's config.
func (c *checker) containerd() {
	path := c.Node.ContainerdTemplate()
	c.unusedTemplates(path)
	file := c.Node.Files.Read(path)
	if path == "" || file.Err != nil || !c.templateParses(file) {
		return
	}
	name, text := filepath.Base(path), string(file.Data)
	hasBase := baseTemplate.MatchString(text)
	hasSocket := strings.Contains(text, "/run/k3s/containerd/containerd.sock") || strings.Contains(text, ".Containerd.Address")
	switch {
	case hasBase && !c.Node.Version.Has(rke2.HasBaseTemplate):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s includes the base template, which RKE2 %s does not have", name, c.Node.Version).
			So(noContainerd).Do("copy the generated config.toml into it instead, or upgrade RKE2 first"))
	case hasBase && strings.Trim(baseTemplate.FindStringSubmatch(text)[1], " -") == "":
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s includes the base template with no dot after its name", name).
			So("The base would get none of the node's settings.").Do(`write {{ template "base" . }}`))
	case !hasBase && !hasSocket && name == rke2.ContainerdTemplateV3:
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s has neither the base template nor RKE2's socket", name).
			So("containerd would listen on its stock socket, and RKE2 would wait for ever.").Do(beginWithBase))
	case !hasBase && !strings.Contains(text, "sandbox"):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s has neither the base template nor a pause image", name).As(finding.Warning).
			So("It replaces containerd's whole config, so RKE2's own settings are lost.").Do(beginWithBase))
	default:
		c.templateTOML(file, hasBase)
	}
}

// unusedTemplates finds files that are meant as the template, and are not the one that RKE2 uses.
func (c *checker) unusedTemplates(used string) {
	dir := c.config.ContainerdPath("")
	entries, _ := c.Node.Files.List(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		if path == used || !meantAsTemplate.MatchString(entry.Name) || c.config.Text("container-runtime-endpoint") != "" {
			continue
		}
		unread := finding.FileNotRead.At(finding.In(path), "%s is not read", path).So("Its settings have no effect.")
		switch {
		case used != "":
			c.found.Add(unread.As(finding.Info).Do("RKE2 %s uses %s; move what you still need there", c.Node.Version, filepath.Base(used)))
		case entry.Name == rke2.ContainerdTemplateV3:
			c.found.Add(unread.Do("RKE2 %s reads only %s; write that one, in containerd's older format", c.Node.Version, rke2.ContainerdTemplateV2))
		default:
			c.found.Add(unread.Do("name it %s, or %s for containerd's newer format", rke2.ContainerdTemplateV2, rke2.ContainerdTemplateV3))
		}
	}
}

var meantAsTemplate = regexp.MustCompile(`^config[\w.-]*\.(tmpl|tpl|templ|template)(\.toml)?$`)

var templateErrorLine = regexp.MustCompile(`^template: [^:]*:(\d+): `)

// templateParses does not show the parser's error, which quotes the template.
func (c *checker) templateParses(file hostfs.File) bool {
	functions := map[string]any{} // the parser only looks whether a name has a value
	for name := range strings.FieldsSeq(templateFunctions) {
		functions[name] = true
	}
	_, err := parse.Parse("config", string(file.Data), "", "", functions)
	if err == nil {
		return true
	}
	place := finding.In(file.Path)
	if match := templateErrorLine.FindStringSubmatch(err.Error()); match != nil {
		place.Line, _ = strconv.Atoi(match[1])
	}
	c.found.Add(finding.TemplateBroken.At(place, "%s is not a valid Go template", filepath.Base(file.Path)).So("RKE2 could not write containerd's config, and would not start.").
		Do("close each {{ with }}, end each if and range, and use only RKE2's functions"))
	return false
}

// baseTables matches the version, and the headers of some tables, that the base template always has. TOML allows neither twice.
var baseTables = map[string]*regexp.Regexp{
	rke2.ContainerdTemplateV2: regexp.MustCompile(
		`(?m)\A\s*version\s*=|^[ \t]*\[plugins\.["']io\.containerd\.grpc\.v1\.cri["'](\.containerd(\.runtimes\.runc(\.options)?)?)?\]`),
	rke2.ContainerdTemplateV3: regexp.MustCompile(
		`(?m)\A\s*version\s*=|^[ \t]*\[plugins\.["']io\.containerd\.(grpc\.v1\.cri["']|cri\.v1\.images["']|cri\.v1\.runtime["'](\.containerd\.runtimes\.runc(\.options)?)?)\]`),
}

// templateTOML judges a template that is plain TOML, but for the base.
func (c *checker) templateTOML(file hostfs.File, hasBase bool) {
	name, text := filepath.Base(file.Path), baseTemplate.ReplaceAllString(string(file.Data), "")
	if strings.Contains(text, "{{") {
		return
	}
	if header := baseTables[name].FindStringIndex(text); hasBase && header != nil {
		place := finding.Place{File: file.Path, Line: strings.Count(text[:header[1]], "\n") + 1}
		c.found.Add(finding.TemplateBroken.At(place, "%s has a table or a version that the base template has too", name).So(noContainerd).
			Do("add only tables of your own; to change one of RKE2's, copy the whole generated config.toml instead of the base"))
	}
	invalid, isInvalid := errors.AsType[*toml.DecodeError](toml.Unmarshal([]byte(text), &struct{}{}))
	switch {
	case isInvalid && lineend.HasLoneCR(text):
		c.found.Add(finding.TemplateBroken.At(finding.In(file.Path), "%s has a line that ends in CR alone, which TOML does not allow", name).
			So(noContainerd).
			Do("save it with LF line ends"))
	case isInvalid:
		line, _ := invalid.Position()
		c.found.Add(finding.TemplateBroken.At(finding.Place{File: file.Path, Line: line}, "%s is not valid TOML", name).So(noContainerd).
			Do("check the quotes and brackets on this line, and that no table or key is there twice"))
	}
}

func (c *checker) templateKeepsRegistries(hasCredentials bool) {
	path := c.Node.ContainerdTemplate()
	template := c.Node.Files.Read(path)
	if path == "" || template.Err != nil {
		return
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
		c.found.Add(finding.RegistryUnused.At(finding.In(path), "%s leaves out the registries' %s", filepath.Base(path), lost).
			So("It replaces containerd's whole config.").Do(beginWithBase))
	}
}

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
	for _, problem := range config.Judge(c.Node.Files.Read, c.Now) {
		if problem.Code != finding.RegistryUnused && problem.File == c.PolicyFile {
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
