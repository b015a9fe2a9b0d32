package inspect

import (
	"fmt"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func TestANamespacesSettingsNameTheirSource(t *testing.T) {
	const enforce, version = deploy.SecurityPrefix + "enforce", deploy.SecurityPrefix + "enforce-version"
	baseline := admission.Level{Name: "baseline", Version: "latest"}
	ofTeams := deploy.Fields{enforce: "restricted", deploy.SelectorAnnotation: "env=team"}
	running := Admission{
		Security: admission.Security{
			Levels: map[string]admission.Level{"enforce": baseline, "audit": baseline, "warn": baseline},
			Exempt: map[string][]string{"namespaces": {"kube-system"}},
		},
		Selects:   true,
		Selectors: admission.Selectors{Default: "env=general"},
		Wanted:    deploy.Objects{Patterns: []deploy.Entry{{Key: "team-*", Fields: ofTeams}}, Protected: []string{"kube-*"}},
	}
	describe := func(namespace kube.Namespace) string {
		got := running.In(namespace, impact.Suggestion{})
		return fmt.Sprintf("%s (%s), %s (%s), %s (%s)", got.Enforce.Short(), got.Enforce.Origin, got.Warn.Short(), got.Warn.Origin,
			got.NodeSelector.Selector, got.NodeSelector.Origin)
	}
	byHelm := map[string]string{enforce: "helm", deploy.SelectorAnnotation: "helm"}
	for want, namespace := range map[string]kube.Namespace{
		"baseline (default), baseline (default), env=general (default)": {Name: "team-new"},
		"restricted (policy team-*), restricted (policy team-*), env=team (policy team-*)": {
			Name: "team-a", Fields: ofTeams, Owned: ofTeams,
		},
		"restricted (earlier or other policy), restricted (earlier or other policy), env=team (earlier or other policy)": {
			Name: "web", Fields: ofTeams, Owned: ofTeams,
		},
		"privileged (label by helm), baseline (default), env=b (annotation by helm)": {
			Name: "team-a", Fields: deploy.Fields{enforce: "privileged", deploy.SelectorAnnotation: "env=b"}, Owners: byHelm,
		},
		"restricted:v1.0 (label by helm), restricted:v1.0 (label by helm), env=general (default)": {
			Name: "team-a", Fields: deploy.Fields{enforce: "restricted", version: "v1.0"}, Owned: deploy.Fields{enforce: "restricted"},
			Owners: map[string]string{version: "helm"},
		},
		"privileged (exemption), privileged (exemption),  (exemption)": {
			Name: "kube-system", Fields: deploy.Fields{enforce: "restricted", deploy.SelectorAnnotation: ""},
		},
	} {
		if got := describe(namespace); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	running = Admission{}
	if got := describe(kube.Namespace{Name: "team-a", Fields: ofTeams}); got != "privileged (off), privileged (off),  (off)" {
		t.Errorf("with both plugins off: %q", got)
	}
}
