package rke2

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

type files = testtree.Files

func snapshot(t *testing.T, version string, tree files) *Snapshot {
	parsed, _ := ParseVersion(version)
	return Read(hostfs.NewView(testtree.New(t, tree)), Hints{Version: func(string) Version { return parsed }})
}

func TestPrecedence(t *testing.T) {
	const unit, env = "/usr/lib/systemd/system/rke2-server.service", "/etc/default/rke2-server"
	const start = "[Service]\nEnvironmentFile=-/etc/default/%N\nExecStart=/usr/bin/rke2 server"
	mount := files{"config.yaml": KeyAPIServerMount + ": /f:/f", env: "RKE2_KUBE_APISERVER_EXTRA_MOUNT=/a:/a,/b:/b"}
	for _, c := range []struct {
		name, version, key, want string
		tree                     files
	}{
		{"drop-ins go by bytes", "", "tls-san", "[m h 100 50 Z a]", files{
			"config.yaml": "tls-san: m", "config.yaml.d/a.YML": "tls-san+: a", "config.yaml.d/Z.yaml": "tls-san+: Z", "config.yaml.d/.h.yaml": "tls-san+: h",
			"config.yaml.d/50.yaml": "tls-san+: '50'", "config.yaml.d/100.yaml": "tls-san+: 100", "config.yaml.d/x.bak": "tls-san: no", "config.yaml.d/d.yaml/x.yaml": "tls-san: no",
		}},
		{"YAML 1.1", "", "tls-san", "[420 true 1.1 [{x 1}] a]", files{"config.yaml": "tls-san: [0644, yes, 1.10, {x: 1}, [a, b]]"}},
		{"a file beats a variable", "", KeyProfile, "[cis]", files{"config.yaml": "profile: cis", env: "RKE2_CIS_PROFILE=etcd"}},
		{"a variable, as systemd reads it", "", KeyProfile, "[cis]", files{env: "RKE2_CIS_PROFILE = \"cis\"\r\nexport RKE2_CIS_PROFILE=etcd\n#RKE2_CIS_PROFILE=x"}},
		{"a variable in a file with CR line ends", "", KeyProfile, "[cis]", files{env: "# A comment.\rRKE2_CIS_PROFILE=cis\rA=b\r"}},
		{"a unit with CR line ends", "", KeyDataDir, "[/c]", files{unit: "[Service]\r# A comment.\rExecStart=/usr/bin/rke2 server -d /c\rRestart=always\r"}},
		{"a unit with CRLF line ends", "", KeyDataDir, "[/c]", files{unit: "[Service]\r\nExecStart=/usr/bin/rke2 server \\\r\n  -d /c\r\n"}},
		{"a CR inside quotes", "", "token", "[abc\r]", files{env: "A=b\nRKE2_TOKEN=\"abc\r\"\n"}},
		{"a comment among continued lines", "", "tls-san", "[b]", files{unit: start + " \\\n# --tls-san a \\\n  --tls-san b\n"}},
		{"a comment is never continued", "", "tls-san", "[b]", files{unit: "[Service]\r\n;ExecStart=/old \\\r\nExecStart=/usr/bin/rke2 server --tls-san b\r\n"}},
		{"the command line beats a file", "", KeyDataDir, "[/c]", files{"config.yaml": "data-dir: /f", unit: start + " \\\n  --debug -d /c"}},
		{"and adds to a list", "", "tls-san", "[f a b]", files{"config.yaml": "tls-san: f", env: "MORE=--tls-san a --tls-san=b", unit: start + " $MORE"}},
		{"the variable beats --config", "", "token", "[v]", files{
			"/v.yaml.d/x.yaml": "token: v", "/c.yaml": "token: c", unit: start + " --config /c.yaml",
			"/etc/systemd/system/rke2-server.service.d/o.conf": "[Service]\nEnvironment=A=b \"RKE2_CONFIG_FILE=/v.yaml\"",
		}},
		{"an old release adds a variable's list", "v1.31.7", KeyAPIServerMount, "[/a:/a /b:/b /f:/f]", mount},
		{"a new one discards it", "v1.31.8", KeyAPIServerMount, "[/f:/f]", mount},
	} {
		if got := fmt.Sprint(snapshot(t, c.version, c.tree).Config.Texts(c.key)); got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAFlagOfTheUnitKeepsItsLineAmongComments(t *testing.T) {
	const unit = "[Service]\n# One.\nExecStart=/usr/bin/rke2 server \\\n# Two.\n  --tls-san b\n"
	config := snapshot(t, "", files{"/etc/systemd/system/rke2-server.service": unit}).Config
	if got := config.Value("tls-san").Line; got != 3 {
		t.Errorf("line %d, want 3", got)
	}
}

func TestRole(t *testing.T) {
	const wants = "/etc/systemd/system/multi-user.target.wants/"
	for want, tree := range map[Role]files{
		Server:       {},
		Worker:       {wants + AgentUnit: "-> /usr/lib/systemd/system/" + AgentUnit},
		EtcdOnly:     {"config.yaml": "disable-apiserver: yes"},
		ControlPlane: {"config.yaml": "datastore-endpoint: postgres://db"},
	} {
		if got := snapshot(t, "", tree).Role; got != want {
			t.Errorf("%v is a %s, want %s", tree, got, want)
		}
	}
}

func TestDefaultsByRelease(t *testing.T) {
	for text, want := range map[string]string{
		"v1.25.0+rke2r1":                "[cis-1.23] kube-system, cis-operator-system",
		"v1.28.9-rc1+rke2r1":            "[cis cis-1.23] kube-system, cis-operator-system, tigera-operator",
		"v1.32.13+rke2r1":               "[cis etcd] kube-system, cis-operator-system, tigera-operator",
		"v1.32.13-rke2r2-build20260301": "[cis etcd] kube-system, cis-operator-system, compliance-operator-system, tigera-operator",
		"v1.33.1":                       "[cis] kube-system, cis-operator-system, tigera-operator",
		"1.34":                          "[cis etcd] kube-system, compliance-operator-system, tigera-operator",
		"v1.40.0":                       "[cis etcd] kube-system, compliance-operator-system, tigera-operator",
	} {
		if version, err := ParseVersion(text); err != nil || fmt.Sprint(version.Profiles(), " ", version.cisExemptions()) != want {
			t.Errorf("%s: %v %s, %v", text, version.Profiles(), version.cisExemptions(), err)
		}
	}
}

func TestARemovedItemGivesRKE2sDefaultBack(t *testing.T) {
	const manifest = "/var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml"
	loaded := snapshot(t, "1.34", files{
		"config.yaml": "kube-apiserver-arg: [tls-cert-file=/mine, event-ttl=1h, anonymous-auth=true]",
		manifest:      "spec: {containers: [{args: [--advertise-address=192.0.2.1, --event-ttl=1h, --tls-cert-file=/mine]}]}",
	})
	after := loaded.With(hostfs.Edit{Path: DefaultConfigFile, After: []byte("kube-apiserver-arg: [authorization-mode-=Webhook]")})
	got := strings.Join(after.WholeAPIServer(after.Config, loaded.Config).Flags.Args(), " ")
	want := "--admission-control-config-file=/etc/rancher/rke2/rke2-pss.yaml --advertise-address=192.0.2.1 --allow-privileged=true --anonymous-auth=false " +
		"--authorization-mode=Webhook --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --profiling=false " +
		"--tls-cert-file=/var/lib/rancher/rke2/server/tls/serving-kube-apiserver.crt"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestLastError(t *testing.T) {
	for log, want := range map[string]string{
		"I1225 10:00:00.1 1 a.go:1] fine\nE1225 10:00:00.2       1 run.go:72] \"command failed\" err=\"tls: \\\"x\\\" bad\"": `tls: "x" bad`,
		"Error: unknown flag: --x\nUsage:\n  kube-apiserver":                                                                 "unknown flag: --x",
		"E1225 10:00:00.2 1 run.go:72] \"command failed\" err=<\n\tone\n\ttwo\n >":                                           "one two",
		"F1225 10:00:00.2 1 plugins.go:142] Couldn't open x\ngoroutine 1":                                                    "Couldn't open x",
		`time="x" level=fatal msg="invalid profile"`:                                                                         "invalid profile",
		"E1225 10:00:00.2 1 controller.go:1] Error removing old endpoints":                                                   "",
	} {
		if got, _ := LastError(strings.Split(log, "\n")); got != want {
			t.Errorf("%q gives %q", log, got)
		}
	}
}

func TestSecretsAreRedacted(t *testing.T) {
	config := snapshot(t, "", files{"config.yaml": "token: hunter2\nkube-apiserver-extra-env: KEY=sesame\ntls-san: visible"}).Config
	if got := config.Redact("hunter2 sesame visible https://u:p@host"); got != "******** ******** visible https://********@host" {
		t.Error(got)
	}
}

func FuzzConfigReader(f *testing.F) {
	f.Add([]byte("a: &a [1, {b: c}]\na+: *a\n<<: {d: e}\n# BEGIN rke2-steward\nkube-apiserver-arg+:\n- x-=y\n# END rke2-steward\n- z\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		node := Read(hostfs.NewView(hostfs.New("/nonexistent")).With(hostfs.Edit{Path: DefaultConfigFile, After: append([]byte{}, data...)}), Hints{})
		if server := node.APIServer(node.Config); !server.Flags.Has(FlagAdmissionFile) || node.Config.Source(DefaultConfigFile).Path == "" {
			t.Errorf("%q gives %v", data, server.Flags)
		}
	})
}
