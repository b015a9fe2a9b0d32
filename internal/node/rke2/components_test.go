package rke2

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
)

func TestWhereAComponentAnswers(t *testing.T) {
	for _, c := range []struct {
		name       Program
		args, want string
	}{
		{ControllerManager, "", "{https [127.0.0.1 ::1] 10257}"},
		{ControllerManager, "bind-address=0.0.0.0 secure-port=9000", "{https [127.0.0.1 ::1] 9000}"},
		{Scheduler, "bind-address=192.0.2.1", "{https [192.0.2.1] 10259}"},
		{Scheduler, "secure-port=0", "{ [] }"},
		{KubeProxy, "healthz-bind-address=::1", "{http [::1] 10256}"},
		{KubeProxy, "healthz-bind-address=192.0.2.1:9000", "{http [192.0.2.1] 9000}"},
		{KubeProxy, "healthz-bind-address=", "{ [] }"},
		{KubeProxy, "config=/etc/proxy.yaml", "{ [] }"},
	} {
		var flags Flags
		for arg := range strings.FieldsSeq(c.args) {
			flags = append(flags, ParseFlag(arg, finding.Place{}))
		}
		if got := fmt.Sprint(ComponentNamed(c.name).Health(flags)); got != c.want {
			t.Errorf("%s with %s: %s", c.name, c.args, got)
		}
	}
}

func TestEtcdsOwnErrorIsFound(t *testing.T) {
	for line, want := range map[string]string{
		`{"level":"warn","ts":"t","msg":"failed to verify flags","error":"--election-timeout is too short"}`: "failed to verify flags: --election-timeout is too short",
		`{"level":"fatal","ts":"t","msg":"discovery failed","error":"no such file"}`:                         "discovery failed: no such file",
		`2026-01-02 10:00:00.000001 E | etcdmain: error verifying flags, too short`:                          "error verifying flags, too short",
		`{"level":"warn","ts":"t","msg":"slow fdatasync"}`:                                                   "",
	} {
		if got, _ := LastError([]string{line}); got != want {
			t.Errorf("%s gives %q", line, got)
		}
	}
}

func TestWhatKindOfFileEachFlagNames(t *testing.T) {
	tree := testtree.New(t, testtree.Files{"config.yaml": `
kube-apiserver-arg:
  - audit-policy-file=/a/overridden
  - audit-policy-file=/a/audit
  - audit-log-path=/a/log
  - token-auth-file=/a/tokens
  - service-account-signing-key-file=/a/key
  - encryption-provider-config=/a/encryption
  - tls-cert-file=/a/cert
  - tls-sni-cert-key=/a/sni.crt,/a/sni.key:a.test,b.test
  - client-ca-file=/var/lib/rancher/rke2/server/tls/client-ca.crt
kube-scheduler-arg: [config=/a/scheduler, log-file=/a/scheduler-log]
etcd-arg: [peer-cert-file=/a/peer]
kubelet-arg: [config=/a/kubelet]
`})
	files := Read(hostfs.NewView(tree), Hints{}).NamedFilesWith([]block.Setting{{Key: "kube-apiserver-arg+", Values: []string{"authentication-config=/a/authn"}}})
	for kind, want := range map[FileKind]string{
		Settings:    "[/a/audit /a/authn /a/kubelet /a/scheduler /etc/rancher/rke2/registries.yaml]",
		Credentials: "[/a/key /a/tokens]",
		Renewed:     "[/a/cert /a/encryption /a/peer /a/sni.crt /a/sni.key]",
	} {
		if got := fmt.Sprint(files.Paths(kind)); got != want {
			t.Errorf("kind %d: %s", kind, got)
		}
	}
}
