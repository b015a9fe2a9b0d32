package scenario_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	// lateManagerExit answers /healthz until it has the Lease, and then exits.
	lateManagerExit = "kube-controller-manager-arg+:\n- v=1\n- root-ca-file=/etc/hostname\n"
	noControllers   = "kube-controller-manager-arg+:\n- v=1\n- controllers=tokencleaner\n"

	twinIsGone = `[ -z "$(ls /run/rke2-steward; systemctl list-units --all --plain --no-legend '*rehearsal*')" ]`
)

func (l lab) twinStopsLateFaults(n node) {
	t := l.t
	invocation := n.invocation()
	l.step("a controller manager that exits once it leads", func() {
		n.write(operatorsDropIn, lateManagerExit)
		contains(t, n.exits(1, "rke2-steward restart"), operatorsDropIn+":3: error: the node's own kube-controller-manager refuses", "root-ca-file")
	})
	l.step("one that runs no controllers", func() {
		n.write(operatorsDropIn, noControllers)
		contains(t, n.exits(1, "rke2-steward restart"), operatorsDropIn+":3: error: with the new config, Deployments get no pods", "--accept")
		n.sh("rm " + operatorsDropIn)
	})
	l.step("an API server that exits after it has loaded its plugins", func() {
		n.write("/root/draft.yaml", "podSecurity: {enforce: baseline}\n"+lateExit)
		contains(t, n.exits(1, "rke2-steward apply -f /root/draft.yaml"), "/root/draft.yaml:3: error: the node's own kube-apiserver refuses", fatalWords)
	})
	equal(t, "RKE2's invocation", n.invocation(), invocation)
	n.eventually(twinIsGone)
}

func TestTwinOnTheOldestRelease(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Kubernetes: "1.25"})
	l.server(1).awaitEveryComponent()
	l.twinStopsLateFaults(l.server(1))
}

// awaitTwin returns the PID of the twin's controller manager, which is the last to start.
func (n node) awaitTwin() string {
	const pid = "systemctl show -P MainPID '*rehearsal-*-kube-controller-manager.service' | grep '^[1-9]'"
	n.eventually(pid)
	return strings.TrimSpace(n.sh(pid))
}

func TestTwin(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) { l.server(1).awaitEveryComponent() })

	l.story("it reaches nothing, writes nothing to the cluster, and ends with its parent", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(operatorsDropIn, noControllers) // so that it runs for a while
		n.sh("systemd-run --unit=checker rke2-steward check")
		pid := n.awaitTwin()
		equal(t, "its interfaces with an address", n.sh("nsenter -t "+pid+" -n ip -o address | awk '{print $2}' | sort -u"), "lo\n")
		contains(t, n.exits(1, "touch /proc/"+pid+"/root/var/lib/rancher/rke2/server/written"), "Read-only")
		n.sh("systemctl kill --signal=KILL --kill-who=main checker; systemctl reset-failed; rm " + operatorsDropIn)
		n.sh("timeout 20 sh -c " + strconv.Quote("while [ -e /proc/"+pid+" ]; do sleep 0.2; done"))
		n.eventually(twinIsGone)
		lacks(t, n.sh("kubectl get namespaces,nodes -o name"), "twin")
	})
	l.story("what lies outside it is named, and refuses nothing", func(l lab) {
		t, n := l.t, l.server(1)
		n.write("/etc/outside/kms.yaml", `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources: [{resources: [secrets], providers: [{kms: {apiVersion: v2, name: kms, endpoint: "unix:///run/kms.sock"}}, {identity: {}}]}]
`)
		n.write("/etc/outside/hook.yaml", `apiVersion: v1
kind: Config
current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
`)
		n.write("/root/draft.yaml", "admission:\n  configure:\n    ImagePolicyWebhook: {imagePolicy: {kubeConfigFile: /etc/outside/hook.yaml}}\n")
		n.write(operatorsDropIn, "kube-apiserver-arg+: [encryption-provider-config=/etc/outside/kms.yaml, 'authorization-mode=Webhook,Node,RBAC',\n"+
			"  authorization-webhook-config-file=/etc/outside/hook.yaml]\n")
		// The plan needs an acceptance for the authorizer, and is rehearsed all the same.
		contains(t, n.exits(1, "rke2-steward plan -f /root/draft.yaml"), "Rehearsal passed", "a twin of the control plane passes",
			"it cannot try the KMS, the authorization webhook, the plugin ImagePolicyWebhook")
		n.sh("rm " + operatorsDropIn)
	})
	l.story("it does not start where memory is short", func(l lab) {
		t, n := l.t, l.server(1)
		n.write("/root/draft.yaml", pinned)
		n.write("/root/meminfo", "MemTotal: 4000000 kB\nMemAvailable: 409600 kB\n")
		contains(t, n.sh("unshare -m sh -c 'mount --bind /root/meminfo /proc/meminfo; rke2-steward plan -f /root/draft.yaml'"),
			"no twin was started, since it may take 768 MiB of memory, and 400 MiB are free", "RKE2 would restart")
	})
	l.story("a change that takes the pods' logs away is rolled back", func(l lab) {
		t, n := l.t, l.server(1)
		n.eventually("kubectl logs -n kube-system kube-scheduler-server-1 --tail=1")
		n.write("/root/draft.yaml", "apiServer: {args: {kubelet-preferred-address-types: ExternalIP}}\n")
		contains(t, n.patiently().exits(1, "rke2-steward apply -f /root/draft.yaml"), "`kubectl logs` worked before the change", "no preferred addresses")
		n.eventually("kubectl logs -n kube-system kube-scheduler-server-1 --tail=1")
		n.sh("rm " + policyPath)
	})
}

