package check

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// setAside matches the names that people and programs give to files that are not meant to be read.
var setAside = regexp.MustCompile(`(?i)^\.|~$|^readme|\.md$|[._-](bak|backup|bkp|old|orig|save|sw[a-p]|tmp|disabled?|off|example|sample|dist|j2|tmpl|rpm\w+|dpkg-\w+|\d+)([._-]|$)`)

// unreadFiles finds files that look like config, and that nothing reads.
func (c *checker) unreadFiles() {
	unread := func(path, cause, fix string) {
		if !c.named[path] {
			c.found.Add(finding.FileNotRead.At(finding.In(path), "%s is not read: %s", path, cause).So("Its settings have no effect.").Do("%s", fix))
		}
	}
	dropIns, _ := c.Node.Files.List(c.config.DropInDir())
	for _, entry := range dropIns {
		switch path := filepath.Join(c.config.DropInDir(), entry.Name); {
		case entry.Dir && c.holdsYAML(path) && !setAside.MatchString("_"+entry.Name) && entry.Name[0] != '.':
			unread(path, "RKE2 does not enter subfolders", "move its files up into "+filepath.Base(c.config.DropInDir()))
		case !entry.Dir && !rke2.IsDropInName(entry.Name) && !setAside.MatchString(entry.Name):
			unread(path, "a drop-in's name must end in .yaml or .yml", "rename it")
		}
	}

	read := []string{c.config.Path, c.config.DropInDir(), c.Node.Base.RegistriesFile(), policy.Path}
	entries, _ := c.Node.Files.List(rke2.ConfigDir)
	for _, entry := range entries {
		path := filepath.Join(rke2.ConfigDir, entry.Name)
		if meant := meantAs(entry.Name, entry.Dir, read); meant != "" && meant != path && (!entry.Dir || c.holdsYAML(path)) {
			unread(path, "the name that counts is "+meant, "move its content there, or delete it")
		}
	}
}

// meantAs returns the one of the paths that a name is, or nearly is.
func meantAs(name string, isDir bool, paths []string) string {
	stem := func(name string) string {
		return strings.NewReplacer(".yaml", "", ".yml", "", ".json", "", ".txt", "", "registry", "registries").Replace(strings.ToLower(name))
	}
	for i, usual := range []string{"config.yaml", "config.yaml.d", "registries.yaml", "steward.yaml"} {
		if isDir == strings.HasSuffix(usual, ".d") && (stem(name) == stem(usual) || !isDir && finding.Nearest(stem(name), []string{stem(usual)}) != "" && !strings.ContainsAny(stem(name), ".-_~0123456789")) {
			return paths[i]
		}
	}
	return ""
}

func (c *checker) holdsYAML(dir string) bool {
	entries, _ := c.Node.Files.List(dir)
	return slices.ContainsFunc(entries, func(entry hostfs.Entry) bool {
		return rke2.IsDropInName(entry.Name) && !c.named[filepath.Join(dir, entry.Name)]
	})
}
