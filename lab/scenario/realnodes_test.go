package scenario_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const withKubeconfig = pinned + "admission:\n  configure:\n    ValidatingAdmissionWebhook: {kubeConfigFile: /etc/hooks/kubeconfig}\n"

// hookFiles are what withKubeconfig names.
var hookFiles = map[string]string{
	"/etc/hooks/kubeconfig": "apiVersion: v1\nkind: Config\nusers:\n- name: '*'\n  user: {tokenFile: token}\n",
	"/etc/hooks/token":      "planted-secret",
}

// mainScenario takes a node through the steward's main job, and leaves it live on the policy.
func (l lab) mainScenario(n node, policy string) {
	l.policyGoesLive(n, policy)
	l.fatalChangeIsRolledBack(n, policy)
}

func (l lab) policyGoesLive(n node, policy string) {
	n.sh("kubectl create namespace test")
	l.step("a policy is saved, rehearsed, made live and proven", func() {
		n.save(policy)
		equal(l.t, "the rehearsal", n.await("live").Rehearsal.Result, "passed")
		contains(l.t, n.sh("rke2-steward status --verify"), "is verified")
		contains(l.t, n.sh("rke2-steward check"), "0 errors, 0 warnings")
		n.enforcesPinned()
	})
}

// withFatal adds the fatal change to a policy that may have waivers of its own.
func withFatal(policy string) string {
	before, waivers, hasWaivers := strings.Cut(policy, "waive: {")
	if !hasWaivers {
		return policy + fatal
	}
	return before + lateExit + "waive: {rehearsal-failed: a test, " + waivers
}

func (l lab) fatalChangeIsRolledBack(n node, policy string) {
	l.step("a fatal change is rolled back", func() {
		config := n.sh("cat " + configPath)
		n.save(withFatal(policy))
		equal(l.t, "the rehearsal", n.await("held", fatalWords).Rehearsal.Result, "failed")
		equal(l.t, "config.yaml", n.sh("cat "+configPath), config)
		n.enforcesPinned()
		n.save(policy)
		n.await("live")
	})
}

func TestIPv6Nodes(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Workers: 1, IPv6: true, Files: map[string]string{
		"/etc/rancher/rke2/registries.yaml": "mirrors:\n  localhost:5000: {endpoint: ['http://localhost:5000']}\n",
	}})
	const policy = pinned + "registries: {mirrors: {docker.io: {endpoint: 'https://cache.example.test'}}}\n"
	l.story("the main job", func(l lab) { l.mainScenario(l.server(1), policy) })

	l.story("a worker reaches the cluster, and a registry that is its own mirror needs no hosts.toml", func(l lab) {
		t := l.t
		worker := l.worker(1)
		worker.save(policy)
		worker.await("live")
		equal(t, "the hosts files", worker.sh("ls /var/lib/rancher/rke2/agent/etc/containerd/certs.d"), "docker.io\n")
		contains(t, worker.sh("rke2-steward status --verify"), "hosts.toml for docker.io is as the policy says")
	})
}

func TestKubeconfigOnReleaseThatMountsOnlyFolders(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Kubernetes: "1.25", Files: hookFiles})
	l.story("a policy with a kubeconfig goes live", func(l lab) { l.policyGoesLive(l.server(1), withKubeconfig) })

	l.story("a kubelet that has no folder of drop-ins is rehearsed too", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(operatorsDropIn, badValues[0].items)
		contains(t, n.exits(1, "rke2-steward check"), "the node's own kubelet refuses", badValues[0].words)
		n.sh("rm " + operatorsDropIn)
	})
}

func TestHardenedNodeOnCgroupV2(t *testing.T) {
	// The Node gets another address than etcd listens on, as a cloud provider may give it.
	files := maps.Clone(hookFiles)
	files["/etc/systemd/system/rke2-server.service.d/address.conf"] = "[Service]\nExecStartPre=-/bin/ip addr add 192.0.2.77/24 dev eth0\n"
	// On 1.31.4, our folder would be given the type of the operator's file.
	l := up(t, rig.Options{Servers: 1, Kubernetes: "1.31", CgroupV2: true, Files: files, Config: `
kubelet-arg: node-ip=192.0.2.77
kube-apiserver-extra-mount: /etc/hostname:/etc/name:ro
kube-apiserver-arg: [api-audiences+=sts.example.test, service-account-issuer-=https://oidc.example.test]
`})
	l.setUp(func(l lab) {
		t, n := l.t, l.server(1)
		equal(t, "the cgroup file system", n.sh("stat -fc %T /sys/fs/cgroup"), "cgroup2fs\n")
		contains(t, n.sh("kubectl get nodes -o wide"), "192.0.2.77")
		// Before Linux 5.8 the daemon's /proc has the host's options. Here it has its own.
		n.sh("nsenter -m -t $(systemctl show -p MainPID --value rke2-steward) mount -o remount,hidepid=2,gid=4242 /proc")
	})
	l.story("the main job", func(l lab) { l.mainScenario(l.server(1), withKubeconfig) })
	const draft = withKubeconfig + "apiServer: {args: {event-ttl: 2h}}\n"

	l.story("the rehearsal runs a labelled copy where SELinux says that it enforces", func(l lab) {
		t, n := l.t, l.server(1)
		n.write("/root/draft.yaml", draft)
		const plan = `unshare -m sh -ec 'mount -t tmpfs tmpfs /sys/fs; mkdir /sys/fs/selinux; echo 1 >/sys/fs/selinux/enforce
			rke2-steward plan -f /root/draft.yaml'`
		contains(t, n.sh(plan), "Rehearsal passed")
		n.sh("mount -t tmpfs -o noexec tmpfs /run/rke2-steward")
		contains(t, n.sh(plan), "rehearsal-unavailable", "SELinux is enforcing", "noexec")
		n.sh("umount /run/rke2-steward")
	})
	l.story("a proxy in the operator's shell does not come between the steward and etcd", func(l lab) {
		t, n := l.t, l.server(1)
		n.write("/root/draft.yaml", draft)
		planned := n.sh("HTTPS_PROXY=http://127.0.0.1:1 rke2-steward plan -f /root/draft.yaml")
		contains(t, planned, "RKE2 would restart")
		lacks(t, planned, "would wait")
	})
}
