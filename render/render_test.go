package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/testtree"
)

type files = testtree.Files

const pinned = "namespaces: {test: {nodeSelector: env=test}}\n"

func rendered(t *testing.T, text string, tree files, cluster *kube.Cluster) (Result, *rke2.Snapshot) {
	t.Helper()
	p, findings := policy.Decode(policy.Path, []byte(text))
	if p == nil {
		t.Fatal(findings)
	}
	node := rke2.Read(testtree.New(t, tree).View(), rke2.Hints{Version: func(string) rke2.Version { return rke2.Version{Minor: 34, Patch: 1} }})
	return Render(p, node, cluster), node
}

// written reads the revision's admission file back.
func written(result Result) admission.Config {
	config, _ := admission.Parse("", result.Deployment.Files[rke2.AdmissionFile], 34, nil)
	return config
}

func TestACISNodeStaysRestricted(t *testing.T) {
	result, _ := rendered(t, pinned+"podSecurity: {exempt: {namespaces: [x, kube-system], remove: tigera-operator}}", files{
		"/etc/default/rke2-server": "RKE2_CIS_PROFILE=cis", "rke2-pss.yaml": "stale",
	}, nil)
	security := written(result).Security()
	if got := fmt.Sprint(security.Levels, security.Exempt["namespaces"], result.Findings); got !=
		"map[audit:restricted:latest enforce:restricted:latest warn:restricted:latest] [cis-operator-system kube-system x] []" {
		t.Error(got)
	}
}

func TestTheOperatorsAdmissionFileIsInherited(t *testing.T) {
	result, _ := rendered(t, "podSecurity: {enforce: restricted}\nnamespaces: {b: {allowedSelectors: 'on=yes'}}", files{
		"config.yaml": "kube-apiserver-arg: [admission-control-config-file=/in/pod/a.yaml]\nkube-apiserver-extra-mount: /host:/in/pod",
		"/host/a.yaml": `{apiVersion: apiserver.config.k8s.io/v1, kind: AdmissionConfiguration, plugins: [{name: PodNodeSelector, path: s.yaml},
  {name: PodSecurity, configuration: {apiVersion: pod-security.admission.config.k8s.io/v1beta1, kind: PodSecurityConfiguration,
   defaults: {enforce: baseline, enforce-version: v1.30}, exemptions: {usernames: ["no"]}}}]}`,
		"/host/s.yaml": "podNodeSelectorPluginConfig: {a: env=a}",
	}, nil)
	config := written(result)
	if got := fmt.Sprint(config.Security().Enforce(), config.Security().Exempt, config.Selectors(), result.Findings); got !=
		"restricted:v1.30 map[namespaces:[kube-system] runtimeClasses:[] usernames:[no]] { map[a:env=a b:on=yes]} []" {
		t.Error(got)
	}
}

func TestWeakerThanBase(t *testing.T) {
	for text, weaker := range map[string]bool{
		"podSecurity: {enforce: baseline}": true, "podSecurity: {enforce: 'restricted:v1.25'}": true,
		"admission: {disable: PodSecurity}": true, "podSecurity: {enforce: restricted, warn: baseline}": false,
	} {
		if result, _ := rendered(t, text, files{"config.yaml": "profile: cis"}, nil); strings.Contains(fmt.Sprint(result.Findings), "weaker-than-base") != weaker {
			t.Errorf("%s: %v", text, result.Findings)
		}
	}
}

func TestAFileThatAPluginNamesMakesTheRevision(t *testing.T) {
	revisions := map[string]bool{}
	for _, ca := range []string{"one", "two", "one"} {
		result, _ := rendered(t, "admission: {configure: {MutatingAdmissionWebhook: {kubeConfigFile: /h/config}}}",
			files{"/h/config": "clusters: [{name: c, cluster: {certificate-authority: ca.pem}}]", "/h/ca.pem": ca}, nil)
		d := result.Deployment
		path := rke2.RevisionPath(d.Revision, "mutatingadmissionwebhook-1-certificate-authority")
		if revisions[d.Revision] = true; !strings.Contains(string(d.Files["mutatingadmissionwebhook.kubeconfig"]), path) ||
			!strings.Contains(fmt.Sprint(d.Settings), path+":"+path+":ro") || len(d.Secrets) != 2 {
			t.Errorf("%s %v", d.Files, d.Settings)
		}
	}
	if len(revisions) != 2 {
		t.Error(revisions)
	}
}

