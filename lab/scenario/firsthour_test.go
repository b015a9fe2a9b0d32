package scenario_test

import (
	"regexp"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// privilegedCronJob has no pod, so only its template shows what it needs.
const privilegedCronJob = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup, namespace: storage}, spec: {schedule: "0 0 29 2 *", jobTemplate: {spec:
 {template: {spec: {restartPolicy: Never, volumes: [{name: disks, hostPath: {path: /}}], containers: [{name: c, image: c}]}}}}}}`

func TestTheFirstHour(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Files: map[string]string{"/root/backup.yaml": privilegedCronJob}})
	var config string
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace storage; kubectl create -f /root/backup.yaml")
		n.await("no-policy")
		config = n.sh("cat " + configPath)
	})
	const privileged = "This server enforces now:\n  Pod Security  privileged, which refuses no pod (RKE2's default)\n"

	l.story("a bare node says that it enforces nothing, and edits that are not loaded do not change that", func(l lab) {
		t, n := l.t, l.server(1)
		contains(t, n.sh("rke2-steward check"), privileged, "Next: `rke2-steward init`")
		n.sh("cp /etc/rancher/rke2/rke2-pss.yaml /root; sed -i s/privileged/restricted/ /etc/rancher/rke2/rke2-pss.yaml")
		n.write(configPath, config+"kube-apiserver-arg: [enable-admission-plugins=AlwaysPullImages]\n")
		summary := n.sh("rke2-steward status | sed '/^$/q'")
		contains(t, summary, privileged)
		lacks(t, summary, "AlwaysPullImages")
		lacks(t, n.status().raw, "podsBreakingLevel")
		n.write(configPath, config)
		n.sh("cp /root/rke2-pss.yaml /etc/rancher/rke2")
	})
	l.story("from init to a bundle", func(l lab) {
		t, n := l.t, l.server(1)
		l.step("init gives a policy that goes live and breaks no workload, and a terminal shows the wait", func() {
			contains(t, n.sh("rke2-steward init"), "\n  enforce: baseline", `"storage": {podSecurity: privileged} # CronJob/backup needs it.`)
			n.exits(1, "test -e "+policyPath)
			n.sh("systemctl stop rke2-steward")
			contains(t, n.sh("rke2-steward init --write"), "the daemon is not running", "RKE2 restarts on this node", "It labels 1 namespace")
			shown := n.sh("TERM=xterm script --quiet --return --command 'rke2-steward apply' /dev/null </dev/null")
			contains(t, shown, "\x1b[32mrehearse", " is live.")
			equal(t, "a wait and its time are shown", regexp.MustCompile(`\[[1-9]\d*s\] (restarting|proving) policy \w+: \w`).MatchString(shown), true)
			n.sh("systemctl start rke2-steward")

			status := n.sh("TERM=xterm rke2-steward status --verify; rke2-steward status")
			contains(t, status, "is verified", "Pod Security  baseline ("+policyPath+":5)", "privileged in storage", "kube-system (added by the steward)")
			lacks(t, status, "\x1b")
			n.eventually("kubectl get serviceaccount -n storage default")
			n.sh("kubectl run root -n storage --image=c --privileged --dry-run=server")
			contains(t, n.exits(1, "kubectl run root --image=c --privileged --dry-run=server"), `violates PodSecurity "baseline:latest"`)
		})
		l.step("the fix for a label that someone has changed or removed works as it is shown", func() {
			before := n.fieldsOf("storage")
			// A stricter label is allowed, and so is no failure.
			for status, edit := range []string{0: "=baseline", 1: "-"} {
				n.label("storage", enforceLabel+edit)
				n.sh(regexp.MustCompile("`(kubectl [^`]+)`").FindStringSubmatch(n.exits(status, "rke2-steward status"))[1])
				n.eventually("kubectl get namespace storage --show-labels | grep enforce=privileged")
				lacks(t, n.sh("rke2-steward status"), "warning")
				equal(t, "the fields", n.fieldsOf("storage"), before)
			}
		})
		l.step("the journal knows an error from a note", func() {
			policy := n.sh("cat " + policyPath)
			n.save("podSecurity: {enforce: basline}\n")
			n.eventually("journalctl -u rke2-steward -p err | grep basline")
			contains(t, n.sh("journalctl -u rke2-steward -p info..info -o cat"), "level=info msg=started")
			lacks(t, n.sh("journalctl -u rke2-steward -p warning -o cat"), "level=info", "<3>")
			n.save(policy)
			n.await("live")
		})
		l.step("a rollback gives the node back as it was", func() {
			shown := n.sh("rke2-steward rollback --verbose")
			contains(t, shown, "with RKE2's own config", "namespace storage: remove")
			lacks(t, shown, `pod in "storage"`)
			contains(t, n.exits(1, "rke2-steward rollback"), "nothing further to go back to")
			equal(t, "config.yaml", n.sh("cat "+configPath), config)
			contains(t, n.sh("rke2-steward status"), privileged)
			n.sh("kubectl run root --image=c --privileged --dry-run=server")
		})
		l.step("with the API server down, nothing is said to be enforced, and a bundle has the cause and no token", func() {
			n.write(configPath, config+"kube-apiserver-arg: [no-such-flag=1]\n")
			n.sh("systemctl restart --no-block rke2-server")
			n.await("broken", "no-such-flag")
			// The API server from before the restart answers for a while after the new one has failed.
			n.eventually("! kubectl get --raw /livez")
			n.eventually("rke2-steward status --verbose | grep 'No API server was found running'")
			// The node is starting for a moment at each of the kubelet's tries.
			n.eventually(`cd /root; rm -rf b.tar.gz rke2-steward-bundle; rke2-steward bundle --file b.tar.gz >said; tar xf b.tar.gz
			grep '"state": "broken"' rke2-steward-bundle/status.json`)
			contains(t, n.sh("cat /root/said"), "left out: cluster.json")
			n.sh(`cd /root/rke2-steward-bundle; grep 'unknown flag: --no-such-flag' logs/kube-apiserver-*.log
			grep rollback history.json; grep 'up and running' logs/rke2.log; grep basline logs/rke2-steward.log; grep -i kubelet logs/kubelet.log`)
			n.exits(1, "grep -r lab-join-token /root/rke2-steward-bundle")
		})
	})
}
