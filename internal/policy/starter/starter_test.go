package starter_test

import (
	"maps"
	"slices"
	"testing"

	psa "k8s.io/pod-security-admission/api"
	"pgregory.net/rapid"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/starter"
	"github.com/rke2-steward/rke2-steward/render"
)

const warnsOnly = `{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: PodSecurity, configuration: {
  apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: {warn: restricted, audit: baseline}, exemptions: {namespaces: [kube-system]}}}]}`

func TestAStartingPolicyRefusesNothingThatRunsAndLoosensNothing(t *testing.T) {
	testtree.Seed(t, 400)
	version, _ := rke2.ParseVersion("v1.34.1+rke2r1")
	var nodes []observe.Node
	for _, config := range []string{"", "cni: calico\n", "profile: cis\n", "pod-security-admission-config-file: /pss.yaml\n"} {
		for _, dropIn := range []string{"10-mine.yaml", "50-rancher.yaml"} {
			tree := testtree.New(t, testtree.Files{"config.yaml": config, "/pss.yaml": warnsOnly, "config.yaml.d/" + dropIn: "tls-san: a\n"})
			nodes = append(nodes, *(&observe.Observer{Clock: clock.System{}, FS: tree, Version: version}).WithoutState(t.Context()))
		}
	}
	names := []string{"shop", "123", "yes", "cert-manager", "cattle-system", "longhorn-system", "calico-system", "system-upgrade"}
	levels := []psa.Level{psa.LevelPrivileged, psa.LevelBaseline, psa.LevelRestricted}

	rapid.Check(t, func(t *rapid.T) {
		node := nodes[rapid.IntRange(0, len(nodes)-1).Draw(t, "node")]
		cluster, workloads := &kube.Cluster{Namespaces: map[string]kube.Namespace{}}, starter.Workloads{}
		for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom(names), rapid.ID).Draw(t, "namespaces") {
			labels := deploy.Fields{}
			for _, mode := range rapid.SliceOfN(rapid.SampledFrom(admission.Modes), 0, 2).Draw(t, "labels") {
				labels[deploy.LevelLabel(mode)] = string(rapid.SampledFrom(levels).Draw(t, "label"))
			}
			cluster.Namespaces[name] = kube.Namespace{Name: name, Fields: labels}
			workloads[name] = impact.Suggestion{Level: rapid.SampledFrom(levels).Draw(t, "meets"), Because: "Pod/a"}
		}
		seen := workloads
		if node.Cluster = cluster; rapid.Bool().Draw(t, "unseen") {
			node.Cluster, seen = nil, nil
		}

		text, err := starter.Policy(&node, seen)
		decoded, mistakes := policy.Decode("first", []byte(text))
		if err != nil || decoded == nil {
			t.Fatalf("%v %v\n%s", err, mistakes, text)
		}
		own, _ := node.APIServer(node.Base).Admission()
		before, after := own.Security(), own.Security()
		rendered := render.For(render.Input{Policy: decoded, Node: node.Snapshot})
		if rendered.Admission != nil {
			after = rendered.Admission.Security()
		}
		if rendered.Findings.HasErrors() || seen != nil && after.Enforce().Privileged() {
			t.Fatalf("it has errors, or enforces nothing: %v\n%s", rendered.Findings, text)
		}
		for name, namespace := range cluster.Namespaces {
			labels := maps.Clone(namespace.Fields)
			maps.Copy(labels, rendered.Deployment.Objects.For(name))
			was, is := before.LevelsIn(name, namespace.Fields), after.LevelsIn(name, labels)
			if slices.ContainsFunc(admission.Modes, func(mode string) bool { return is[mode].WeakerThan(was[mode]) }) {
				t.Fatalf("%s goes from %v to %v\n%s", name, was, is, text)
			}
			needs := admission.Level{Name: string(workloads[name].Level), Version: "latest"}
			if name == "cattle-system" || name == "system-upgrade" {
				needs.Name = string(psa.LevelPrivileged) // Their Jobs may come at any time.
			}
			if needs.WeakerThan(is[admission.Enforce]) && !needs.WeakerThan(was[admission.Enforce]) {
				t.Fatalf("%s needs %v, and gets %v\n%s", name, needs, is, text)
			}
		}
	})
}
