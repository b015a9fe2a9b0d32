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
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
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
	root := c.parseTemplate(file)
	if root == nil {
		return
	}
	name, text := filepath.Base(path), string(file.Data)
	certain := certainText(text, root)
	c.templateFields(path, text, root)
	c.templatePaths(path, text)
	hasBase := baseTemplate.MatchString(text)
	hasSocket := strings.Contains(text, "/run/k3s/containerd/containerd.sock") || strings.Contains(text, ".Containerd.Address")
	switch {
	case hasBase && !c.Node.Version.Has(rke2.HasBaseTemplate):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s includes the base template, which RKE2 %s does not have", name, c.Node.Version).
			So(noContainerd).Do("upgrade RKE2 first; until then, begin it with a copy of this release's own template"))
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
		c.templateTables(path, certain, hasBase)
		c.templateTOML(file)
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
func (c *checker) parseTemplate(file hostfs.File) *parse.ListNode {
	functions := map[string]any{} // the parser only looks whether a name has a value
	for name := range strings.FieldsSeq(templateFunctions) {
		functions[name] = true
	}
	trees, err := parse.Parse("config", string(file.Data), "", "", functions)
	if err == nil {
		return trees["config"].Root
	}
	place := finding.In(file.Path)
	if match := templateErrorLine.FindStringSubmatch(err.Error()); match != nil {
		place.Line, _ = strconv.Atoi(match[1])
	}
	c.found.Add(finding.TemplateBroken.At(place, "%s is not a valid Go template", filepath.Base(file.Path)).So(noConfig).
		Do("close each {{ with }}, end each if and range, and use only RKE2's functions"))
	return nil
}

// baseTables matches the version, and the headers of some tables, that the base template always has. TOML allows neither twice.
var baseTables = map[string]*regexp.Regexp{
	rke2.ContainerdTemplateV2: regexp.MustCompile(
		`(?m)\A\s*version\s*=|^[ \t]*\[plugins\.["']io\.containerd\.grpc\.v1\.cri["'](\.containerd(\.runtimes\.runc(\.options)?)?)?\]`),
	rke2.ContainerdTemplateV3: regexp.MustCompile(
		`(?m)\A\s*version\s*=|^[ \t]*\[plugins\.["']io\.containerd\.(grpc\.v1\.cri["']|cri\.v1\.images["']|cri\.v1\.runtime["'](\.containerd\.runtimes\.runc(\.options)?)?)\]`),
}

// Each version of containerd's config has its own names for the tables of the runtimes and the images, and ignores the other's.
var (
	tableOfVersion2 = regexp.MustCompile(`(?m)^[ \t]*\[plugins\.["']io\.containerd\.grpc\.v1\.cri["']\.(containerd|cni|registry)\b`)
	tableOfVersion3 = regexp.MustCompile(`(?m)^[ \t]*\[plugins\.["']io\.containerd\.cri\.v1\.(runtime|images)["']`)
	version3        = regexp.MustCompile(`(?m)^\s*version\s*=\s*3\b`)
)

// templateTables finds tables that containerd would get twice, or would ignore. certain is from certainText.
func (c *checker) templateTables(path, certain string, hasBase bool) {
	name := filepath.Base(path)
	placeOf := func(match []int) finding.Place { return finding.Place{File: path, Line: lineAt(certain, match[1])} }
	if header := baseTables[name].FindStringIndex(certain); hasBase && header != nil {
		c.found.Add(finding.TemplateBroken.At(placeOf(header), "%s has a table or a version that the base template has too", name).So(noContainerd).
			Do("add only tables of your own; %s", c.lastingWayToChangeTable()))
		return
	}
	isVersion3 := hasBase && name == rke2.ContainerdTemplateV3 || !hasBase && version3.MatchString(certain)
	foreign, fix := tableOfVersion3, "move it to "+rke2.ContainerdTemplateV3+`, or name the table below plugins."io.containerd.grpc.v1.cri"`
	if isVersion3 {
		foreign, fix = tableOfVersion2, "name the table below plugins.'io.containerd.cri.v1.runtime', or 'io.containerd.cri.v1.images' for a registry"
	}
	switch header := foreign.FindStringIndex(certain); {
	case isVersion3 && !c.Node.Version.Has(rke2.RunsContainerd2):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s has version = 3, which the containerd of RKE2 %s does not read", name, c.Node.Version).
			So(noContainerd).Do(beginWithBase))
	case header != nil:
		c.found.Add(finding.TemplateStale.At(placeOf(header), "%s has a table of another version of containerd's config", name).
			So("containerd ignores it.").Do("%s", fix))
	}
}

// lastingWayToChangeTable never names a copy of the generated file, which would go stale at the next upgrade.
func (c *checker) lastingWayToChangeTable() string {
	const byKey = "RKE2's keys default-runtime, snapshotter, pause-image and nonroot-devices change its own"
	if folder := c.Node.ContainerdDropInDir(); folder != "" {
		return byKey + ", and so does a .toml file in " + folder
	}
	return byKey + "; for anything else, replace the base with this release's template, actions and all, and compare it at each upgrade"
}

var (
	// releaseFolder is where RKE2 unpacks the programs of one release.
	releaseFolder = regexp.MustCompile(`(?m)^[^#\n]*["'](/[^"'\s]*/data/(v1\.\d+\.\d+-rke2r\d+)[^/"'\s]*)`)
	// runtimeProgram has no action in it.
	runtimeProgram = regexp.MustCompile(`(?m)^[ \t]*BinaryName\s*=\s*["'](/[^"'{]+)["']`)
)

// templatePaths finds programs that are gone, or that will be after an upgrade.
func (c *checker) templatePaths(path, text string) {
	const noContainer = "No container of that runtime would start."
	name := filepath.Base(path)
	for _, match := range releaseFolder.FindAllStringSubmatchIndex(text, -1) {
		folder, release := text[match[2]:match[3]], text[match[4]:match[5]]
		stale := finding.TemplateStale.At(finding.Place{File: path, Line: lineAt(text, match[2])}, "%s names the folder of one release, %s", name, release).
			So("An upgrade leaves that folder behind, or deletes it.").Do("write %s, which always leads to the present release", c.config.DataPath("bin"))
		named, _ := rke2.ParseVersion(release)
		if named.Differs(c.Node.Version) && c.Node.Files.Exists(filepath.Dir(folder)) && !c.Node.Files.Exists(folder) {
			stale = stale.As(finding.Error).So("That folder is gone. %s", noContainer)
		}
		c.found.Add(stale)
	}
	for _, match := range runtimeProgram.FindAllStringSubmatchIndex(text, -1) {
		program := text[match[2]:match[3]]
		// RKE2 unpacks its own programs as it starts, and a tree need not have the node's.
		isJudged := !hostfs.Within(program, c.config.DataPath("")) && c.Node.Files.Exists("/usr/bin")
		if isJudged && !c.Node.Files.Exists(program) {
			c.found.Add(finding.TemplateStale.At(finding.Place{File: path, Line: lineAt(text, match[2])}, "%s names the runtime %s, which does not exist", name, program).
				ForLackOf(program).So(noContainer).Do("install it, or correct the path"))
		}
	}
}

// templateTOML judges a template that is plain TOML, but for the base.
func (c *checker) templateTOML(file hostfs.File) {
	name, text := filepath.Base(file.Path), baseTemplate.ReplaceAllString(string(file.Data), "")
	if strings.Contains(text, "{{") {
		return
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
