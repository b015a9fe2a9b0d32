package objects

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// fieldsOf reads words such as enforce=baseline. The keys selector and ours stand for the two annotations.
func fieldsOf(text string) deploy.Fields {
	fields := deploy.Fields{}
	for word := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(word, "=")
		switch key {
		case "selector":
			fields[deploy.SelectorAnnotation] = value
		case "ours":
			fields[deploy.LabelledAnnotation] = value
		default:
			fields[deploy.SecurityPrefix+key] = value
		}
	}
	return fields
}

// clusterWith has one namespace, with some fields of the steward's and some of Helm's.
func clusterWith(name, owned, helms string) *kube.Cluster {
	namespace := kube.Namespace{Name: name, UID: "uid", Fields: fieldsOf(owned + " " + helms), Owned: fieldsOf(owned), Owners: map[string]string{}}
	for key := range fieldsOf(helms) {
		namespace.Owners[key] = "helm"
	}
	return &kube.Cluster{Namespaces: map[string]kube.Namespace{name: namespace}}
}

func teams(fields string) deploy.Objects {
	return deploy.Objects{Patterns: []deploy.Entry{{Key: "team-*", Fields: fieldsOf(fields)}}}
}

var shorten = strings.NewReplacer("namespace team-a: ", "", deploy.SecurityPrefix, "", deploy.SelectorAnnotation, "selector", `"`, "")

func describeAll(changes []Change) string {
	var lines []string
	for _, change := range changes {
		lines = append(lines, change.Describe()...)
	}
	return shorten.Replace(strings.Join(lines, "; "))
}

func TestDriftIsRestoredOnlyIfThePolicyAsks(t *testing.T) {
	for name, c := range map[string]struct {
		owned, helms, restore string
		findings              int // without restore
	}{
		"nothing differs":       {"ours=restricted enforce=restricted selector=env=a", "", "", 0},
		"a changed label":       {"ours=restricted selector=env=a", "enforce=privileged", "set enforce=restricted, which helm had set to privileged", 1},
		"a removed label":       {"ours=restricted selector=env=a", "", "set enforce=restricted, which someone had removed", 1},
		"a changed selector":    {"ours=restricted enforce=restricted", "selector=", "set selector=env=a, which helm had set to ", 1},
		"an old version":        {"ours=restricted enforce=restricted selector=env=a", "enforce-version=v1.0", "remove enforce-version, which helm had set to v1.0", 0},
		"the latest version":    {"ours=restricted enforce=restricted selector=env=a", "enforce-version=latest", "", 0},
		"the same from another": {"ours=restricted", "enforce=restricted selector=env=a", "", 0},
		"a mode with no entry":  {"ours=restricted enforce=restricted selector=env=a", "warn=privileged", "", 0},
	} {
		cluster, want := clusterWith("team-a", c.owned, c.helms), teams("enforce=restricted selector=env=a")
		if diff := Compare(want, cluster, nil); len(diff.All) > 0 || len(diff.Findings) != c.findings {
			t.Errorf("%s: reporting gives %q and %v", name, describeAll(diff.All), diff.Findings)
		}
		want.Restore = true
		diff := Compare(want, cluster, nil)
		if got := describeAll(diff.Expand); got != c.restore || len(diff.Findings) > 0 {
			t.Errorf("%s: restoring gives %q and %v, want %q", name, got, diff.Findings, c.restore)
		}
		if differences := Differences(want, cluster, admission.Security{}, 34); (len(differences) > 0) != (c.restore != "") {
			t.Errorf("%s: the proof sees %q", name, differences)
		}
	}
}

func TestRemovingAPatternRemovesOnlyTheStewardsFields(t *testing.T) {
	cluster := clusterWith("team-a", "ours=restricted,audit=restricted enforce=restricted audit=restricted", "audit=restricted warn=baseline selector=env=b")
	diff := Compare(deploy.Objects{Restore: true}, cluster, nil)
	if len(diff.Expand) > 0 || len(diff.Contract) != 1 {
		t.Fatalf("%+v", diff)
	}
	if got, want := diff.Contract[0].Result(), fieldsOf("audit=restricted warn=baseline selector=env=b"); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("what is left is %v", got)
	}
}

func TestAFieldThatGoesFromASettledNamespaceWasRemoved(t *testing.T) {
	deployment := deploy.Deployment{Policy: "one"}
	deployment.Objects = teams("selector=env=a")
	var settled Settled
	restores := func(cluster *kube.Cluster) bool {
		diff := Compare(deployment.Objects, cluster, nil)
		settled.Update(deployment, cluster, diff)
		diff = settled.WithRemovals(diff)
		return len(diff.Expand) == 1 && diff.Expand[0].Restores()
	}
	bare := clusterWith("team-a", "", "")
	for range 2 {
		if restores(bare) {
			t.Error("the first annotation of a namespace counts as a restore")
		}
	}
	restores(clusterWith("team-a", "selector=env=a", ""))
	for range 2 {
		if !restores(bare) {
			t.Error("a removal goes unnoticed")
		}
	}
	deployment.Policy = "two"
	if restores(bare) {
		t.Error("what a new policy adds counts as a restore")
	}
}

