package check

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	topTemplate   = "the file"
	noContainerd  = "containerd would not start, and RKE2 would wait for it."
	noConfig      = "RKE2 could not write containerd's config, and would not start."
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
	if path == "" || file.Err != nil {
		return
	}
	trees := c.parseTemplate(file)
	if trees == nil {
		return
	}
	name, text := filepath.Base(path), string(file.Data)
	root := trees[topTemplate].Root
	baseCalls := c.walkTemplate(path, text, trees)
	c.templatePaths(path, text)
	hasBase := len(baseCalls) > 0
	hasSocket := strings.Contains(text, "/run/k3s/containerd/containerd.sock") || strings.Contains(text, ".Containerd.Address")
	switch {
	case hasBase && !c.Node.Version.Has(rke2.HasBaseTemplate):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s includes the base template, which RKE2 %s does not have", name, c.Node.Version).
			So(noContainerd).Do("upgrade RKE2 first; until then, begin it with a copy of this release's own template"))
	case len(baseCalls) > 1 && baseCalls[0].isCertain && baseCalls[1].isCertain:
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s includes the base template twice", name).So(noContainerd).Do("remove the second"))
	case hasBase && !baseCalls[0].hasData:
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s includes the base template with no dot after its name", name).
			So("The base would get none of the node's settings.").Do(`write {{ template "base" . }}`))
	case !hasBase && !hasSocket && name == rke2.ContainerdTemplateV3:
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s has neither the base template nor RKE2's socket", name).
			So("containerd would listen on its stock socket, and RKE2 would wait for ever.").Do(beginWithBase))
	case !hasBase && !strings.Contains(text, "sandbox"):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s has neither the base template nor a pause image", name).As(finding.Warning).
			So("It replaces containerd's whole config, so RKE2's own settings are lost.").Do(beginWithBase))
	default:
		c.templateTables(path, certainText(text, root), hasBase)
		c.templateTOML(path, text, root)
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

// parseTemplate returns nil for one that does not parse. It does not show the parser's error, which quotes the template.
func (c *checker) parseTemplate(file hostfs.File) map[string]*parse.Tree {
	functions := map[string]any{} // the parser only looks whether a name has a value
	for name := range strings.FieldsSeq(templateFunctions) {
		functions[name] = true
	}
	trees, err := parse.Parse(topTemplate, string(file.Data), "", "", functions)
	if err == nil {
		return trees
	}
	place := finding.In(file.Path)
	if match := templateErrorLine.FindStringSubmatch(err.Error()); match != nil {
		place.Line, _ = strconv.Atoi(match[1])
	}
	c.found.Add(finding.TemplateBroken.At(place, "%s is not a valid Go template", filepath.Base(file.Path)).So(noConfig).
		Do("close each {{ with }}, end each if and range, and use only RKE2's functions"))
	return nil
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
