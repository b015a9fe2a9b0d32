package objects

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func TestCompare(t *testing.T) {
	selector := func(text string) deploy.Fields { return deploy.Fields{deploy.SelectorAnnotation: text} }
	ours := kube.Namespace{Fields: selector("env=a"), Owned: selector("env=a")}
	helms := kube.Namespace{Fields: selector("env=a"), Owners: map[string]string{deploy.SelectorAnnotation: "helm"}}
	pin := deploy.Objects{Namespaces: map[string]deploy.Fields{"ns": selector("env=b")}}
	protect := deploy.Objects{Protected: []string{"n*"}}
	narrow := admission.Selectors{Default: "env=x", Whitelists: map[string]string{"ns": "env=a"}}
	for name, c := range map[string]struct {
		namespace kube.Namespace
		want      deploy.Objects
		server    admission.Selectors
		result    string // expand, contract, findings
	}{
		"an addition goes first":           {kube.Namespace{Fields: deploy.Fields{}}, pin, admission.Selectors{}, `[set "env=b"] [set "env=b"] 0`},
		"so does a protection":             {kube.Namespace{Fields: deploy.Fields{}}, protect, narrow, `[set ""] [set ""] 0`},
		"a move goes last":                 {ours, pin, admission.Selectors{}, `[] [set "env=b"] 0`},
		"and waits for every whitelist":    {ours, pin, narrow, "[] [] 0"},
		"a removal goes last":              {ours, deploy.Objects{}, admission.Selectors{}, "[] [remove] 0"},
		"and waits while the default bars": {ours, deploy.Objects{}, narrow, "[] [] 0"},
		"another's field is reported":      {helms, pin, admission.Selectors{}, "[] [] 1"},
		"and is protection enough":         {helms, protect, admission.Selectors{}, "[] [] 0"},
		"and is never removed":             {helms, deploy.Objects{}, admission.Selectors{}, "[] [] 0"},
	} {
		c.namespace.Name = "ns"
		diff := Compare(c.want, &kube.Cluster{Namespaces: map[string]kube.Namespace{"ns": c.namespace}}, []admission.Selectors{{}, c.server})
		describe := func(changes []Change) (lines []string) {
			for _, change := range changes {
				lines = append(lines, change.Describe()...)
			}
			return lines
		}
		got := strings.NewReplacer("namespace ns: ", "", deploy.SelectorAnnotation+"=", "", " "+deploy.SelectorAnnotation, "").
			Replace(strings.ReplaceAll(fmt.Sprint(describe(diff.Expand), describe(diff.Contract), len(diff.Findings)), "set "+deploy.SelectorAnnotation+"=", "set "))
		if got != c.result {
			t.Errorf("%s: %s, want %s", name, got, c.result)
		}
	}
}
