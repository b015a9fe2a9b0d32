package change

import (
	"fmt"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func TestAKeyThatNothingJudgesOrNoRollbackUndoesNeedsAnAcceptance(t *testing.T) {
	const before = "rke2: {all: {etcd-snapshot-retention: 9%s}}\n"
	for keys, words := range map[string][]string{
		", tls-san: a.test, debug: true":           nil,
		", kubelet-arg: max-pods=4":                nil,
		", selinux: false":                         nil,
		", kubelet-arg: max-pods=2":                {"cluster-at-risk", "the kubelet has 3 pods"},
		", pause-image: a.test/pause:1":            {"cluster-at-risk", "pause-image changes from unset to a.test/pause:1"},
		", disable: rke2-ingress-nginx":            {"cannot-be-undone", "disable gains rke2-ingress-nginx"},
		", etcd-s3-retention: 3":                   {"cannot-be-undone", "falls from 9 to 3"},
		", etcd-s3-retention: 0":                   nil,
		", etcd-arg: heartbeat-interval=400":       nil,
		", etcd-arg: unsafe-no-fsync=true":         {"cluster-at-risk", "unsafe-no-fsync of etcd"},
		", kube-scheduler-arg: leader-elect=false": {"cluster-at-risk", "leader-elect of the scheduler"},
		", etcd-s3-skip-ssl-verify: true":          {"cluster-at-risk", "etcd-s3-skip-ssl-verify"},
		", kubelet-arg: 'eviction-hard=nodefs.available<15%,imagefs.available<100%,memory.available<1Gi'": nil,
		", kubelet-arg: 'eviction-hard=nodefs.available<85%'":                                             {"cluster-at-risk", "nodefs.available<85%, and this node is below"},
		", kubelet-arg: 'eviction-hard=memory.available<3Gi'":                                             {"cluster-at-risk", "memory.available<3Gi, and this node is below"},
		", etcd-snapshot-schedule-cron: '0 */6 * *'":                                                      {"cluster-at-risk", "with the policy, etcd-snapshot-schedule-cron is not a schedule"},
		", profile: cis":                        {"cannot-be-undone", "NetworkPolicies"},
		", kubelet-arg: anonymous-auth=true":    {"anonymous-auth"},
		", kubelet-arg: 'read-only-port=10255'": {"protection-lost"},
	} {
		t.Run(keys, func(t *testing.T) {
			w, m := liveOn(t, fmt.Sprintf(before, ""))
			m.edit("", "selinux: false\n")
			m.run(intent(store.Restart)).ends(Done)
			m.disk.put("/proc/meminfo", []byte("MemTotal: 8000000 kB\nMemFree: 9 kB\nMemAvailable: 2000000 kB\n"))
			for _, pod := range []string{"a", "b", "c"} {
				m.disk.put("/var/lib/kubelet/pods/"+pod+"/etc-hosts", nil)
			}
			m.save(fmt.Sprintf(before, keys))
			w.settle()
			if words != nil {
				equal(t, "the state", string(m.status().State), "refused")
				contains(t, fmt.Sprint(m.status().Findings), append(words, "steward.yaml:1")...)
				accepted := intent(store.Apply)
				accepted.Accept = true
				m.run(accepted).ends(Done)
			}
			m.is("live")
			equal(t, "restarts", m.restarts, 3)
		})
	}
}

func TestYourOwnMoveToCISNeedsAnAcceptanceAndAUmaskThatLetsEtcdIn(t *testing.T) {
	_, m := liveOn(t, pinned)
	m.edit("", "profile: cis\n")
	m.disk.put("/proc/100/status", []byte("Name:\trke2\nUmask:\t0077\nState:\tS\n"))
	refused := m.run(intent(store.Restart))
	refused.ends(Failed)
	contains(t, fmt.Sprint(refused.outcome.Status.Findings), "config.yaml:1", "cannot-be-undone", "RKE2's umask is 0077")

	m.disk.put("/proc/100/status", []byte("Name:\trke2\nUmask:\t0022\nState:\tS\n"))
	accepted := intent(store.Restart)
	accepted.Accept = true
	m.run(accepted).ends(Done)
}

func TestAFileThatAFlagOfThePolicyNamesIsAnInput(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.disk.put("/etc/scheduler.yaml", []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nclientConnection: {kubeconfig: /k}\n"))
	m.save(pinned + "rke2: {servers: {kube-scheduler-arg: [config=/etc/scheduler.yaml]}}\nwaive: {file-missing: a test}\n")
	w.settle()
	m.is("live")
	m.disk.put("/etc/scheduler.yaml", []byte(m.disk.text("/etc/scheduler.yaml")+"parallelism: 4\n"))
	equal(t, "a restart is pending", m.status().RestartPending, true)
}

func TestAReleaseThatWouldHaveSnapshotsDeletedNeedsAnAcceptance(t *testing.T) {
	_, m := liveOn(t, "rke2: {all: {etcd-snapshot-retention: 20}}\n")
	refused := m.run(intent(store.Release))
	refused.ends(Failed)
	contains(t, fmt.Sprint(refused.outcome.Status.Findings), "falls from 20 to 5")
	accepted := intent(store.Release)
	accepted.Accept = true
	m.run(accepted).ends(Done)
}
