package steward_test

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/policy"
)

const module = "github.com/rke2-steward/rke2-steward/"

// tiers have the packages below internal/ and at the top level, the highest first. None may import a higher one.
// A * stands for any folder.
var tiers = [][]string{
	{"cmd/rke2-steward", "agent"},
	{"change", "cluster/fleet", "show/metrics"},
	{"show/status", "show/inspect", "show/bundle", "policy/adopt", "policy/starter"},
	{"change/gate", "cluster/rollout", "trial/*"},
	{"judge/plan", "judge/impact", "judge/cost", "judge/aging"},
	{"judge/writes", "node/drift"},
	{"node/pending"},
	{"node/observe"},
	{"render", "judge/check", "judge/protection", "cluster/objects"},
	{"policy", "cluster/rules"},
	{"policy/section/*"},
	{"policy/section"},
	{"cluster/kube", "node/nodelock", "node/handover"},
	{"node/store", "policy/part"},
	{"node/certs"},
	{"node/rke2", "policy/restart"},
	{"policy/deploy", "policy/decode", "node/known", "node/cri", "node/etcd", "show/terminal", "watcher", "systemd"},
	{"format/*"},
	{"base/*"},
}

func tierOf(dir string) int {
	matches := func(pattern string) bool {
		isMatch, _ := filepath.Match(pattern, strings.TrimPrefix(dir, "internal/"))
		return isMatch
	}
	return slices.IndexFunc(tiers, func(tier []string) bool { return slices.ContainsFunc(tier, matches) })
}

func TestImportsPointOnlyDownward(t *testing.T) {
	err := filepath.WalkDir(".", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		pkg, _ := build.ImportDir(dir, 0)
		if len(pkg.GoFiles) == 0 || strings.Contains(dir, "testdata") {
			return nil
		}
		inLab := strings.HasPrefix(dir, "lab")
		if !inLab && tierOf(dir) < 0 {
			t.Errorf("%s is in no tier", dir)
		}
		for _, path := range pkg.Imports {
			path, ours := strings.CutPrefix(path, module)
			if ours && (inLab != strings.HasPrefix(path, "lab") || !inLab && tierOf(path) < tierOf(dir)) {
				t.Errorf("%s imports %s", dir, path)
			}
			if path == "k8s.io/client-go/kubernetes" || strings.HasPrefix(path, "k8s.io/client-go/kubernetes/") {
				t.Errorf("%s imports %s, which links every API group", dir, path)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyASectionsFolderKnowsItsFilesByName(t *testing.T) {
	for _, file := range policy.Sections.Files() {
		if file.Name == "registries.yaml" {
			continue // RKE2 has a file of that name too, which the checks speak of.
		}
		var folders []string
		for _, path := range sourceFiles() {
			if strings.Contains(read(t, path), strconv.Quote(file.Name)) {
				folders = append(folders, filepath.Dir(path))
			}
		}
		if len(folders) != 1 || filepath.Dir(folders[0]) != "internal/policy/section" {
			t.Errorf("%s is named in %v", file.Name, folders)
		}
	}
}

// sourceFiles lists the product's Go files, less the tests.
func sourceFiles() []string {
	var paths []string
	for _, pattern := range []string{"cmd/*/*.go", "agent/*.go", "render/*.go", "internal/*/*.go", "internal/*/*/*.go", "internal/*/*/*/*.go"} {
		found, _ := filepath.Glob(pattern)
		paths = append(paths, found...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") })
}

func TestTheArchitecturePageNamesEveryPackage(t *testing.T) {
	page := read(t, "docs/reference/architecture.md")
	for _, path := range sourceFiles() {
		name := filepath.Base(filepath.Dir(path))
		isSection := filepath.Dir(filepath.Dir(path)) == "internal/policy/section"
		if !isSection && !strings.Contains(page, name+"`") && !strings.Contains(page, "`"+name+"/") {
			t.Errorf("the page does not name the package of %s", path)
		}
	}
}
