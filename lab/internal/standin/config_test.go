package standin

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

var (
	keys    = []string{"kube-apiserver-arg", "tls-san", "profile", "selinux", "unknown"}
	scalars = []string{
		"a=b", "--a=c", "a+=d", "a-=e", "bare", "profiling=true", "profiling+=x", "'a=b,c'", `" padded "`, `""`, "~", "", "yes", "n", "0644", "0x10", "1.10",
		"2001-02-03", "{x: 1}", "[p, q]", "[]", "&anchor z", "*anchor", "!!str 1",
	}
	names = []string{"config.yaml", "config.yaml.d/10-a.yaml", "config.yaml.d/9.YML", "config.yaml.d/.h.yaml", "config.yaml.d/Z.yaml", "config.yaml.d/b.bak", "config.yaml.d/s/c.yaml"}
)

func drawFile(t *rapid.T) string {
	text := rapid.SampledFrom([]string{"", "---\n", "\xef\xbb\xbf", "# c\n"}).Draw(t, "start")
	for range rapid.IntRange(0, 4).Draw(t, "entries") {
		text += rapid.SampledFrom(keys).Draw(t, "key") + rapid.SampledFrom([]string{":", "+:"}).Draw(t, "mode")
		if rapid.Bool().Draw(t, "scalar") {
			text += " " + rapid.SampledFrom(scalars).Draw(t, "value") + "\n"
			continue
		}
		text += "\n"
		for _, item := range rapid.SliceOfN(rapid.SampledFrom(scalars), 0, 3).Draw(t, "items") {
			text += "  - " + item + "\n"
		}
	}
	return text + rapid.SampledFrom([]string{"", "", "...\n", "---\nprofile: second\n", "---\n[broken\n", "<<: {profile: merged}\n"}).Draw(t, "end")
}

func TestTheStewardReadsConfigAsTheStandInDoes(t *testing.T) {
	testtree.Seed(t, 2000)
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		tree := testtree.Files{}
		for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, 4, rapid.ID).Draw(t, "files") {
			tree[name] = drawFile(t)
		}
		root, err := os.MkdirTemp(base, "")
		if err != nil || testtree.Write(root, tree) != nil {
			t.Fatal(err)
		}
		want, err := ReadConfig(root + rke2.DefaultConfigFile)
		node := rke2.Read(hostfs.NewView(hostfs.New(root)), rke2.Hints{})
		if failed := node.Config.Problems.HasErrors(); failed != (err != nil) {
			t.Fatalf("the stand-in says %v, and the steward %v", err, node.Config.Problems)
		} else if failed {
			return
		}
		for _, key := range keys {
			var got []string
			for _, value := range node.Config.Given(key) {
				got = append(got, value.Text)
			}
			if !slices.Equal(got, want[key]) {
				t.Fatalf("%s is %q, and for the stand-in %q", key, got, want[key])
			}
		}
		wantArgs := componentArgs(nil, want["kube-apiserver-arg"])
		if got := node.APIServer(node.Config).Flags.All("a").Args(); fmt.Sprint(got) != fmt.Sprint(slices.DeleteFunc(wantArgs, func(arg string) bool { return arg[:4] != "--a=" })) {
			t.Fatalf("the flags are %q, and for the stand-in %q", got, wantArgs)
		}
	})
}
