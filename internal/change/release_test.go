package change

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func listing(root string) map[string]string {
	files := map[string]string{}
	_ = filepath.WalkDir(root+"/etc", func(path string, entry fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		info, _ := entry.Info()
		files[path] = info.Mode().String() + string(data)
		return nil
	})
	return files
}

func TestApplyThenReleaseLeavesEveryByte(t *testing.T) {
	testtree.Seed(t, 40)
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		pick := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
		tree := testtree.Files{"steward.yaml": "admission: {enable: AlwaysPullImages}\nregistries: {mirrors: {a.test: {}}}\ntarget: " + pick("target", "auto", "auto", "drop-in")}
		config := pick("start", "", "---\n", "\xef\xbb\xbf") + pick("body", "", "# c\n", "tls-san:\n- a\n", "kube-apiserver-arg+: [v=2]\n", "{\"debug\": true}\n") + pick("end", "", "...\n", "\n\n")
		config = strings.TrimSuffix(strings.ReplaceAll(config, "\n", pick("ending", "\n", "\r\n")), pick("cut", "", "\n"))
		switch pick("main", "none", "file", "file", "link") {
		case "file":
			tree["config.yaml"] = config
		case "link":
			tree["config.yaml"], tree["real.txt"] = "-> real.txt", config
		}
		if name := pick("drop-in", "", "", "50-rancher.yaml", "zzz.yaml"); name != "" {
			tree["config.yaml.d/"+name] = "kube-apiserver-arg: [v=2]"
		}
		root, err := os.MkdirTemp(base, "")
		if err != nil || testtree.Write(root, tree) != nil {
			t.Fatal(err)
		}

		before, engine := listing(root), ForTree(root)
		run := func(kind store.Kind) *status.Status {
			outcome, err := engine.Run(t.Context(), Intent{Ask: store.Ask{Kind: kind, By: "test"}})
			if err != nil {
				t.Fatal(err)
			}
			return outcome.Status
		}
		for range 5 {
			applied := run(store.Apply)
			if invalid := applied.State == status.Refused && applied.Findings.Has("yaml-invalid"); applied.Revision == "" && !invalid {
				t.Fatalf("not applied: %s", applied.Line())
			}
			run(store.Release)
			if diff := cmp.Diff(before, listing(root)); diff != "" {
				t.Fatal(diff)
			}
		}
	})
}