func TestAWhitelistWidensUntilTheAnnotationHasMoved(t *testing.T) {
	for present, want := range map[string]string{"env=a": " true", "disk=ssd": "disk=ssd,env=b true", "env=b": "env=b false"} {
		fields := kube.Fields{kube.SelectorAnnotation: present}
		cluster := &kube.Cluster{Namespaces: map[string]kube.Namespace{"test": {Name: "test", Fields: fields, Owned: fields}}}
		result, _ := rendered(t, "namespaces: {test: {nodeSelector: env=b, allowedSelectors: env=b}}", nil, cluster)
		if got := fmt.Sprint(written(result).Selectors().Whitelists["test"], " ", result.Deployment.Widened); got != want {
			t.Errorf("from %s: %q, want %q", present, got, want)
		}
	}
}

func TestWhereTheBlockGoes(t *testing.T) {
	const dropIn = "zz-rke2-steward.yaml"
	for _, c := range []struct {
		file, why string
		tree      files
	}{
		{"config.yaml", "", nil},
		{"config.yaml", "", files{"config.yaml": "kube-apiserver-arg: [event-ttl=1h]", "config.yaml.d/a.yaml": "kube-apiserver-arg+: v=2"}},
		{"config.yaml", "", files{"config.yaml": "-> ../common.yaml", "/etc/rancher/common.yaml": "debug: true"}},
		{dropIn, "is JSON", files{"config.yaml": `{"debug": true}`}},
		{dropIn, "is UTF-16", files{"config.yaml": "\xff\xfe#\x00"}},
		{dropIn, "already has kube-apiserver-arg+", files{"config.yaml": "kube-apiserver-arg+: v=2"}},
		{dropIn, "leaves no room", files{"config.yaml": "  debug: true\n"}},
		{dropIn, "a.yaml:1 replaces kube-apiserver-arg", files{"config.yaml.d/a.yaml": "kube-apiserver-arg: v=2"}},
		{dropIn, "sets event-ttl after it", files{"config.yaml.d/a.yaml": "kube-apiserver-arg+: event-ttl=9h"}},
		{dropIn, "Ansible manages", files{"config.yaml": "# Ansible managed\n"}},
		{dropIn, "Rancher", files{"config.yaml.d/50-rancher.yaml": "{}"}},
		{dropIn, "may not write", files{"config.yaml": "-> /srv/c.yaml", "/srv/c.yaml": ""}},
		{"zzz~rke2-steward.yaml", "replaces", files{"config.yaml.d/zzz.yml": "kube-apiserver-arg: v=2"}},
	} {
		result, node := rendered(t, pinned+"apiServer: {args: {event-ttl: 2h}}", c.tree, nil)
		placement, problems := Place(node, result.Deployment, false)
		if !strings.HasSuffix(placement.File, "/"+c.file) || !strings.Contains(placement.Why, c.why) || problems != nil {
			t.Errorf("%q: %s, since %s; %v", c.tree, placement.File, placement.Why, problems)
		}
		after := node.With(placement.Edits...)
		if again, _ := Place(after, result.Deployment, false); again.Edits != nil || after.APIServer(after.Config).Flags.Last("event-ttl").Value != "2h" {
			t.Errorf("%q: placing again gives %q", c.tree, again.Edits)
		}
	}
}

func TestABlockThatCannotWinIsRefused(t *testing.T) {
	for text, tree := range map[string]files{
		"target: config.yaml": {"config.yaml.d/a.yaml": "kube-apiserver-arg: v=2"},
		"target: auto":        {"/etc/systemd/system/rke2-server.service": "[Service]\nExecStart=/bin/rke2 server --kube-apiserver-arg event-ttl=9h"},
	} {
		result, node := rendered(t, "apiServer: {args: {event-ttl: 2h}}\n"+text, tree, nil)
		if _, problems := Place(node, result.Deployment, false); !problems.HasErrors() {
			t.Errorf("%s is placed in %q", text, tree)
		}
	}
}
