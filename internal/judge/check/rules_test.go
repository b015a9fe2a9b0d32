package check_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestRulesOnTheWholeNode(t *testing.T) {
	const (
		data      = "/var/lib/rancher/rke2/"
		dropIns   = data + "agent/etc/kubelet.conf.d/"
		templates = data + "agent/etc/containerd/"
		base      = "{{ template \"base\" . }}\n"
		kubelet   = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
		scheduler = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
		connected = scheduler + "clientConnection: {kubeconfig: " + data + "server/cred/scheduler.kubeconfig}\n"
		issuer    = authnHeader + "anonymous: {enabled: false}\njwt: [{issuer: {url: 'https://id.example.test', audiences: [a], %s}, claimMappings: {username: {%s}}}]"
		webhook   = authzHeader + "authorizers: [{type: Node, name: a}, {type: RBAC, name: b}, {type: Webhook, name: c, webhook: {subjectAccessReviewVersion: v1, %s}}]"
	)
	config := func(text string) files { return files{"config.yaml": text} }
	small := func(text string) files {
		return files{
			"config.yaml": text, data + "server/db/etcd/member/snap/db": "data",
			"/proc/cpuinfo": "processor\t: 0\nprocessor\t: 1\n", "/proc/meminfo": "MemTotal:  4194304 kB\n",
		}
	}
	named := func(key, flag, content string) files {
		return files{"config.yaml": key + ": " + flag + "=/file", "/file": content}
	}
	authn := func(more, username string) files {
		return named("kube-apiserver-arg", "authentication-config", fmt.Sprintf(issuer, more, username))
	}
	authz := func(fields string) files {
		return named("kube-apiserver-arg", "authorization-config", fmt.Sprintf(webhook, fields))
	}
	// want is the start of the one finding, as "severity code: message. fix", with ... for any text.
	for _, c := range []struct {
		want string
		tree files
	}{
		{"", config(`kube-apiserver-arg: '--enable-admission-plugins="AlwaysPullImages"'`)},
		{"", config(`kube-apiserver-arg: 'tls-cipher-suites="TLS_AES_128_GCM_SHA256","TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"'`)},
		{"error plugin-unknown...AlwaysPullImages,NodeRestriction", config(`kube-apiserver-arg: 'enable-admission-plugins="AlwaysPullImages,NodeRestriction"'`)},
		{"warning anonymous-access-open...AlwaysAllow", config(`kube-apiserver-arg: 'authorization_mode="AlwaysAllow"'`)},
		{"warning anonymous-access-open...turned on", config("kube-apiserver-arg: anonymous_auth=T")},
		{"error file-missing", config("kube-apiserver-arg: oidc_ca_file=/gone")},
		{"error target-unusable...event_ttl, which wins over event-ttl", files{"config.yaml": "kube-apiserver-arg: event_ttl=2h", "steward.yaml": "apiServer: {args: {event-ttl: 3h}}"}},
		{"warning setting-ignored...check the spelling", config("disable: rke2-etcd")},
		{"error invalid-value...such as TLS_ECDHE", config("kubelet-arg: tls-cipher-suites=ECDHE-RSA-AES128-GCM-SHA256")},
		{"error flag-unknown...remove it, unless", config("kubelet-arg: data-dir=/x")},
		{"error flag-unknown...check the spelling", config("kubelet-arg: log-level=debug")},
		{"error flag-unknown...set maxParallelImagePulls in", config("kubelet-arg: max-parallel-image-pulls=5")},
		{"error flag-unknown...other components", config("kubelet-arg: secure-port=1")},
		{"warning invalid-value...cloud-provider-name", config("cloud-provider-name: azure")},
		{"", config("cloud-provider-name: rancher-vsphere")},
		{"error file-missing", config("resolv-conf: /gone")},
		{"error invalid-value...93450", config("server: https://a:93450\ntoken: a")},
		{"error node-taint-invalid", config("node-taint: [a=b:NoSchedule, a=c:NoSchedule]")},
		{"", config("node-taint: [a=b:NoSchedule, a=b:NoExecute]")},
		{"error node-taint-invalid...twice", config("kubelet-arg: register-with-taints=a=b:NoSchedule,a:NoSchedule")},
		{"", config("kubelet-arg: [register-with-taints=a:NoSchedule, register-with-taints=a:NoSchedule]")},
		{"error invalid-value...node-ip has an empty item", config("node-ip: [192.0.2.1, '']")},

		{"error network-invalid...two IP families", config(
			"cluster-cidr: 10.42.0.0/16,fd00:42::/56\nservice-cidr: 10.43.0.0/16,fd00:43::/112\nkube-controller-manager-arg: node-cidr-mask-size=24")},
		{"warning network-invalid...kubernetes Service", config("cluster-dns: 10.43.0.1")},
		{"warning differs-from-stored...write service-cidr: 10.96.0.0/16", files{
			"config.yaml": "debug: true", data + "agent/pod-manifests/kube-apiserver.yaml": "spec: {containers: [{args: [--service-cluster-ip-range=10.96.0.0/16]}]}",
		}},
		{"error differs-from-stored...disable-etcd", files{"config.yaml": "disable-etcd: true", data + "server/db/etcd/member/wal/0": ""}},
		{"warning differs-from-stored...data-dir", files{"config.yaml": "etcd-arg: data-dir=/x", data + "server/db/etcd/member/wal/0": ""}},
		{"warning settings-conflict...force-new-cluster", config("etcd-arg: force-new-cluster=true")},
		{"", config("etcd-arg: [log-level=WARN, experimental-max-learners=2]")},
		{"warning snapshots-at-risk...below 1", config("etcd-snapshot-retention: 0")},
		{"", config(`etcd-s3-insecure: "False"`)},
		{"warning snapshots-at-risk...endpoint-ca", config("etcd-s3: true\netcd-s3-bucket: b\netcd-s3-endpoint: a:9000/\netcd-s3-endpoint-ca: /gone")},

		{"error differs-from-stored...cpu_manager_state", files{
			"config.yaml": "kubelet-arg: [cpu-manager-policy=static, reserved-cpus=0-1]", "/var/lib/kubelet/cpu_manager_state": `{"policyName":"none"}`,
		}},
		{"", files{"/var/lib/kubelet/cpu_manager_state": `{"policyName":"none"}`}},
		{"error invalid-value...a set of CPUs", config("kubelet-arg: reserved-cpus=0..3")},
		{"error settings-conflict...reserved-memory", config("kubelet-arg: memory-manager-policy=Static")},
		{"error settings-conflict...none beside", config("kubelet-arg: enforce-node-allocatable=none,pods")},
		{"", config(`kubelet-arg: ['enforce-node-allocatable="pods"', resolv-conf=/var/run/a, eviction-soft=memory.available<0%]`)},
		{"error invalid-value...containerLogMaxFiles", files{dropIns + "50.conf": kubelet + "containerLogMaxFiles: 1"}},
		{"", files{dropIns + "50.conf": kubelet + "containerLogMaxFiles: 1", dropIns + "60.conf": kubelet + "containerLogMaxFiles: 5"}},
		{"error settings-conflict...CriticalPods", files{dropIns + "50.conf": kubelet + "shutdownGracePeriod: 10s\nshutdownGracePeriodCriticalPods: 30s"}},
		{"", files{dropIns + "50.conf": kubelet + "shutdownGracePeriod: 1m", dropIns + "60.conf": kubelet + "shutdownGracePeriodCriticalPods: 30s"}},
		{"error settings-conflict...serializeImagePulls", files{dropIns + "50.conf": kubelet + "serializeImagePulls: true\nmaxParallelImagePulls: 5"}},
		{"error invalid-value...UnlimitedSwap", files{dropIns + "50.conf": kubelet + "memorySwap: {swapBehavior: UnlimitedSwap}"}},
		{"warning settings-conflict...staticPodPath", files{dropIns + "50.conf": kubelet + "staticPodPath: /etc/kubernetes/manifests"}},
		{"", files{"config.yaml": "kubelet-arg: fail-swap-on=False", dropIns + "50.conf": kubelet + "failSwapOn: false"}},
		{"warning values-discarded", files{"config.yaml": "kubelet-arg: fail-swap-on=True", dropIns + "50.conf": kubelet + "failSwapOn: false"}},
		{"warning leftover-copy", files{dropIns + "10-cli-config.conf": kubelet}},
		{"warning leftover-copy...b.conf", files{
			"config.yaml": "kubelet-arg: config-dir=/d", "/d/a.conf": kubelet, dropIns + "20-cli-config-dir/a.conf": "old", dropIns + "20-cli-config-dir/b.conf": kubelet,
		}},

		{"error settings-conflict...leader-elect", config("kube-scheduler-arg: leader-elect-renew-deadline=40s")},
		{"", config("kube-scheduler-arg: [leader-elect-renew-deadline=40s, leader-elect-lease-duration=60s]")},
		{"", config("kube-scheduler-arg: [leader-elect-renew-deadline=40s, leader-elect=False]")},
		{"error settings-conflict...bind-address=0.0.0.0", config("kube-scheduler-arg: bind-address=192.0.2.1")},
		{"error settings-conflict...bind-address=0.0.0.0", config("kube-controller-manager-arg: bind-address=2001:db8::1")},
		{"", config("kube-scheduler-arg: bind-address=0.0.0.0\nkube-controller-manager-arg: 'bind-address=::'")},
		{"error settings-conflict...cpu=500, and this node has 2", small("kubelet-arg: system-reserved=cpu=500")},
		{"error settings-conflict...memory=5Gi, and this node has 4Gi", small("kubelet-arg: [system-reserved=memory=3Gi, 'kube-reserved=cpu=1,memory=2Gi']")},
		{"", small("kubelet-arg: ['system-reserved=cpu=500m,memory=1Gi']")},
		{"", config("kubelet-arg: system-reserved=cpu=64")},
		{"error settings-conflict...quota-backend-bytes is 4000000", small("etcd-arg: quota-backend-bytes=4000000")},
		{"", small("etcd-arg: quota-backend-bytes=8589934592")},
		{"error network-invalid", config("cluster-cidr: 10.42.0.0/25")},
		{"", config("cluster-cidr: 10.42.0.0/25\nkube-controller-manager-arg: allocate-node-cidrs=False")},
		{"error invalid-value...userspace", config("kube-proxy-arg: proxy-mode=userspace")},
		{"error invalid-value...roundrobin", config("kube-proxy-arg: ipvs-scheduler=roundrobin")},
		{"error invalid-value...metrics-bind-address", config("kube-proxy-arg: metrics-bind-address=:10249")},
		{"error file-missing...scheduler.conf", named("kube-scheduler-arg", "config", scheduler+"clientConnection: {kubeconfig: /etc/kubernetes/scheduler.conf}")},
		{"warning invalid-value...did you mean NodeResourcesFit", named("kube-scheduler-arg", "config", connected+"profiles: [{pluginConfig: [{name: NodeResourceFit}]}]")},

		{"error invalid-value...audit-log-mode", config("kube-apiserver-arg: audit-log-mode=async")},
		{"error settings-conflict...Webhook", config("kube-apiserver-arg: authorization-mode=Node,RBAC,Webhook")},
		{"", authn("audienceMatchPolicy: MatchAny", "claim: sub, prefix: ''")},
		{"error invalid-value...certificateAuthority", authn("certificateAuthority: /ca.pem", "claim: sub, prefix: ''")},
		{"error invalid-value...a prefix beside", authn("audienceMatchPolicy: MatchAny", "expression: claims.sub, prefix: a")},
		{"error invalid-value...timeout", authz("timeout: 60s, failurePolicy: Deny, connectionInfo: {type: InClusterConfig}")},
		{"error file-missing...kubeConfigFile", authz("timeout: 3s, failurePolicy: Deny, connectionInfo: {type: KubeConfigFile, kubeConfigFile: /gone}")},

		{"", files{templates + "config-v3.toml.tmpl": "{{template `base` .}}"}},
		{"error containerd-template-broken...ends in CR alone", files{templates + "config-v3.toml.tmpl": `{{ template "base" . }}` + "\r"}},
		{"error containerd-template-broken...ends in CR alone", files{templates + "config-v3.toml.tmpl": `{{ template "base" . }}` + "\r[debug]\rlevel = 'info'\r"}},
		{"error containerd-template-broken...no dot", files{templates + "config-v3.toml.tmpl": `{{ template "base" }}`}},
		{"error containerd-template-broken...has too", files{templates + "config-v3.toml.tmpl": base + "[plugins.'io.containerd.cri.v1.images']"}},
		{"error containerd-template-broken...has too", files{templates + "config.toml.tmpl": base + `[plugins."io.containerd.grpc.v1.cri".containerd]`}},
		{"", files{templates + "config-v3.toml.tmpl": base + "[plugins.'io.containerd.cri.v1.runtime'.containerd]"}},
	} {
		var got []string
		for _, found := range problems(t, "v1.34.1", c.tree) {
			got = append(got, fmt.Sprintf("%s %s: %s. %s", found.Severity, found.Code, found.Message, found.Fix))
		}
		start, inside, _ := strings.Cut(c.want, "...")
		isRight := len(got) == 1 && strings.HasPrefix(got[0], start) && strings.Contains(got[0], inside)
		if c.want == "" && len(got) > 0 || c.want != "" && !isRight {
			t.Errorf("%q: got %q, want %q", c.tree, got, c.want)
		}
	}
}
