package steward_test

import (
	"go/build"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/rke2-steward/rke2-steward/"

// tiers are those of docs/reference/architecture.md, the highest first.
var tiers = [][]string{
	{"rke2-steward", "agent"},
	{"change", "fleet", "metrics", "testtree"},
	{"status", "rollout"},
	{"plan", "inspect", "gate", "rehearse", "prove", "impact", "objects", "adopt", "starter", "bundle", "handover", "cost"},
	{"writes", "drift"},
	{"pending"},
	{"observe"},
	{"render", "check", "protection"},
	{"policy"},
	{"admit", "apiserver", "auditing", "signon", "rancher", "registry"},
	{"section", "part", "restart", "decode", "rke2", "store", "kube", "etcd", "cri", "watcher", "systemd", "nodelock"},
	{"terminal", "admission", "audit", "authn", "registries", "block", "deploy"},
	{"yamldoc", "hostfs", "finding", "secret", "clock", "known", "lineend"},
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
