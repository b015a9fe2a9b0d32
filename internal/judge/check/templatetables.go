package check

import (
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"text/template/parse"

	"github.com/pelletier/go-toml/v2"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// baseTables matches the version, and the headers of some tables, that the base template always has. TOML allows neither twice.
var baseTables = map[string]*regexp.Regexp{
	rke2.ContainerdTemplateV2: baseHeaders(`grpc.v1.cri`, `grpc.v1.cri:containerd`, `grpc.v1.cri:containerd.runtimes.runc(.options)?`),
	rke2.ContainerdTemplateV3: baseHeaders(`grpc.v1.cri`, `cri.v1.images`, `cri.v1.images:pinned_images`, `cri.v1.runtime`, `cri.v1.runtime:containerd.runtimes.runc(.options)?`),
}

// header matches that of a table, which is given as a plugin's name after io.containerd, a colon and the path below it.
func header(table string) string {
	plugin, path, isBelow := strings.Cut(table, ":")
	if isBelow {
		path = `\.["']?` + strings.ReplaceAll(path, ".", `["']?\.["']?`) + `["']?`
	}
	return `(?m:^[ \t]*\[plugins\.["']io\.containerd\.` + plugin + `["']` + path + `\])`
}

func baseHeaders(tables ...string) *regexp.Regexp {
	patterns := []string{`\A(\s|#.*)*version\s*=`, header(`internal.v1.opt`)}
	for _, table := range tables {
		patterns = append(patterns, header(table))
	}
	return regexp.MustCompile(strings.Join(patterns, "|"))
}

// tablesOfThisBase are those that the base has on this release and node, beyond baseTables.
func (c *checker) tablesOfThisBase(isVersion3 bool) *regexp.Regexp {
	images, runtimes := `grpc.v1.cri`, `grpc.v1.cri`
	if isVersion3 {
		images, runtimes = `cri.v1.images`, `cri.v1.runtime`
	}
	var tables []string
	if c.Node.Version.Has(rke2.WritesHostsFiles) {
		tables = append(tables, images+":registry")
	}
	if c.Node.Files.Exists("/usr/bin/nvidia-container-runtime") {
		tables = append(tables, runtimes+":containerd.runtimes.nvidia(.options)?")
	}
	return baseHeaders(tables...)
}

var inlineMirrors = regexp.MustCompile(`(?m)^[ \t]*\[plugins\.["'][\w.]+["']\.registry\.mirrors\b`)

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
	isVersion3 := hasBase && name == rke2.ContainerdTemplateV3 || !hasBase && version3.MatchString(certain)
	for _, ofBase := range []*regexp.Regexp{baseTables[name], c.tablesOfThisBase(isVersion3)} {
		if repeat := ofBase.FindStringIndex(certain); hasBase && repeat != nil {
			c.found.Add(finding.TemplateBroken.At(placeOf(repeat), "%s has a table or a version that the base template has too", name).So(noContainerd).
				Do("add only tables of your own; %s", c.Node.WayToChangeBase()))
			return
		}
	}
	foreign, fix := tableOfVersion3, "move it to "+rke2.ContainerdTemplateV3+`, or name the table below plugins."io.containerd.grpc.v1.cri"`
	if isVersion3 {
		foreign, fix = tableOfVersion2, "name the table below plugins.'io.containerd.cri.v1.runtime', or 'io.containerd.cri.v1.images' for a registry"
	}
	ignored, mirrors := foreign.FindStringIndex(certain), inlineMirrors.FindStringIndex(certain)
	switch {
	case isVersion3 && !c.Node.Version.Has(rke2.RunsContainerd2):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s has version = 3, which the containerd of RKE2 %s does not read", name, c.Node.Version).
			So(noContainerd).Do(beginWithBase))
	case ignored != nil:
		c.found.Add(finding.TemplateStale.At(placeOf(ignored), "%s has a table of another version of containerd's config", name).
			So("containerd ignores it.").Do("%s", fix))
	case mirrors != nil && hasBase && c.Node.Version.Has(rke2.WritesHostsFiles):
		c.found.Add(finding.TemplateBroken.At(placeOf(mirrors), "%s has mirrors, which containerd refuses beside the base's config_path", name).
			So("containerd would run no pods.").Do("move them to registries.yaml"))
	}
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

// templateTOML judges a template whose actions only fill in values.
func (c *checker) templateTOML(path, template string, root *parse.ListNode) {
	name := filepath.Base(path)
	text, isKnown := withValuesFilledIn(template, root)
	if !isKnown {
		return
	}
	invalid, isInvalid := errors.AsType[*toml.DecodeError](toml.Unmarshal([]byte(text), &struct{}{}))
	switch {
	case isInvalid && lineend.HasLoneCR(text):
		c.found.Add(finding.TemplateBroken.At(finding.In(path), "%s has a line that ends in CR alone, which TOML does not allow", name).
			So(noContainerd).
			Do("save it with LF line ends"))
	case isInvalid:
		line, _ := invalid.Position()
		c.found.Add(finding.TemplateBroken.At(finding.Place{File: path, Line: line}, "%s is not valid TOML", name).So(noContainerd).
			Do("check the quotes and brackets on this line, and that no table or key is there twice"))
	}
}
