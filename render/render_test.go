package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

type files = testtree.Files

const pinned = "namespaces: {test: {nodeSelector: env=test}}\n"

func rendered(t *testing.T, text string, tree files, cluster *kube.Cluster) (Result, *rke2.Snapshot) {
	t.Helper()
	return renderedOn(t, rke2.Version{Minor: 34, Patch: 1}, text, tree, cluster)
}

func renderedOn(t *testing.T, version rke2.Version, text string, tree files, cluster *kube.Cluster) (Result, *rke2.Snapshot) {
	t.Helper()
	p, findings := policy.Decode(policy.Path, []byte(text))
	if p == nil {
		t.Fatal(findings)
	}
	node := rke2.Read(hostfs.NewView(testtree.New(t, tree)), rke2.Hints{Version: func(string) rke2.Version { return version }})
	return For(Input{Policy: p, Node: node, Cluster: cluster}), node
}

// written reads the revision's admission file back.
func written(result Result) admission.Config {
	config, _ := admission.Parse("", result.Deployment.Files["admission.yaml"], 34, nil)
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
	if got := fmt.Sprint(config.Security().Enforce(), config.Security().Exempt, config.Selectors().Whitelists, result.Findings); got !=
		"restricted:v1.30 map[namespaces:[kube-system] runtimeClasses:[] usernames:[no]] map[a:env=a b:on=yes] []" {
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
	revisions := map[deploy.Revision]bool{}
	for _, ca := range []string{"one", "two", "one"} {
		result, _ := rendered(t, "admission: {configure: {MutatingAdmissionWebhook: {kubeConfigFile: /h/config}}}",
			files{"/h/config": "clusters: [{name: c, cluster: {certificate-authority: ca.pem}}]", "/h/ca.pem": ca}, nil)
		d := result.Deployment
		dir := d.Revision.Path("mounted")
		path := dir + "/mutatingadmissionwebhook-1-certificate-authority"
		if revisions[d.Revision] = true; !strings.Contains(string(d.Files["mounted/mutatingadmissionwebhook.kubeconfig"]), path) ||
			!strings.Contains(fmt.Sprint(d.Settings), dir+":"+dir+":ro") || len(d.Secrets) != 2 {
			t.Errorf("%s %v", d.Files, d.Settings)
		}
	}
	if len(revisions) != 2 {
		t.Error(revisions)
	}
}

func TestAWhitelistWidensUntilTheAnnotationHasMoved(t *testing.T) {
	for present, want := range map[string]string{"env=a": " true", "disk=ssd": "disk=ssd,env=b true", "env=b": "env=b false"} {
		fields := deploy.Fields{deploy.SelectorAnnotation: present}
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

func TestEveryMountGetsItsTypeOnEveryRelease(t *testing.T) {
	const policy = "admission: {configure: {MutatingAdmissionWebhook: {kubeConfigFile: /h/config}}}"
	const key = "kube-apiserver-extra-mount"
	for _, c := range []struct {
		release, ours string
		tree          files
	}{
		{"v1.26.15", ":ro", files{}},
		{"v1.26.15", ":ro", files{"config.yaml": key + ": /h:/h"}},
		{"v1.31.4", ":ro", files{"config.yaml": key + ": /h:/h"}},
		{"v1.31.4", ":ro:Directory", files{"config.yaml": key + ": /h/config:/c"}},
		{"v1.31.4", ":ro:Directory", files{"config.yaml.d/later.yaml": key + "+: /h/config:/c"}},
		{"v1.31.5", ":ro", files{"config.yaml": key + ": /h/config:/c"}},
	} {
		c.tree["/h/config"] = "users: []"
		version, _ := rke2.ParseVersion(c.release)
		result, node := renderedOn(t, version, policy, c.tree, nil)
		placement, problems := Place(node, result.Deployment, false)
		after := node.With(append(FilesOf(result.Deployment), placement.Edits...)...)
		mistyped := after.APIServer(after.Config).MistypedMounts()
		mounts := after.Config.Texts(key)
		if problems != nil || len(mistyped) > 0 || !strings.HasSuffix(mounts[len(mounts)-1], "/mounted"+c.ours) {
			t.Errorf("%s, %q: mounts %q, of which mistyped %v; %v", c.release, c.tree, mounts, mistyped, problems)
		}
	}
}

func TestAScannerSeesEveryPluginInTheFirstFlag(t *testing.T) {
	for _, c := range []struct{ plugins, config, want string }{
		{"PodNodeSelector", "", "NodeRestriction,PodNodeSelector"},
		{"[DenyServiceExternalIPs, AlwaysPullImages]", "", "AlwaysPullImages,NodeRestriction,DenyServiceExternalIPs"},
		{"PodNodeSelector", "kube-apiserver-arg: enable-admission-plugins-=AlwaysPullImages", "AlwaysPullImages,NodeRestriction,PodNodeSelector"},
		{"PodNodeSelector", "kube-apiserver-arg: enable-admission-plugins=AlwaysPullImages", "NodeRestriction,PodNodeSelector"},
	} {
		result, node := rendered(t, "admission: {enable: "+c.plugins+"}", files{"config.yaml": c.config}, nil)
		placement, _ := Place(node, result.Deployment, false)
		after := node.With(placement.Edits...)
		if got := after.APIServer(after.Config).Flags.All(rke2.FlagEnablePlugins)[0].Value; got != c.want {
			t.Errorf("%s over %q: the first flag is %s, want %s", c.plugins, c.config, got, c.want)
		}
	}
}

func TestThePortIsSharedOnlyIfTheOperatorChooses(t *testing.T) {
	for _, c := range []struct{ policy, config, want string }{
		{"podSecurity: {enforce: baseline}", "", "[]"},
		{"apiServer: {args: {permit-port-sharing: true}}", "", "[true]"},
		{"podSecurity: {enforce: baseline}", "kube-apiserver-arg: permit-port-sharing=false", "[false]"},
		{"apiServer: {args: {permit-port-sharing: false}}", "", "[false]"},
		{"podSecurity: {enforce: baseline}\ntarget: config.yaml", "kube-apiserver-arg+: v=2", "[]"},
		{"registries: {mirrors: {a.test: {endpoint: b.test}}}", "", "[]"},
	} {
		result, node := rendered(t, c.policy, files{"config.yaml": c.config}, nil)
		placement, problems := Place(node, result.Deployment, false)
		after := node.With(placement.Edits...)
		if got := fmt.Sprint(after.APIServer(after.Config).Flags.All(rke2.FlagPortSharing).Values()); got != c.want || problems != nil {
			t.Errorf("%q over %q: %s, want %s; %v", c.policy, c.config, got, c.want, problems)
		}
	}
}
