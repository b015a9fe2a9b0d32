package check_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
)

type files = testtree.Files

const (
	authnHeader = "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration\n"
	authzHeader = "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthorizationConfiguration\n"
)

// problems are the errors and warnings of `check --root`.
func problems(t *testing.T, release string, tree files) finding.List {
	version, _ := rke2.ParseVersion(release)
	node, err := (&observe.Observer{Clock: clock.System{}, FS: testtree.New(t, tree), Version: version}).Observe(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	found := inspect.Check(node)
	for _, one := range found {
		if one.Fix == "" {
			t.Errorf("no fix: %v", one)
		}
	}
	return slices.Concat(found.With(finding.Error), found.With(finding.Warning))
}

func TestNodeCases(t *testing.T) {
	paths, _ := filepath.Glob("testdata/nodes/*.txtar")
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		tree, header := files{}, map[string]string{"version": "v1.34.1+rke2r1"}
		for line := range strings.Lines(string(archive.Comment)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			header[key] = value
		}
		for _, file := range archive.Files {
			tree["/"+file.Name] = string(file.Data)
		}
		found := problems(t, header["version"], tree)
		mentioned := slices.ContainsFunc(found, func(f finding.Finding) bool { return strings.Contains(f.Message, header["mentions"]) })
		if clean := header["verdict"] == "clean"; clean && len(found) > 0 || !clean && !mentioned {
			t.Errorf("%s:\n%s%v", path, archive.Comment, found)
		}
	}
	if len(paths) == 0 {
		t.Error("no cases")
	}
}

func TestAdmissionCases(t *testing.T) {
	table, err := os.ReadFile("testdata/admission/verdicts.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		fields := strings.Split(row, "\t")
		content, _ := os.ReadFile("testdata/admission/" + fields[0])
		config := "pod-security-admission-config-file: /a.yaml\nkube-apiserver-arg: enable-admission-plugins=" + strings.Trim(fields[1], "-")
		for column, release := range []string{"v1.25.3", "v1.34.3"} {
			found := slices.DeleteFunc(problems(t, release, files{"config.yaml": config, "/a.yaml": string(content)}),
				func(f finding.Finding) bool { return f.Code == finding.SystemNotExempt })
			want := fields[2+column]
			if right, listed := map[string]bool{"crash": found.HasErrors(), "ok": len(found) == 0}[want]; listed && !right || !listed && len(found) == 0 {
				t.Errorf("%s on %s is %s: %v", fields[0], release, want, found)
			}
		}
	}
}

func TestAConfigThatEndsEarlyIsNotBlamedOnAMarker(t *testing.T) {
	for text, want := range map[string]string{
		"  debug: true\n\nprofile: cis\n":  "the same column",
		"debug: true\n---\nprofile: cis\n": "remove the ---",
	} {
		found := problems(t, "1.34", files{"/etc/rancher/rke2/config.yaml": text})
		if len(found) != 1 || found[0].Line != 3 || !strings.Contains(found[0].Fix, want) {
			t.Errorf("%q: %v, want %s on line 3", text, found, want)
		}
	}
}