func TestFaultsThatOnlyTheLiveNodeShows(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		n := l.server(1)
		n.save("waive: {settings-conflict: a test, rehearsal-failed: a test}\n")
		n.awaitEveryComponent()
		n.await("live")
	})

	l.story("a scheduler that the kubelet cannot probe", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(operatorsDropIn, "kube-scheduler-arg+: [bind-address="+n.address()+"]\n")
		contains(t, n.exits(1, "rke2-steward restart"), "the kubelet probes the scheduler at localhost:10259", "was rolled back")
	})
	l.story("a kubelet that reserves more than there is", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(operatorsDropIn, "kubelet-arg+: [system-reserved=cpu=500]\n")
		contains(t, n.exits(1, "rke2-steward restart"), "the kubelet exited: ", "reservation", "was rolled back")
	})
}

func (n node) address() string {
	return strings.TrimSpace(n.sh("kubectl get node " + n.Name + ` -o jsonpath='{.status.addresses[?(@.type=="InternalIP")].address}'`))
}

func TestAManagerThatExitsOnceItLeads(t *testing.T) {
	l := up(t, rig.Options{Servers: 3})
	l.setUp(func(l lab) {
		for _, n := range l.servers(3) {
			n.save(twinWaived)
		}
		for _, n := range l.servers(3) {
			n.awaitEveryComponent()
			n.await("live")
		}
	})

	l.story("on a stand-by it passes its proof, and is rolled back in its probation", func(l lab) {
		t, n := l.t, l.server(3)
		others := []node{l.server(1), l.server(2)}
		lacks(t, n.sh("kubectl get lease -n kube-system kube-controller-manager"), n.Name)
		n.write(operatorsDropIn, lateManagerExit)
		contains(t, n.sh("rke2-steward restart; rke2-steward status"), "On probation", "still rolls the change back, until")

		for _, other := range others {
			other.sh("kill -STOP $(pidof kube-controller-manager)")
		}
		n.patiently().eventually("! test -e " + operatorsDropIn)
		for _, other := range others {
			other.sh("kill -CONT $(pidof kube-controller-manager)")
		}
		n.await("live", "rolled-back", "after the proof, the controller manager exited")
	})
	l.story("a restart of all servers fails, and the cluster keeps its controllers", func(l lab) {
		t, first := l.t, l.server(1)
		for _, n := range l.servers(3) {
			n.await("live")
			n.write(operatorsDropIn, lateManagerExit)
		}
		contains(t, first.patiently().exits(1, "rke2-steward restart --cluster"), " failed", "the controller manager exited")
		first.sh("kubectl create deployment web --image=web --replicas=0")
		first.patiently().eventually("kubectl get replicasets -o name | grep web")
	})
}
