package change

import (
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

func TestAFileThatThePolicyNamesIsWatchedInsideTheTree(t *testing.T) {
	root := testtree.Dir(t, testtree.Files{"steward.yaml": "registries: {configs: {a.test: {auth: {username: u, password_file: /srv/password}}}}"})
	engine := ForTree(root)
	if _, err := engine.Run(t.Context(), Routine()); err != nil {
		t.Fatal(err)
	}
	watched := engine.Watched()
	if !slices.Contains(watched, root+"/srv/password") || slices.ContainsFunc(watched, func(path string) bool { return !strings.HasPrefix(path, root) }) {
		t.Error(watched)
	}
}