func TestKindsOfFault(t *testing.T) {
	config := func(text string) files { return files{"config.yaml": text} }
	arg := func(items string) files { return config("kube-apiserver-arg: [" + items + "]") }
	with := func(tree files, path, content string) files {
		tree[path] = content
		return tree
	}
	plugin := func(name, entry string) files {
		return with(arg("admission-control-config-file=/adm/a.yaml, enable-admission-plugins="+name), "/adm/a.yaml",
			"{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: "+name+", "+entry+"}]}")
	}
	mounted := func(tree files) files {
		return with(tree, "config.yaml.d/m.yaml", "kube-apiserver-extra-mount: /adm:/adm")
	}
	cis := func() files {
		return files{"config.yaml": "profile: cis", "audit-policy.yaml": "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata}]}"}
	}
	for _, c := range []struct {
		release, want string
		tree          files
	}{
		{"1.34", "error flag-unknown", arg("request-timeot=1m")},
		{"1.38", "warning flag-unknown", arg("request-timeot=1m")},
		{"1.38", "", arg("brand-new-thing=1")},
		{"1.27", "", arg("master-service-namespace=x")},
		{"1.38", "error flag-unknown", arg("master-service-namespace=x")},
		{"1.32", "", arg("cloud-provider=external")},
		{"1.33", "error flag-unknown", arg("cloud-provider=external")},
		{"1.25", "error flag-unknown", arg("goaway-chance=0, emulated-version=1.25")},
		{"1.34", "error flag-unknown", arg("'--request-timeout 1m'")},
		{"1.34", "", arg("request_timeout=1m, runtime-config=a=true, runtime-config=b=true")},
		{"1.34", "warning values-discarded", arg("event-ttl=1h, event-ttl=2h")},
		{"1.34", "error invalid-value", arg("tls-min-version")},
		{"1.30", "error feature-gate-unknown", arg("feature-gates=ValidatingAdmissionPolicy=false")},
		{"1.30", "", arg("feature-gates=ValidatingAdmissionPolicy=true")},
		{"1.34", "error feature-gate-unknown", arg("feature-gates=NoSuchGate=true")},
		{"1.34", "error invalid-value", config("kubelet-arg: feature-gates=AllAlpha")},
		{"1.29", "", arg("enable-admission-plugins=SecurityContextDeny")},
		{"1.30", "error plugin-unknown", arg("enable-admission-plugins=SecurityContextDeny")},
		{"", "error plugin-unknown", arg("enable-admission-plugins=AlwaysPullImage")},
		{"1.34", "error plugin-unknown", arg("'enable-admission-plugins=NodeRestriction, AlwaysPullImages'")},
		{"1.34", "error plugin-conflict", arg("disable-admission-plugins=NodeRestriction")},
		{"1.29", "", with(cis(), "config.yaml", "profile: cis-1.23")},
		{"1.30", "error profile-invalid", with(cis(), "config.yaml", "profile: cis-1.23")},

		{"1.34", "error item-is-map", config("kube-apiserver-arg:\n- request-timeout: 1m")},
		{"1.34", "error invalid-value", config("kube-apiserver-arg:")},
		{"1.34", "error wrong-type", config(`selinux: "yes"`)},
		{"1.34", "warning wrong-type", config("write-kubeconfig-mode: 0644")},
		{"1.34", "warning repeated-key", config("tls-san: a\ntls-san: b")},
		{"1.34", "error repeated-key", config("d: /a\ndata-dir: /a")},
		{"1.34", "warning extra-document", config("debug: true\n---\nprofile: cis")},
		{"1.34", "warning values-discarded", config("<<: {debug: true}")},
		{"1.34", "", with(config("node-name: a\ntls-san: a"), "config.yaml.d/a.yaml", "node-name: b\ntls-san: [a, b]")},
		{"1.34", "error dangling-symlink", files{"config.yaml.d/a.yaml": "-> /gone"}},
		{"1.34", "warning file-not-read", files{"config.yml": "debug: true"}},
		{"1.34", "warning file-not-read", files{"config.yaml.d/10-a.conf": "debug: true"}},
		{"1.34", "warning file-not-read", files{"config.yaml.d/sub/a.yaml": "debug: true"}},
		{"1.34", "warning file-not-read", files{"config.d/a.yaml": "debug: true"}},
		{"1.34", "", files{"config.yaml.bak": "x", "config.yaml.d/a.yaml~": "x", "config.yaml.d/.a.yaml.swp": "x", "config-old.yaml": "x"}},
		{"1.34", "error block-damaged", config("# BEGIN rke2-steward\ndebug: true")},

		{"1.34", "error file-not-mounted", arg("oidc-ca-file=ca.pem")},
		{"1.34", "error file-not-mounted", mounted(with(with(plugin("PodNodeSelector", "path: p.yaml"), "/adm/p.yaml", "-> /elsewhere"), "/elsewhere", ""))},
		{"1.34", "error file-not-mounted", mounted(with(with(plugin("ImagePolicyWebhook", "configuration: {imagePolicy: {kubeConfigFile: /adm/k}}"),
			"/adm/k", "clusters: [{cluster: {certificate-authority: ../ca.pem}}]"), "/ca.pem", ""))},
		{"1.32", "error admission-file-invalid", mounted(with(plugin("PodNodeSelector", "path: p.yaml"), "/adm/p.yaml", "{podNodeSelectorPluginConfig: {}}"))},
		{"1.33", "", mounted(with(plugin("PodNodeSelector", "path: p.yaml"), "/adm/p.yaml", "{podNodeSelectorPluginConfig: {}}"))},
		{"1.34", "error wrong-type", plugin("ImagePolicyWebhook", "configuration: {imagePolicy: {kubeConfigFile: /dev/null, allowTTL: 5m}}")},
		{"1.34", "error selector-not-key-value", plugin("PodNodeSelector", "configuration: {PodNodeSelectorPluginConfig: {dev: env in (a)}}")},
		{"1.34", "error mounted-twice", with(config("pod-security-admission-config-file: /a\nkube-apiserver-extra-mount: /a:/a:ro"), "/a", string(rke2.Version{}.DefaultPodSecurity(false)))},
		{"1.34", "warning mount-invalid", config("kube-apiserver-extra-mount: /a")},

		{"1.34", "warning pod-security-lost", with(cis(), "config.yaml.d/a.yaml", "kube-apiserver-arg: disable-admission-plugins=PodSecurity")},
		{"1.34", "warning audit-logs-nothing", config("audit-policy-file: /typo.yaml")},
		{"1.34", "warning audit-logs-nothing", with(cis(), "audit-policy.yaml", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}, {level: Request}]}")},
		{"1.34", "error wrong-type", with(cis(), "audit-policy.yaml", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Request, resources: [pods]}]}")},
		{"1.34", "error invalid-value", with(cis(), "audit-policy.yaml", "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [Received], rules: [{level: Request}]}")},
		{"1.34", "error flag-unknown", config("kubelet-arg: enable-admission-plugins=PodNodeSelector")},
		{"1.34", "error file-missing", config("kube-scheduler-arg: config=/gone.yaml")},
		{"1.34", "error file-missing", config("token-file: /gone")},
		{"1.34", "error invalid-value", config("server: 192.0.2.1:9345\ntoken: a")},
		{"1.34", "error system-namespace-not-exempt", files{"steward.yaml": "namespaces: {kube-system: {nodeSelector: a=b}}"}},
		{"1.34", "warning admission-entry-ignored", with(cis(), "steward.yaml", "podSecurity: {exempt: {remove: tigera-operater}}")},
		{"1.34", "warning admission-entry-ignored", files{"steward.yaml": "podSecurity: {exempt: {namespaces: a}}\nnamespaces: {a: {podSecurity: restricted}}"}},
		{"1.34", "warning add-on-refused", with(cis(), "/var/lib/rancher/rke2/server/manifests/a/b.yml", "{kind: DaemonSet, spec: {template: {spec: {hostPID: true}}}}")},
		{"1.34", "", with(with(cis(), "steward.yaml", "podSecurity: {exempt: {presets: longhorn}}"), "/var/lib/rancher/rke2/server/manifests/l.yaml",
			"{kind: HelmChart, spec: {chart: longhorn/longhorn, targetNamespace: longhorn-system}}")},
		{"1.34", "warning hand-edited", files{"/var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml": "spec: {containers: [{args: [--service-node-port-range=1-65535]}]}"}},
		{"1.34", "warning anonymous-access-open", arg("anonymous-auth=true")},
		{"1.34", "error auth-conflict", with(arg("anonymous-auth=false, authentication-config=/a"), "/a", authnHeader+"anonymous: {enabled: false}")},
		{"1.34", "", with(arg("authentication-config=/a"), "/a", authnHeader+"anonymous: {enabled: true, conditions: [{path: /livez}]}")},
		{"1.34", "error cis-host-prerequisite", with(cis(), "/proc/sys/kernel/panic", "0\n")},
	} {
		var got []string
		for _, found := range problems(t, c.release, c.tree) {
			got = append(got, fmt.Sprint(found.Severity, " ", found.Code))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%q on %q: got %q, want %q", c.tree, c.release, got, c.want)
		}
	}
}
