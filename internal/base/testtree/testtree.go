// Package testtree makes node trees for tests.
package testtree

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// Files are contents by path. A relative path is below /etc/rancher/rke2, and a content of "-> TARGET" makes a symlink.
type Files map[string]string

// New writes the files into a new tree.
func New(t testing.TB, files Files) hostfs.Tree { return hostfs.New(Dir(t, files)) }

// Dir is New for a test that needs the tree's own path.
func Dir(t testing.TB, files Files) string {
	t.Helper()
	root := t.TempDir()
	if err := Write(root, files); err != nil {
		t.Fatal(err)
	}
	return root
}

// Write adds files to a tree.
func Write(root string, files Files) error {
	for path, content := range files {
		if !filepath.IsAbs(path) {
			path = "/etc/rancher/rke2/" + path
		}
		path = filepath.Join(root, path)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Seed makes a test's rapid properties try the same inputs, this many, at every run, unless -rapid.seed says otherwise.
func Seed(t testing.TB, checks int) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value.String(); seed == "0" || seed == "1" {
		if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", strconv.Itoa(checks)), flag.Set("rapid.nofailfile", "true")); err != nil {
			t.Fatal(err)
		}
	}
}
