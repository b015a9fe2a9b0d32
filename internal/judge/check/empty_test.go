package check_test

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

// A template whose variable is unset leaves a key in one of these forms.
func TestAnEmptyValueThatStopsRKE2IsAnError(t *testing.T) {
	keys := strings.Fields(`cni ingress-controller cluster-cidr service-cidr cluster-dns node-ip node-external-ip node-taint
		egress-selector-mode etcd-s3-timeout etcd-snapshot-reconcile-interval secrets-encryption-provider
		control-plane-resource-requests control-plane-resource-limits control-plane-probe-configuration`)
	for _, key := range keys {
		for _, empty := range []string{"", `""`, `" "`, "null", `[""]`} {
			found := problems(t, "v1.34.1", files{"config.yaml": "debug: true\n" + key + ": " + empty})
			if len(found) != 1 {
				t.Errorf("%s: %s gives %v", key, empty, found)
				continue
			}
			isError := found[0].Code == finding.InvalidValue && found[0].Severity == finding.Error
			namesTheCause := found[0].Line == 2 && strings.HasPrefix(found[0].Message, key+" has an empty value")
			if !isError || !namesTheCause {
				t.Errorf("%s: %s gives %v", key, empty, found)
			}
		}
	}
}

func TestAnEmptyValueIsJudgedByWhatRKE2Gets(t *testing.T) {
	const dropIn = "config.yaml.d/50.yaml"
	for _, c := range []struct {
		release string
		tree    files
		want    finding.Severity
	}{
		{"v1.34.1", files{"config.yaml": "cni: []\nnode-ip: []"}, ""},
		{"v1.34.1", files{"config.yaml": "node-label:\ntls-san:\ndisable:\nnode-name:\nprofile:\nbind-address:\netcd-arg:"}, ""},
		{"v1.34.1", files{"config.yaml": "cni:", dropIn: "cni+: [calico]"}, ""},
		{"v1.34.1", files{"config.yaml": "cni:", dropIn: "cni: calico"}, ""},
		{"v1.34.1", files{"config.yaml": "cni: calico", dropIn: "cni+:"}, ""},
		{"v1.34.1", files{"config.yaml": "egress-selector-mode: ''", dropIn: "egress-selector-mode: pod"}, ""},
		{"v1.34.1", files{"config.yaml": "cni: ''", dropIn: "cni+: [calico]"}, finding.Error},
		{"v1.34.1", files{"config.yaml": "node-ip: [192.0.2.1, '']"}, finding.Error},
		{"v1.31.9", files{"config.yaml": "node-taint:"}, ""},
		{"v1.31.9", files{"config.yaml": "node-taint: ['', a=b:NoSchedule]"}, finding.Error},
		{"v1.30.2", files{"config.yaml": "cni: ['', calico]"}, ""},
		{"v1.30.2", files{"config.yaml": "cni:"}, finding.Error},
		{"v1.32.2", files{"config.yaml": "secrets-encryption-provider:"}, finding.Warning},
		{"v1.26.15", files{"config.yaml": "ingress-controller:"}, finding.Warning},
		{"v1.36.0", files{"config.yaml": "ingress-controller:"}, finding.Warning},
	} {
		var got finding.Severity
		found := problems(t, c.release, c.tree)
		if len(found) > 0 {
			got = found[0].Severity
		}
		if got != c.want || len(found) > 1 {
			t.Errorf("%s %q: got %v, want %q", c.release, c.tree, found, c.want)
		}
	}
}
