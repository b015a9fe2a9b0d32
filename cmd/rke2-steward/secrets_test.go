package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

// secretLines are, for each file that people write, its other lines and ways to put HIDDEN in it.
var secretLines = map[string]struct {
	around string
	lines  []string
}{
	"config.yaml": {"node-name: a\nLINE\nprivate-registry: /etc/rancher/rke2/registries.yaml\n", []string{
		"token: HIDDEN", "agent-token: K10abc::node:HIDDEN", "etcd-s3-secret-key: HIDDEN", "datastore-endpoint: postgres://me:HIDDEN@db/k",
		"etcd-s3-proxy: http://me:HIDDEN@proxy:3128", "kube-apiserver-arg:\n- oidc-client-id=a\n- oidc-client-secret=HIDDEN",
		"kubelet-arg: [max-pods=1, cloud-password=HIDDEN]", "etcd-arg:\n- initial-cluster-token=HIDDEN", "etcd-extra-env:\n- AWS_SECRET_ACCESS_KEY=HIDDEN",
	}},
	"config.yaml.d/10-a.yaml": {"tls-san: a\nLINE\n", []string{"token: HIDDEN", "kube-apiserver-extra-env+: [HTTPS_PROXY=http://me:HIDDEN@proxy]"}},
	"registries.yaml": {"mirrors:\n  docker.io:\n    endpoint: [https://a.example.test]\nLINE\n", []string{
		"configs:\n  a.example.test:\n    auth:\n      username: me\n      password: HIDDEN",
		"configs: {a.example.test: {auth: {username: me, password: HIDDEN}}}",
		"  quay.io:\n    endpoint:\n    - https://me:HIDDEN@b.example.test",
	}},
	"steward.yaml": {"podSecurity: {enforce: baseline}\nLINE\n", []string{
		"apiServer:\n  args:\n    event-ttl: 1h\n    oidc-client-secret: HIDDEN",
		"registries:\n  configs:\n    a.example.test:\n      auth: {username: me, password: HIDDEN}",
	}},
	"/etc/default/rke2-server": {"NO_PROXY=a\nLINE\n", []string{"RKE2_TOKEN=HIDDEN", "HTTPS_PROXY=http://me:HIDDEN@proxy:3128", "HTTP_PROXY=me:HIDDEN@proxy"}},
	"/etc/hook.kubeconfig": {"apiVersion: v1\nkind: Config\nusers:\n- name: a\n  user:\nLINE\n", []string{
		"    token: HIDDEN", "    client-key: HIDDEN", "    client-key-data: HIDDEN",
	}},
}

// manglings are slips of the keyboard and of templates, each as what is replaced and by what.
var manglings = [][2]string{
	{"HIDDEN", "HIDDEN"}, {"HIDDEN", "{HIDDEN}"}, {"HIDDEN", "{{ HIDDEN }}"}, {"HIDDEN", "ab,HIDDEN"}, {"HIDDEN", "[HIDDEN"}, {"HIDDEN", `"HIDDEN`},
	{"HIDDEN", "*HIDDEN"}, {"HIDDEN", "!HIDDEN x"}, {"HIDDEN", "a@b/HIDDEN"}, {"HIDDEN", "HIDDEN: x"}, {"HIDDEN", "a HIDDEN"}, {"HIDDEN", "HIDDEN=="},
	{"HIDDEN", "\n        HIDDEN"}, {"HIDDEN", "HIDDEN\\e[2J"}, {"HIDDEN", "HIDDEN\x1b[2J"},
	{"=HIDDEN", " HIDDEN"}, {"=HIDDEN", ": HIDDEN"}, {": HIDDEN", "=HIDDEN"}, {": HIDDEN", ":HIDDEN"}, {": HIDDEN", " HIDDEN"},
	{"\n- ", ","}, {"\n- ", "\n  "}, {"\n- ", " "}, {"\n", "\n  "}, {"\n", "\r\n"}, {"\n", " "}, {": ", ": '"}, {": ", `: "`}, {": ", ": >\n  "},
}

