package check_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhatDependsOnTheRelease(t *testing.T) {
	const manifest = "/var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml"
	config := func(text string) files { return files{"config.yaml": text} }
	commanded := func(flag string) files {
		return files{"config.yaml": "", "/etc/systemd/system/rke2-server.service": "[Service]\nExecStart=/usr/bin/rke2 server " + flag}
	}
	mounts := func(items string) files {
		return files{"config.yaml": "kube-apiserver-extra-mount: [" + items + "]", "/dir/file": ""}
	}
	authn := func(content string) files {
		return files{"config.yaml": "kube-apiserver-arg: authentication-config=/a.yaml", "/a.yaml": authnHeader + content}
	}
	authz := files{"config.yaml": "kube-apiserver-arg: authorization-config=/a.yaml", "/a.yaml": authzHeader + "authorizers: [{type: Node, name: node}, {type: RBAC, name: rbac}]"}
	audited := func(items, running string) files {
		return files{
			"config.yaml": "audit-policy-file: /p.yaml\nkube-apiserver-arg: [" + items + "]",
			"/p.yaml":     "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}",
			manifest:      "spec: {containers: [{args: [--audit-policy-file=/p.yaml, " + running + "]}]}",
		}
	}
	bothLogs := audited("audit-log-path=/log/audit.log", "--audit-log-path=/var/lib/rancher/rke2/server/logs/audit.log, --audit-log-path=/log/audit.log")
	for _, c := range []struct {
		release, want string
		tree          files
	}{
		{"v1.26.15", "error mount-wrong-type", mounts("/dir/file:/f:ro")},
		{"v1.26.15", "", mounts("/dir:/d:ro")},
		{"v1.26.15", "warning mount-invalid", mounts("/dir/file:/f:ro:File")},
		{"v1.31.4", "", mounts("/dir/file:/f, /dir/file:/g")},
		{"v1.31.4", "error mount-wrong-type", mounts("/dir:/d, /dir/file:/f")},
		{"v1.31.4", "error mount-wrong-type", mounts("/dir/file:/f, /dir:/d")},
		{"v1.31.4", "", mounts("/dir:/d, /dir/file:/f:rw:File")},
		{"v1.31.5", "", mounts("/dir:/d, /dir/file:/f")},
		{"v1.34.1", "error mount-wrong-type", mounts("/dir:/d:rw:File")},

		{"v1.34.3", "", config("kubelet-arg: [pod-infra-container-image=x]")},
		{"v1.35.0", "error flag-unknown", config("kubelet-arg: [pod-infra-container-image=x]")},
		{"v1.36.3", "error flag-unknown", config("kube-apiserver-arg: [no-such-flag-at-all=x]")},
		{"v1.37.2", "error feature-gate-unknown", config("kube-apiserver-arg: [feature-gates=NoSuchGateAtAll=true]")},

		{"v1.32.5", "", authn("jwt: []")},
		{"v1.32.6", "warning anonymous-access-open", authn("jwt: []")},
		{"v1.32.5", "error auth-conflict", authn("anonymous: {enabled: false}")},
		{"v1.32.6", "", authn("anonymous: {enabled: false}")},
		{"v1.32.5", "error auth-conflict", authz},
		{"v1.32.6", "", authz},

		{"v1.31.9", "", config("node-taint: a=b:NoSchedule,c:NoExecute")},
		{"v1.32.0", "error node-taint-invalid", config("node-taint: a=b:NoSchedule,c:NoExecute")},
		{"v1.31.9", "error node-taint-invalid", config("node-taint: a=b:NoSchedule,a=c:NoSchedule")},
		{"v1.31.9", "error node-taint-invalid, error node-taint-invalid", config("node-taint:\n- a=b\n- a=c")},
		{"v1.31.9", "warning values-discarded", config("node-taint: [a:NoSchedule, a:NoSchedule, b, '']\nkubelet-arg: register-with-taints=b:NoSchedule")},
		{"v1.31.9", "error node-taint-invalid, warning values-discarded", config("node-taint: b\nkubelet-arg: register-with-taints+=b:NoSchedule")},
		{"v1.32.0", "error node-taint-invalid, warning values-discarded", config("node-taint: b\nkubelet-arg: register-with-taints=b:NoSchedule")},
		{"v1.32.0", "warning values-discarded", config("node-taint: a:NoSchedule\nkubelet-arg: register-with-taints-=b:NoSchedule")},
		{"v1.31.9", "warning values-discarded", config("node-taint: [a: NoSchedule]\nkubelet-arg: register-with-taints=b:NoSchedule")},
		{"v1.31.9", "", config("node-taint: []\nkubelet-arg: register-with-taints=b:NoSchedule")},
		{"v1.30.2", "", config("cni: ['', calico]")},
		{"v1.30.2", "error invalid-value, error invalid-value", config("cni:\n- ''\n- ''\n- calico")},
		{"v1.31.9", "error node-taint-invalid", config("kubelet-arg: register_with_taints=a:NoSchedule,a:NoSchedule")},
		{"v1.31.9", "error node-taint-invalid, warning values-discarded", config("kubelet-arg: ['register-with-taints=a:NoSchedule,a:NoSchedule', register-with-taints=b:NoSchedule]")},
		{"v1.31.9", "error node-taint-invalid, warning values-discarded", config("kubelet-arg: [register-with-taints=a, register-with-taints=b:NoSchedule]")},
		{"v1.26.15", "", config("ingress-controller: []")},
		{"v1.26.15", "", config("ingress-controller: ingress-nginx")},
		{"v1.32.3", "", config("secrets-encryption-provider: aescbc")},
		{"v1.32.3", "error unknown-key", commanded("--secrets-encryption-provider=aescbc")},
		{"v1.32.4", "", commanded("--secrets-encryption-provider=aescbc")},
		{"v1.26.15", "warning unknown-key", config("ingress-controller: {a: traefik}")},
		{"v1.32.2", "warning unknown-key", config("etcd-snapshot-reconcile-interval: 10")},
		{"v1.32.3", "error invalid-value", config("etcd-snapshot-reconcile-interval: 10")},
		{"v1.32.3", "warning unknown-key", config("secrets-encryption-provider: kms")},
		{"v1.32.4", "error invalid-value", config("secrets-encryption-provider: kms")},

		{"v1.26.3", "warning audit-log-unusable", bothLogs},
		{"v1.26.4", "warning hand-edited", bothLogs},
		{"v1.26.4", "error audit-log-unusable", audited("audit-log-path=/log/a", "--audit-log-path=/log/a")},
		{"v1.26.5", "", audited("audit-log-path=/log/a", "--audit-log-path=/log/a")},
		{"v1.26.4", "error audit-log-unusable", audited("audit-log-path=-", "--audit-log-path=-")},
		{"v1.26.5", "warning audit-logs-nothing", audited("", "--profiling=false")},
		{"v1.28.3", "", files{"config.yaml": "multi-cluster-cidr: true"}},
		{"v1.34.1", "", files{
			"config.yaml": "kube-apiserver-arg: api-audiences+=sts",
			manifest:      "spec: {containers: [{args: ['--api-audiences=https://kubernetes.default.svc.cluster.local,rke2', --api-audiences=sts]}]}",
		}},
	} {
		var got []string
		for _, found := range problems(t, c.release, c.tree) {
			got = append(got, fmt.Sprint(found.Severity, " ", found.Code))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%q on %s: got %q, want %q", c.tree, c.release, got, c.want)
		}
	}
}
