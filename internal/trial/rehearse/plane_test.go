package rehearse

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/cri"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
)

// editedServer is a server on which an empty config.yaml was loaded. The test's own process stands for each of its pods.
func editedServer(t *testing.T, edited, file string) (after, loaded *rke2.Snapshot) {
	files := testtree.Files{"config.yaml": edited, "/file": file}
	for _, name := range append([]rke2.Program{rke2.Etcd}, controlPlane...) {
		files[manifestOf(name)] = manifest
	}
	list := func(cri.Runtime, context.Context, string) ([]cri.Pod, error) {
		return []cri.Pod{{UID: "u", PID: os.Getpid()}}, nil
	}
	after = rke2.Read(hostfs.NewView(testtree.New(t, files)), rke2.Hints{Machine: rke2.NewMachine(list, 0)})
	return after, after.With(hostfs.Edit{Path: rke2.DefaultConfigFile, After: []byte("\n")})
}

func planesFor(t *testing.T, edited, file string) planes {
	both, err := planesOf(editedServer(t, edited, file))
	t.Cleanup(both.close)
	if err != nil {
		t.Fatal(err)
	}
	return both
}

func TestATwinGoesWithoutWhatLiesOutsideItAndSaysSo(t *testing.T) {
	for _, c := range []struct{ item, file, flag, value, unseen string }{
		{"event-ttl=2h", "", "event-ttl", "2h", ""},
		{"v=9", "", "v", "", ""},
		{"bind-address=192.0.2.1", "", "bind-address", "0.0.0.0", ""},
		{"encryption-provider-config=/file", "resources: [{providers: [{kms: {name: a}}]}]", "encryption-provider-config", "", "the KMS"},
		{"encryption-provider-config=/file", "resources: [{providers: [{identity: {}}]}]", "encryption-provider-config", "/file", ""},
		{"audit-webhook-config-file=/file", "", "audit-webhook-config-file", "", "the audit webhook"},
		{"authorization-mode=Webhook,Node", "", "authorization-mode", "Node,RBAC", "the authorization webhook"},
		{"authorization-mode=AlwaysAllow", "", "authorization-mode", "AlwaysAllow", ""},
		{"authorization-config=/file", "authorizers: [{type: Webhook}]", "authorization-config", "", "the authorization webhook"},
		{"enable-admission-plugins=ImagePolicyWebhook", "", "enable-admission-plugins", "NodeRestriction", "the plugin ImagePolicyWebhook"},
		{"oidc-issuer-url=https://a.test", "", "oidc-issuer-url", "https://a.test", "the issuers of tokens"},
	} {
		changed := planesFor(t, fmt.Sprintf("kube-apiserver-arg: [%q]", c.item), c.file).changed
		value := changed.trials[rke2.KubeAPIServer].flags.Last(c.flag).Value
		if unseen := strings.Join(changed.unseen, ", "); value != c.value || unseen != c.unseen {
			t.Errorf("%s: the twin has %s=%s and cannot try %q", c.item, c.flag, value, unseen)
		}
	}
}

func TestWhichExercisesATwinIsGiven(t *testing.T) {
	for _, c := range []struct {
		edited, file, exercise string
		want                   bool
	}{
		{"kube-scheduler-arg: [config=/file]", "profiles: []", "scheduling", true},
		{"kube-scheduler-arg: [config=/file]", "extenders: [{urlPrefix: a}]", "scheduling", false},
		{"kube-apiserver-arg: [event-ttl=2h]", "", "namespace-deletion", false},
		{"kube-controller-manager-arg: [controllers=ttl]", "", "namespace-deletion", true},
	} {
		isNamed := func(exercise twin.Exercise) bool { return exercise.Name == c.exercise }
		if got := slices.ContainsFunc(planesFor(t, c.edited, c.file).exercises(), isNamed); got != c.want {
			t.Errorf("%s with %q: %s is given: %t", c.edited, c.file, c.exercise, got)
		}
	}
}

func TestWhichNodesHaveNoTwin(t *testing.T) {
	for edited, want := range map[string]string{
		"kube-apiserver-arg: ['etcd-servers=https://[::1]:2379']":            "",
		"kube-apiserver-arg: ['etcd-servers=https://192.0.2.1:2379']":        "the API server keeps data in an etcd on another machine",
		"kube-apiserver-arg: ['etcd-servers-overrides=/events#https://a:1']": "the API server keeps data in an etcd on another machine",
		"disable-etcd: true":                    "this node runs no etcd to take the binary from",
		"datastore-endpoint: postgres://a.test": "this node runs no etcd to take the binary from",
	} {
		if got := whyNoTwin(editedServer(t, edited, "")); got != want {
			t.Errorf("%s: %q", edited, got)
		}
	}
}

func TestTheRangesThatAClusterHasGivenOut(t *testing.T) {
	for args, want := range map[string]string{
		"allocate-node-cidrs=true cluster-cidr=10.42.0.0/16,2001:db8:42::/56": "[10.42.0.0/28 2001:db8:42::/124]",
		"allocate-node-cidrs=false cluster-cidr=10.42.0.0/16":                 "[]",
		"cluster-cidr=10.42.0.0/16":                                           "[]",
	} {
		running := candidateFor(t, rke2.ControllerManager, args, "", "", nil).liveFlags
		if got := fmt.Sprint(firstPodRanges(running)); got != want {
			t.Errorf("%s: %s", args, got)
		}
	}
}
