package check_test

import (
	"os"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/adopt"
	"github.com/rke2-steward/rke2-steward/internal/policy/starter"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
)

// everyKindOfFile is a node that has one file for each parser.
var everyKindOfFile = []struct{ path, text string }{
	{"config.yaml", "kube-apiserver-arg: [authentication-config=/authn, authorization-config=/authz, authorization-webhook-config-file=/kubeconfig]\n" +
		"kubelet-arg: [config=/kubelet]\nkube-scheduler-arg: [config=/scheduler]\nkube-proxy-arg: [config=/proxy]\n" +
		"pod-security-admission-config-file: /admission\naudit-policy-file: /audit\n"},
	{"config.yaml.d/a.yaml", "etcd-arg: [heartbeat-interval=100]\nkubelet-arg+: ['eviction-hard=memory.available<1Gi']\nnode-taint: [a=b:NoSchedule]\n" +
		"kube-apiserver-extra-mount: ['/a:/a:ro']\ncluster-cidr: 10.42.0.0/16\netcd-snapshot-schedule-cron: '0 * * * *'\ncontrol-plane-resource-limits: [etcd-cpu=1]\n"},
	{"steward.yaml", "namespaces: {team-*: {podSecurity: {warn: restricted}}}\naudit: {preset: stig}\nproof: {resources: {limits: {cpu: 1}}}\n"},
	{"registries.yaml", "mirrors: {docker.io: {endpoint: ['https://a.test'], rewrite: {'^a/(.*)': b/$1}}}\nconfigs: {a.test: {auth: {auth: dTpw}}}\n"},
	{"/admission", "{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: PodSecurity, configuration: " +
		"{apiVersion: pod-security.admission.config.k8s.io/v1, kind: PodSecurityConfiguration, defaults: {enforce: privileged, warn: baseline}}}]}"},
	{"/audit", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, verbs: [get]}]}"},
	{"/authn", authnHeader + "jwt: [{issuer: {url: 'https://id.test', audiences: [a]}, claimMappings: {username: {claim: sub, prefix: 'a:'}}}]"},
	{"/authz", authzHeader + "authorizers: [{type: Node, name: a}, {type: Webhook, name: c, webhook: {timeout: 3s}}]"},
	{"/kubeconfig", "{apiVersion: v1, kind: Config, users: [{name: a, user: {client-key: /key}}]}"},
	{"/kubelet", "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: 5, evictionSoft: {memory.available: 5%}}"},
	{"/scheduler", "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration, profiles: [{schedulerName: a}]}"},
	{"/proxy", "{apiVersion: kubeproxy.config.k8s.io/v1alpha1, kind: KubeProxyConfiguration, mode: ipvs}"},
	{"/etc/systemd/system/rke2-server.service", "[Service]\nEnvironmentFile=-/etc/default/%N\nEnvironment=\"A=b c\"\nExecStart=/usr/bin/rke2 server --debug $A ${A}\n"},
	{"/etc/default/rke2-server", "RKE2_TOKEN='a b'\nHTTPS_PROXY=http://me:pw@proxy\n"},
	{"/var/lib/rancher/rke2/agent/etc/containerd/config.toml.tmpl", "{{ template \"base\" . }}\n[plugins.a]\nb = 1\n"},
	{"/var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml", "{metadata: {uid: a}, spec: {containers: [{image: 'k:v1.34.1-rke2r1', " +
		"args: [--enable-admission-plugins=AlwaysPullImages, '--oidc-issuer-url=https://a.test'], volumeMounts: [{name: a, mountPath: /a}]}], volumes: [{name: a, hostPath: {path: /a}}]}}"},
	{"/var/lib/rancher/rke2/server/db/etcd/config", "initial-advertise-peer-urls: https://192.0.2.1:2380\ndata-dir: /a\n"},
	{"/var/lib/rancher/rke2/server/manifests/a.yaml", "{kind: DaemonSet, metadata: {name: a, namespace: b}, spec: {template: {spec: {hostPID: true}}}}\n---\n" +
		"{kind: HelmChart, spec: {chart: 'oci://a/longhorn:1', targetNamespace: c}}"},
	{"/var/lib/rke2-steward/state.json", `{"format": 1, "current": {"revision": "0123456789ab", "policy": "a"}, "held": {"failed": true}, "history": [{"kind": "apply"}]}`},
}

// FuzzAnyFileOfANode puts any bytes into one of the files. Every report must still come, with a fix for each finding, and a starting policy must be valid.
func FuzzAnyFileOfANode(f *testing.F) {
	usual := files{}
	for i, file := range everyKindOfFile {
		usual[file.path] = file.text
		f.Add(uint8(i), file.text)
	}
	root := testtree.Dir(f, usual)
	version, _ := rke2.ParseVersion("v1.34.1+rke2r1")
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		file := everyKindOfFile[int(which)%len(everyKindOfFile)]
		path := root + file.path
		if file.path[0] != '/' {
			path = root + rke2.ConfigDir + "/" + file.path
		}
		save := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		save(text)
		defer save(file.text)

		observer := &observe.Observer{Clock: clock.System{}, FS: hostfs.New(root), Version: version}
		node, err := observer.Observe(t.Context(), nil)
		if err != nil {
			node = observer.WithoutState(t.Context())
		}
		for _, found := range inspect.Check(node) {
			if found.Fix == "" {
				t.Errorf("no fix: %v", found)
			}
		}
		inspect.Explain(node)
		inspect.Enforced(node)
		_, _ = adopt.Adopt(node, true)
		if first, err := starter.Policy(node, nil); err == nil {
			if decoded, mistakes := policy.Decode("first", []byte(first)); decoded == nil {
				t.Errorf("%s\n%v", first, mistakes)
			}
		}
	})
}
