package steward_test

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/gate"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

const module = "github.com/rke2-steward/rke2-steward/"

// tiers are those of docs/architecture.md, the highest first.
var tiers = [][]string{
	{"rke2-steward", "agent"},
	{"change", "metrics", "testtree"},
	{"observe", "plan", "gate", "rehearse", "prove", "impact", "objects", "adopt"},
	{"render", "check", "drift"},
	{"policy", "rke2", "store", "kube", "etcd", "watcher", "systemd"},
	{"admission", "registries", "block"},
	{"yamldoc", "hostfs", "finding"},
}

func tierOf(path string) int {
	return slices.IndexFunc(tiers, func(tier []string) bool { return slices.Contains(tier, filepath.Base(path)) })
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

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestDocsHaveEveryCodeStateAndGate(t *testing.T) {
	names := map[string][]string{}
	for _, code := range finding.Codes() {
		names["findings"] = append(names["findings"], string(code))
	}
	for _, state := range change.States() {
		names["commands"] = append(names["commands"], string(state))
	}
	names["changes"] = gate.Names()
	for page, all := range names {
		text := read(t, "docs/"+page+".md")
		for _, name := range all {
			if !strings.Contains(text, "| `"+name+"` |") {
				t.Errorf("docs/%s.md has no row for %s", page, name)
			}
		}
	}
}

func TestEveryExamplePolicyIsValid(t *testing.T) {
	examples := []string{read(t, "examples/steward.yaml")}
	pages, _ := filepath.Glob("docs/*.md")
	for _, page := range append(pages, "README.md") {
		for _, match := range regexp.MustCompile("(?s)```yaml\n(# (/etc/rancher/rke2/)?steward.yaml\n.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			examples = append(examples, match[1])
		}
	}
	if len(examples) < 3 {
		t.Errorf("found only %d examples", len(examples))
	}
	for _, example := range examples {
		if decoded, findings := policy.Decode("example", []byte(example)); decoded == nil {
			t.Errorf("%s\n%v", example, findings)
		}
	}
}