func TestNoOutputShowsASecretOrDrivesTheTerminal(t *testing.T) {
	const planted = "Zq7planted4Xw"
	testtree.Seed(t, 150)
	base := t.TempDir()
	paths := []string{"config.yaml", "config.yaml.d/10-a.yaml", "registries.yaml", "steward.yaml", "/etc/default/rke2-server", "/etc/hook.kubeconfig"}
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.SampledFrom(paths).Draw(t, "file")
		text := strings.Replace(secretLines[path].around, "LINE", rapid.SampledFrom(secretLines[path].lines).Draw(t, "line"), 1)
		for _, mangling := range rapid.SliceOfN(rapid.SampledFrom(manglings), 1, 2).Draw(t, "slips") {
			parts := strings.Split(text, mangling[0])
			at := rapid.IntRange(min(1, len(parts)-1), len(parts)-1).Draw(t, "place")
			if at > 0 {
				text = strings.Join(parts[:at], mangling[0]) + mangling[1] + strings.Join(parts[at:], mangling[0])
			}
		}
		tree := testtree.Files{
			"config.yaml.d/90-\x1b[2J.yaml": "kube-apiserver-arg+: [authorization-webhook-config-file=/etc/hook.kubeconfig]\n",
			"/etc/hook.kubeconfig":          "",
			"steward.yaml":                  "podSecurity: {enforce: baseline}\n",
		}
		tree[path] = strings.ReplaceAll(text, "HIDDEN", planted)
		// Programs quote in their logs what they cannot parse.
		tree["/var/lib/rancher/rke2/agent/logs/kubelet.log"] = "the kubelet says:\n" + tree[path]
		root, err := os.MkdirTemp(base, "")
		if err != nil || testtree.Write(root, tree) != nil {
			t.Fatal(err)
		}
		for _, command := range []string{"check", "explain", "explain -o json", "plan", "adopt -o json", "apply", "status -o json", "history", "show", "show -o json", "init", "bundle"} {
			args := append([]string{"--root", root, "--rke2-version=v1.34.1+rke2r1"}, strings.Fields(command)...)
			if command == "bundle" {
				args = append(args, "--file", root+"/bundle.tar.gz")
			}
			output, _ := exec.Command("rke2-steward", args...).CombinedOutput() // most of them fail, as they should
			if command == "bundle" {
				content, err := exec.Command("tar", "--extract", "--to-stdout", "--file", root+"/bundle.tar.gz").Output()
				if err != nil || !strings.Contains(string(content), "the kubelet says") {
					t.Fatalf("the bundle lacks the log: %v\n%s", err, output)
				}
				output = append(output, content...)
			}
			drivesTerminal := strings.ContainsFunc(string(output), func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
			if len(output) == 0 || strings.Contains(string(output), planted) || strings.Contains(string(output), "goroutine ") || drivesTerminal {
				t.Fatalf("with %s as\n%s\n%s prints\n%s", path, tree[path], command, output)
			}
		}
	})
}

func TestNoOutputShowsWhatSignsAURL(t *testing.T) {
	const planted = "Zq7planted4Xw"
	for _, name := range []string{"sig", "X-Amz-Signature", "unheard-of"} {
		signed := "https://cache.example.test/v2?se=1&" + name + "=" + planted
		root := testtree.Dir(t, testtree.Files{
			"registries.yaml": "mirrors: {quay.io: {endpoint: ['" + signed + "']}}\n",
			"steward.yaml":    "registries: {mirrors: {docker.io: {endpoint: ['" + signed + "']}}}\n",
			"/var/lib/rancher/rke2/agent/containerd/containerd.log": `level=error msg="failed to do request: Get \"` + signed + `Log\": EOF"` + "\n",
		})
		var output []byte
		for _, command := range []string{"check", "plan", "plan -o json", "explain", "apply", "show", "show -o json", "bundle --file " + root + "/b.tar.gz"} {
			args := append([]string{"--root", root, "--rke2-version=v1.34.1+rke2r1"}, strings.Fields(command)...)
			printed, _ := exec.Command("rke2-steward", args...).CombinedOutput()
			output = append(output, printed...)
		}
		bundled, err := exec.Command("tar", "--extract", "--to-stdout", "--file", root+"/b.tar.gz").Output()
		all := string(output) + string(bundled)
		if err != nil || !strings.Contains(all, name+"=********") || strings.Contains(all, planted) {
			t.Errorf("with %s: %v\n%s", name, err, all)
		}
	}
}
