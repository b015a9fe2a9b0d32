package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

func TestTheGuidesCIJobPassesAGoodRepositoryAndFailsABadOne(t *testing.T) {
	guide, err := os.ReadFile("../../docs/guides/ci.md")
	if err != nil {
		t.Fatal(err)
	}
	var workflow struct {
		Jobs struct {
			Check struct {
				Env   map[string]string
				Steps []struct{ Run string }
			}
		}
	}
	if err := yaml.Unmarshal(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(guide)[1], &workflow); err != nil {
		t.Fatal(err)
	}
	job := workflow.Jobs.Check
	const goodLabel, level = "zone=a", "podSecurity: {enforce: baseline}\n"
	for _, c := range []struct{ label, previous, code string }{
		{goodLabel, "", ""},
		{goodLabel, level, ""},
		{"node-role.kubernetes.io/worker=true", level, "node-label-refused"},
		{goodLabel, level + "audit: {preset: stig}\n", "protection-lost"},
	} {
		step := exec.Command("bash", "-ec", job.Steps[len(job.Steps)-1].Run)
		step.Env = append(os.Environ(), "RKE2_VERSION="+job.Env["RKE2_VERSION"])
		step.Dir = testtree.Dir(t, testtree.Files{
			"/steward.yaml":         level,
			"/previous.yaml":        c.previous,
			"/servers/steward.yaml": "-> ../steward.yaml",
			"/servers/config.yaml":  "tls-san: rke2.example.test\n",
			"/agents/steward.yaml":  "-> ../steward.yaml",
			"/agents/config.yaml":   "server: https://rke2.example.test:9345\ntoken: abc\nnode-label: " + c.label + "\n",
		})
		output, err := step.CombinedOutput()
		if (err == nil) != (c.code == "") || !strings.Contains(string(output), c.code) {
			t.Errorf("with %+v: %v\n%s", c, err, output)
		}
	}
}
