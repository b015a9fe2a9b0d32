package check_test

import (
	"fmt"
	"strings"
	"testing"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

// advisedLevel returns the level that the check advises for a HelmChart whose namespace enforces a level.
// It returns "" if the check expects the chart's pods to be admitted.
func advisedLevel(t *testing.T, name, spec string, enforced psa.Level) psa.Level {
	t.Helper()
	tree := files{
		"steward.yaml": fmt.Sprintf("namespaces: {target: {podSecurity: %s}}", enforced),
		"/var/lib/rancher/rke2/server/manifests/chart.yaml": fmt.Sprintf(
			"{kind: HelmChart, metadata: {name: %s}, spec: {targetNamespace: target, %s}}", name, spec),
	}
	found := problems(t, "v1.34.1+rke2r1", tree)
	if len(found) == 0 {
		return ""
	}
	if len(found) > 1 || found[0].Code != finding.AddOnRefused {
		t.Fatalf("unexpected findings: %v", found)
	}
	_, rest, _ := strings.Cut(found[0].Fix, "podSecurity: ")
	level, _, _ := strings.Cut(rest, "}")
	return psa.Level(level)
}

func TestLevelsThatChartsNeed(t *testing.T) {
	const baseline, privileged = psa.LevelBaseline, psa.LevelPrivileged
	for _, c := range []struct {
		chart                          string
		underRestricted, underBaseline psa.Level
	}{
		{"cilium", privileged, privileged},
		{"csi-driver-nfs", privileged, privileged},
		{"falco", privileged, privileged},
		{"fluent-bit", privileged, privileged},
		{"gpu-operator", privileged, privileged},
		{"kube-prometheus-stack", privileged, privileged},
		{"kube-vip", privileged, privileged},
		{"longhorn", privileged, privileged},
		{"metallb", privileged, privileged},
		{"neuvector", privileged, privileged},
		{"openebs", privileged, privileged},
		{"prometheus-node-exporter", privileged, privileged},
		{"rancher", baseline, ""},
		{"rancher-logging", privileged, privileged},
		{"rancher-monitoring", privileged, privileged},
		{"rook-ceph", privileged, privileged},
		{"tigera-operator", privileged, privileged},
		{"trident-operator", privileged, ""},
		{"unknown", "", ""},
	} {
		t.Run(c.chart, func(t *testing.T) {
			advice := map[psa.Level]psa.Level{psa.LevelRestricted: c.underRestricted, baseline: c.underBaseline, privileged: ""}
			for enforced, want := range advice {
				got := advisedLevel(t, "release", "chart: "+c.chart, enforced)
				if got != want {
					t.Errorf("under %s: got %q, want %q", enforced, got, want)
				}
			}
		})
	}
}

func TestHowAChartIsRecognised(t *testing.T) {
	for _, c := range []struct {
		about, name, spec string
		known             bool
	}{
		{"repository alias", "a", "chart: longhorn/longhorn", true},
		{"OCI reference", "a", "chart: 'oci://example.test:5000/charts/cilium'", true},
		{"OCI tag", "a", "chart: 'oci://example.test/charts/cilium:1.20.0'", true},
		{"OCI digest", "a", "chart: 'oci://example.test/charts/cilium@sha256:0123'", true},
		{"archive", "a", "chart: 'https://example.test/kube-vip-0.9.9.tgz'", true},
		{"archive with a v", "a", "chart: 'https://example.test/tigera-operator-v3.32.1.tgz'", true},
		{"archive with two versions", "a", "chart: 'https://example.test/rancher-logging-104.1.2+up4.8.0.tgz'", true},
		{"archive without a version", "a", "chart: 'https://example.test/longhorn.tgz'", true},
		{"another archive with a digit in its name", "a", "chart: 'https://example.test/rancher2-tools-1.0.0.tgz'", false},
		{"inline chart", "calico", "chartContent: AAAA", true},
		{"another chart under a known name", "longhorn", "chart: longhorn-crd", false},

		{"core from NeuVector's repository", "a", "chart: core, repo: 'https://neuvector.github.io/neuvector-helm/'", true},
		{"core by NeuVector's alias", "a", "chart: neuvector/core", true},
		{"core as NeuVector's archive", "a", "chart: 'https://neuvector.github.io/neuvector-helm/core-2.11.0.tgz'", true},
		{"core from a mirror", "neuvector", "chart: core, repo: 'https://example.test'", true},
		{"core of another project", "core", "chart: core, repo: 'https://example.test'", false},
		{"another chart of NeuVector", "neuvector", "chart: crd, repo: 'https://neuvector.github.io/neuvector-helm/'", false},
	} {
		t.Run(c.about, func(t *testing.T) {
			known := advisedLevel(t, c.name, c.spec, psa.LevelRestricted) != ""
			if known != c.known {
				t.Errorf("%s: recognised is %t, want %t", c.spec, known, c.known)
			}
		})
	}
}