func securityWith(enforce, audit, warn string) admission.Security {
	levels := map[string]admission.Level{}
	for mode, name := range map[string]string{admission.Enforce: enforce, admission.Audit: audit, admission.Warn: warn} {
		levels[mode] = admission.Level{Name: name, Version: "latest"}
	}
	return admission.Security{Levels: levels, Exempt: map[string][]string{"namespaces": {"exempt"}}}
}

func TestLoosened(t *testing.T) {
	for name, c := range map[string]struct{ namespace, policy, owned, helms, want string }{
		"below the default":        {"web", "", "", "enforce=privileged", "enforce privileged, below the cluster's default, baseline, since helm has set its label enforce"},
		"an old version":           {"web", "", "", "enforce-version=v1.10", "enforce baseline:v1.10, below the cluster's default, baseline, since helm has set its label enforce-version"},
		"the server's own version": {"web", "", "", "enforce=baseline enforce-version=v1.34", ""},
		"stricter":                 {"web", "", "", "enforce=restricted", ""},
		"warn":                     {"web", "", "", "warn=baseline", "warn baseline, below the cluster's default, restricted, since helm has set its label warn"},
		"warn where it is refused": {"web", "", "", "enforce=restricted warn=privileged", ""},
		"exempt anyway":            {"exempt", "", "", "enforce=privileged", ""},
		"a system namespace":       {"cattle-system", "", "", "enforce=privileged", "enforce privileged, below the cluster's default, baseline, since helm has set its label enforce"},
		"allowed":                  {"team-a", "enforce=privileged", "", "enforce=privileged warn=privileged", ""},
		"below the policy":         {"team-a", "enforce=restricted", "ours=restricted", "enforce=baseline", "enforce baseline, below the policy's level, restricted, since helm has set its label enforce"},
		"removed":                  {"team-a", "enforce=restricted", "ours=restricted", "", "enforce baseline, below the policy's level, restricted, since someone has removed its label enforce"},
		"not labelled yet":         {"team-a", "enforce=restricted", "", "audit=baseline", ""},
		"by another server":        {"web", "", "ours=privileged enforce=privileged", "", ""},
	} {
		got := ""
		for _, loosening := range Loosened(teams(c.policy), clusterWith(c.namespace, c.owned, c.helms), securityWith("baseline", "privileged", "restricted"), 34) {
			_, got, _ = strings.Cut(shorten.Replace(loosening.Finding().Message), " has ")
		}
		if got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}

func TestAStricterLabelStays(t *testing.T) {
	for _, c := range []struct{ policy, helms, want string }{
		{"enforce=baseline", "enforce=restricted", ""},
		{"enforce=baseline enforce-version=v1.25", "enforce=restricted", ""},
		{"enforce=baseline enforce-version=v1.25", "enforce=baseline enforce-version=latest", ""},
		{"enforce=baseline", "enforce=restricted enforce-version=v1.0", "remove enforce-version, which helm had set to v1.0"},
		{"enforce=baseline", "enforce=Restricted", "set enforce=baseline, which helm had set to Restricted"},
	} {
		want := teams(c.policy)
		want.Restore = true
		cluster := clusterWith("team-a", "", c.helms)
		got, differences := describeAll(Compare(want, cluster, nil).All), Differences(want, cluster, admission.Security{}, 34)
		if got != c.want || (len(differences) == 0) != (c.want == "") {
			t.Errorf("%s over %s: %q and %q, want %q", c.policy, c.helms, got, differences, c.want)
		}
	}
}

func TestOneServerRestoresOnlyWhatTightens(t *testing.T) {
	guard := Guard{others: []string{"server-2"}, levels: []map[string]admission.Level{securityWith("baseline", "baseline", "baseline").Levels}}
	for name, c := range map[string]struct {
		policy, helms string
		isAllowed     bool
	}{
		"a loosened label":           {"enforce=restricted", "enforce=privileged", true},
		"a label, below the default": {"enforce=privileged", "", false},
		"a weaker audit":             {"audit=privileged", "", false},
		"a stricter warn":            {"warn=restricted", "", true},
		"another's selector":         {"selector=env=a", "selector=env=b", false},
	} {
		want := teams(c.policy)
		want.Restore = true
		allowed, objection := guard.Sift(Compare(want, clusterWith("team-a", "", c.helms), nil).Expand)
		if (len(allowed) == 1) != c.isAllowed || (objection == "") != c.isAllowed {
			t.Errorf("%s: %q is allowed, with the objection %q", name, describeAll(allowed), objection)
		}
	}
}
