package check_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

const dataDir = "/var/lib/rancher/rke2/"

// startCase has the start of its one finding, as "severity code: message. effect fix", with ... for any text.
type startCase struct {
	want, release string
	tree          files
}

func judge(t *testing.T, cases []startCase) {
	t.Helper()
	for _, c := range cases {
		var got []string
		for _, found := range problems(t, "v1."+c.release, c.tree) {
			got = append(got, fmt.Sprintf("%s %s: %s. %s %s", found.Severity, found.Code, found.Message, found.Effect, found.Fix))
		}
		start, inside, _ := strings.Cut(c.want, "...")
		isRight := len(got) == 1 && strings.HasPrefix(got[0], start) && strings.Contains(got[0], inside)
		if c.want == "" && len(got) > 0 || c.want != "" && !isRight {
			t.Errorf("%q on 1.%s:\n got %q\nwant %q", c.tree, c.release, got, c.want)
		}
		if strings.Contains(fmt.Sprint(got), "hunter2") {
			t.Errorf("a secret is shown: %q", got)
		}
	}
}

func both(a, b files) files {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

func withConfig(text string) files { return files{"config.yaml": text} }

var asWorker = files{"config.yaml": "server: https://a.test:9345\ntoken: t\n", "/etc/systemd/system/multi-user.target.wants/rke2-agent.service": ""}

func TestRangesByRelease(t *testing.T) {
	const large, tooLarge = "service-cidr: 11.0.0.0/8\n", "error network-invalid...too large"
	gates := func(pairs string) files { return withConfig(large + "kube-apiserver-arg: feature-gates=" + pairs) }
	judge(t, []startCase{
		{tooLarge, "33.3", withConfig(large)},
		{"", "34.1", withConfig(large)},
		{"", "33.3", gates("DisableAllocatorDualWrite=true")},
		{tooLarge, "34.1", gates("DisableAllocatorDualWrite=False")},
		{tooLarge, "32.1", gates("MultiCIDRServiceAllocator=true")},
		{"", "30.1", gates("MultiCIDRServiceAllocator=true")},
		{tooLarge, "30.1", gates("ImageMaximumGCAge=true")},
		{"error network-invalid...too small", "34.1", withConfig("service-cidr: 10.43.0.0/29")},
		{"", "34.1", withConfig("service-cidr: 10.43.0.0/29\ncluster-dns: 10.43.0.5")},

		{"warning network-invalid...253 addresses", "34.1", withConfig("kubelet-arg: max-pods=500")},
		{"", "34.1", withConfig("kubelet-arg: max-pods=250")},
		{"", "34.1", withConfig("kubelet-arg: max-pods=500\nkube-controller-manager-arg: node-cidr-mask-size=22")},
		{"", "34.1", withConfig("kubelet-arg: max-pods=500\ncni: calico")},
		{"", "34.1", both(asWorker, files{"config.yaml.d/a.yaml": "kubelet-arg: max-pods=500", "/run/flannel/subnet.env": "FLANNEL_SUBNET=10.42.4.1/22\n"})},
	})
}

func TestWhatIsStoredOrLeftOn(t *testing.T) {
	const whole = "K10" + "ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12ab12" + "::server:hunter2-long\n"
	stored := func(token string) files {
		return files{"config.yaml": "debug: false", dataDir + "server/db/etcd/name": "a", dataDir + "server/token": token}
	}
	judge(t, []startCase{
		{"", "34.1", stored(whole)},
		{"error differs-from-stored...is empty", "34.1", stored("\n")},
		{"", "34.4", stored("")},
		{"", "34.1", both(stored(""), withConfig("token: mine"))},
		{"error differs-from-stored...not a whole token", "34.4", stored(whole[:70])},
		{"error differs-from-stored...control character", "34.4", stored("\x00\x00\x00")},
		{"error differs-from-stored...control character", "34.1", stored(strings.TrimSpace(whole) + "\r\n")},
		{"error differs-from-stored...cred/passwd", "34.1", both(stored(whole[:len(whole)-4]), files{dataDir + "server/cred/passwd": "hunter2-long,server,server,rke2:server\n"})},

		{"error one-off-switch...drop every other member", "34.1", withConfig("cluster-reset: true")},
		{"error one-off-switch...back to that snapshot", "34.1", withConfig("cluster-reset: true\ncluster-reset-restore-path: /a")},
		{"error one-off-switch", "34.1", files{"/etc/default/rke2-server": "RKE2_CLUSTER_RESET=true\n"}},
		{"warning snapshots-at-risk...does not exist", "34.1", files{"config.yaml": "etcd-snapshot-dir: /backup", dataDir + "server/db/etcd/member/a": ""}},

		{"warning wrong-type...0416. Everyone on this node could write", "34.1", withConfig("write-kubeconfig-mode: 0640")},
		{"warning wrong-type...group could write", "34.1", withConfig("write-kubeconfig-mode: 0644")},
		{"", "34.1", withConfig("write-kubeconfig-mode: 0600")},
		{"", "34.1", withConfig("write-kubeconfig-mode: 644")},
		{"warning kubeconfig-writable-by-others", "34.1", withConfig("write-kubeconfig-mode: '0666'")},
	})
}

func TestMirrorsThatCannotServe(t *testing.T) {
	mirror := func(key, settings string) files {
		return files{"registries.yaml": "mirrors:\n  " + key + ": " + settings}
	}
	rewrite := func(rule string) files {
		return mirror("docker.io", "{endpoint: ['https://m.test'], rewrite: {"+rule+"}}")
	}
	const plain = "{endpoint: ['https://m.test']}"
	judge(t, []startCase{
		{"warning registry-mirror-unusable.../v2/cache", "34.1", mirror("docker.io", "{endpoint: ['https://m.test/cache']}")},
		{"", "34.1", mirror("docker.io", "{endpoint: ['https://m.test/v2/cache', 'https://n.test/']}")},
		{"warning registry-mirror-unusable...neither a dot nor a port", "34.1", mirror("corp", plain)},
		{"", "34.1", mirror("localhost", plain)},
		{"warning registry-mirror-unusable...key it by docker.io", "34.1", mirror("index.docker.io", plain)},
		{"", "34.1", mirror("index.docker.io", plain+"\n  docker.io: "+plain)},

		{"warning registry-invalid...hosts.toml", "34.1", rewrite(`'^a\.b/(.*)': 'c/$1'`)},
		{"warning registry-invalid...hosts.toml", "34.1", rewrite(`'^(.*)': 'c/\1'`)},
		{"warning registry-invalid...hosts.toml", "34.1", rewrite(`'\ba(.*)': 'c/$1'`)},
		{"error registry-invalid...would not start", "26.9", rewrite(`'^a\.b/(.*)': 'c/$1'`)},
		{"", "34.1", rewrite(`'^a\\.b/(.*)': 'c/$1'`)},
	})
}

func TestTemplatesOutOfStep(t *testing.T) {
	const folder, base = dataDir + "agent/etc/containerd/", "{{ template \"base\" . }}\n"
	const runtime = "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.a.options]\n"
	v3 := func(text string) files { return files{folder + "config-v3.toml.tmpl": base + text} }
	judge(t, []startCase{
		{"error containerd-template-broken...did you mean PauseImage", "34.1", v3("a = '{{ .NodeConfig.AgentConfig.PauseImg }}'")},
		{"error containerd-template-broken...Sock", "34.1", v3("{{ $c := .NodeConfig.Containerd }}a = {{ printf \"%q\" $c.Sock }}")},
		{"warning containerd-template-broken...write $.SystemdCgroup", "34.1", v3("{{ range $k, $v := .ExtraRuntimes }}{{ .SystemdCgroup }}{{ end }}")},
		{"", "34.1", v3("{{ range $k, $v := .PrivateRegistryConfig.Configs }}{{ with $v.Auth }}{{ .Username }}{{ $.Program }}{{ end }}{{ end }}")},
		{"", "34.1", v3("a = '{{ .NodeConfig.AgentConfig.ClusterCIDR.String }}'")},
		{"error containerd-template-broken...compare it at each upgrade", "34.1", v3("[plugins.'io.containerd.cri.v1.images']\na = {{ .SystemdCgroup }}")},
		{"error containerd-template-broken....toml file in /d/config-v3.toml.d", "35.3", both(v3("[plugins.'io.containerd.cri.v1.images']"),
			files{folder + "config.toml": `imports = ["/d/config-v3.toml.d/*.toml"]`})},
		{"error containerd-template-broken...has too", "34.1", v3("[plugins.'io.containerd.cri.v1.images'.registry]")},
		{"error containerd-template-broken...has too", "34.1", files{folder + "config.toml.tmpl": "# mine\nversion = 2\n" + base}},
		{"error containerd-template-broken...has too", "34.1", both(v3(strings.Replace(runtime, ".a.", `."nvidia".`, 1)), files{"/usr/bin/nvidia-container-runtime": ""})},
		{"", "34.1", v3(strings.Replace(runtime, ".a.", `."nvidia".`, 1))},
		{"error containerd-template-broken...config_path", "34.1", v3("[plugins.'io.containerd.cri.v1.images'.registry.mirrors.'docker.io']")},
		{"error containerd-template-broken...twice", "34.1", v3(base)},
		{"error containerd-template-broken...does not exist", "34.1", v3(`{{ template "extra" . }}`)},
		{"", "34.1", v3(`{{ define "extra" }}[a]{{ end }}{{ template "extra" . }}`)},
		{"error containerd-template-broken...neither the base", "34.1", files{folder + "config-v3.toml.tmpl": "{{/* " + base + " */}}"}},
		{"error containerd-template-broken...not valid TOML", "34.1", v3("[a\nb = {{ .SystemdCgroup }}")},
		{"warning containerd-template-stale...another version", "34.1", v3(`[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.a]`)},
		{"warning containerd-template-stale...another version", "34.1", files{folder + "config.toml.tmpl": base + runtime}},
		{"warning containerd-template-stale...An upgrade", "34.1", v3(runtime + "BinaryName = '" + dataDir + "data/v1.34.1-rke2r1-0a/bin/runc'")},
		{"error containerd-template-stale...is gone", "34.1", both(v3(runtime+"BinaryName = '"+dataDir+"data/v1.31.1-rke2r1-0a/bin/runc'"),
			files{dataDir + "data/v1.34.1-rke2r1-0b/bin/runc": ""})},
		{"warning containerd-template-stale...does not exist", "34.1", both(v3(runtime+"BinaryName = '/usr/bin/crun'"), files{"/usr/bin/env": ""})},
	})
}

func TestProxyVariables(t *testing.T) {
	const proxy = "HTTPS_PROXY=http://user:hunter2@p.test:3128\n"
	server := func(text string) files { return files{"/etc/default/rke2-server": text} }
	worker := func(text string) files { return both(asWorker, files{"/etc/default/rke2-agent": text}) }
	const missesService = "warning proxy-misroutes...does not cover 10.43.0.1"
	judge(t, []startCase{
		{"", "34.1", server(proxy)},
		{"", "34.1", server("CONTAINERD_" + proxy)},
		{missesService, "34.1", server(proxy + "CONTAINERD_NO_PROXY=.test\n")},
		{"", "34.1", both(server(proxy+"CONTAINERD_NO_PROXY=.test\n"), withConfig("cni: cilium"))},
		{missesService, "34.1", worker(strings.Replace(proxy, "HTTPS_PROXY", "https_proxy", 1))},
		{"", "34.1", worker(proxy + "no_proxy=.test, 10.0.0.0/8\n")},
		{"warning proxy-misroutes...172.20.0.1", "34.1", both(worker(proxy+"NO_PROXY=10.0.0.0/8\n"),
			files{"/etc/cni/net.d/calico-kubeconfig": "clusters: [{cluster: {server: 'https://[172.20.0.1]:443'}}]"})},
		{"warning proxy-misroutes...the address of a server", "34.1", both(server(proxy), withConfig("node-ip: 192.0.2.7"))},
		{"warning proxy-misroutes...wildcard", "34.1", server(proxy + "NO_PROXY=*.test,192.168.*\n")},
		{"warning proxy-misroutes...nor a range", "34.1", server(proxy + "NO_PROXY=192.168.1.\n")},
		{"warning proxy-misroutes...commas", "34.1", server(proxy + "NO_PROXY='a.test b.test'\n")},
		{"warning proxy-misroutes...not the URL", "34.1", server("HTTP_PROXY=http://user:hunter2#x@p.test\n")},
		{"warning setting-ignored...export", "34.1", server("export " + proxy)},
	})
}

func TestWhatRancherWinsOver(t *testing.T) {
	rancher := func(more files) files {
		return both(files{"config.yaml.d/50-rancher.yaml": `{"cni": "calico", "selinux": false}`, "/etc/rancher/agent/config.yaml": ""}, more)
	}
	judge(t, []startCase{
		{"warning setting-overridden...cni is also set", "34.1", rancher(withConfig("cni: cilium"))},
		{"warning setting-overridden...selinux", "34.1", rancher(files{"config.yaml.d/10-a.yaml": "selinux: true"})},
		{"", "34.1", rancher(withConfig("cni: calico"))},
		{"", "34.1", rancher(files{"config.yaml.d/60-a.yaml": "selinux: true"})},
		{"warning setting-overridden...the cluster's registries", "34.1", rancher(files{"registries.yaml": "mirrors: {docker.io: {}}"})},
		{"warning setting-overridden...machineGlobalConfig", "34.1", rancher(files{"config.yaml.d/50-rancher.yaml": "cni: calico"})},
		{"", "34.1", files{"config.yaml.d/50-rancher.yaml": "cni: calico"}},
	})
}

func TestEditsOfWhatRKE2Generates(t *testing.T) {
	const containerd, manifests = dataDir + "agent/etc/containerd/", dataDir + "server/manifests/"
	const chart = "kind: HelmChart\nmetadata: {name: rke2-canal}\nspec:\n  bootstrap: true\n  chartContent: YQ==\n"
	pod := func(name, args string) files {
		return files{dataDir + "agent/pod-manifests/" + name + ".yaml": "spec: {containers: [{args: [" + args + "]}]}"}
	}
	canal := func(text string) files {
		return files{manifests + "rke2-canal.yaml": text, dataDir + "data/v1.34.1-rke2r1-0a/charts/rke2-canal.yaml": chart}
	}
	toml := func(text string) files { return files{containerd + "config.toml": "version = 3\n" + text} }
	const runtimes = "[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes."
	hosts := files{containerd + "certs.d/docker.io/hosts.toml": "# File generated by rke2. DO NOT EDIT.\n[host.'https://m.test/v2']\ncapabilities = ['pull']\n"}
	judge(t, []startCase{
		{"warning hand-edited...kube-scheduler-arg", "34.1", pod("kube-scheduler", "--bind-address=0.0.0.0, --profiling=false")},
		{"", "34.1", both(pod("kube-scheduler", "--bind-address=0.0.0.0"), withConfig("kube-scheduler-arg: bind-address=0.0.0.0"))},
		{"warning hand-edited...proxy-mode=ipvs", "34.1", both(asWorker, pod("kube-proxy", "--proxy-mode=ipvs, --hostname-override=a"))},
		{"", "34.1", pod("kube-controller-manager", "'--controllers=*,tokencleaner,-service,-route,-cloud-node-lifecycle', --cluster-signing-kubelet-client-key-file=/a")},
		{"", "37.0", pod("kube-proxy", "--proxy-mode=nftables")},
		{"warning hand-edited...etcd-arg", "34.1", files{dataDir + "server/db/etcd/config": "name: a\nquota-backend-bytes: 8589934592\nheartbeat-interval: 500"}},
		{"warning hand-edited...maxPods", "34.1", files{dataDir + "agent/etc/kubelet.conf.d/00-rke2-defaults.conf": "maxPods: 200\nfailSwapOn: false"}},

		{"warning hand-edited...config-v3.toml.tmpl", "34.1", toml(runtimes + "kata]\nruntime_type = 'a'")},
		{"", "34.1", toml(runtimes + "nvidia.options]\nBinaryName = '/a'")},
		{"", "34.1", both(toml(runtimes+"kata]\npod_annotations = []"), files{containerd + "config-v3.toml.tmpl": "{{ template \"base\" . }}\n" + runtimes + "kata]\npod_annotations = []"})},
		{"warning hand-edited...cannot add a key", "34.1", toml("[plugins.'io.containerd.cri.v1.runtime']\nenable_cdi = true")},
		{"warning hand-edited...default-runtime", "34.1", toml("[plugins.'io.containerd.cri.v1.runtime'.containerd]\ndefault_runtime_name = 'nvidia'")},
		{"warning hand-edited...registries.yaml", "34.1", toml("[plugins.'io.containerd.cri.v1.images'.registry.configs.'m.test'.auth]\npassword = 'hunter2'")},
		{"warning hand-edited...the endpoint m.test", "34.1", hosts},
		{"", "34.1", both(hosts, files{"registries.yaml": "mirrors: {docker.io: {endpoint: ['https://m.test']}}"})},

		{"", "34.1", canal(chart + "  set: {global.clusterDNS: 10.43.0.10}\n  valuesContent: ''\nstatus: {}\n")},
		{"warning hand-edited...HelmChartConfig named rke2-canal", "34.1", canal(chart + "  valuesContent: 'password: hunter2'\n")},
		{"warning hand-edited...not valid YAML", "34.1", canal(chart + "\tset: {}\n")},
		{"warning hand-edited...chartContent", "34.1", canal(strings.Replace(chart, "YQ==", "Yg==", 1))},
		{"warning hand-edited...a name of your own", "34.1", canal(chart + "---\nkind: HelmChartConfig\nmetadata: {name: rke2-canal}\n")},
		{"warning hand-edited...a name of your own", "34.1", files{manifests + "rke2-canal.yaml": "kind: HelmChartConfig\nmetadata: {name: rke2-canal}\n"}},
		{"", "34.1", files{manifests + "rke2-canal.yaml": chart}},
		{"", "34.1", both(canal(chart), files{manifests + "rke2-traefik.yaml": "kind: HelmChart\nmetadata: {name: mine}\n"})},
		{"warning manifest-deleted", "34.1", files{"config.yaml": "cni: cilium", manifests + "mine/rke2-canal.yaml": "kind: ConfigMap"}},
		{"warning manifest-deleted", "34.1", files{"config.yaml": "disable: rke2-coredns", manifests + "mine/rke2-coredns.yml": "kind: ConfigMap"}},
	})
}
