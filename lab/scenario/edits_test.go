package scenario_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const manifests = "/var/lib/rancher/rke2/agent/pod-manifests"

// editOfAPIServer is a command that runs a sed script on the manifest. `sed -i` would write its
// temporary file among the manifests, where the kubelet may read the first half of it as a pod.
func editOfAPIServer(script string) string {
	const manifest, edited = manifests + "/kube-apiserver.yaml", manifests + "/../edited.yaml"
	return "sed '" + script + "' " + manifest + " >" + edited + "; mv " + edited + " " + manifest
}

func TestHandEdits(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		l.server(1).await("no-policy")
	})
	const everything = "cd /etc/rancher/rke2; find . ! -name steward.yaml | sort; cat config.yaml rke2-pss.yaml; " +
		"kubectl get namespaces,nodes -o jsonpath='{range .items[*]}{.metadata.labels}{.metadata.annotations}{end}'; " +
		"{ kubectl get namespaces -o yaml --show-managed-fields; kubectl get leases -n kube-system -o name; } >/root/objects; grep -c steward /root/objects || true"

	l.story("ten plain restarts raise no report", func(l lab) {
		t, n := l.t, l.server(1)
		for range 10 {
			n.sh("systemctl reset-failed; systemctl restart rke2-server") // past systemd's limit on starts
			n.await("no-policy")
		}
		lacks(t, n.sh("journalctl -u rke2-steward"), "hand edit", "hand-edit", "stray")
	})
	l.story("adopt and release", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("kubectl create namespace test")
		// A daemon with no policy says so on its Node, and `release` takes that away too.
		ownReport := regexp.MustCompile(`"rke2-steward/unmanaged":"\{.*?\}",`)
		original := ownReport.ReplaceAllString(n.sh(everything), "")

		l.step("an edit is reported, kept through the restart that wipes it, adopted, and then lasts", func() {
			n.sh("cp " + manifests + "/kube-scheduler.yaml " + manifests + "/old.bak")
			n.eventually("journalctl -u rke2-steward | grep 'old.bak is in the folder of static pods'")
			n.sh("rm " + manifests + "/old.bak")

			edited := n.sh("date +%s.%N; " + editOfAPIServer("s/plugins=NodeRestriction/plugins=NodeRestriction,AlwaysPullImages/"))
			const report = "journalctl -u rke2-steward -o short-unix | grep -m1 'enables AlwaysPullImages.*a copy is in'"
			n.eventually(report)
			from, _ := strconv.ParseFloat(strings.TrimSpace(edited), 64)
			to, _ := strconv.ParseFloat(strings.Fields(n.sh(report))[0], 64)
			t.Logf("  reported after %.2fs", to-from)
			n.eventually("curl -s 127.0.0.1:9847/metrics | grep -x 'rke2_steward_hand_edits 1'")
			n.sh("grep -r AlwaysPullImages /var/lib/rke2-steward/saved " + manifests + "/kube-apiserver.yaml")
			n.save("# Mine.\n" + pinned)
			n.eventually("rke2-steward status | grep hand-edit-would-be-lost")

			n.sh("rke2-steward pause; systemctl restart rke2-server")
			n.await("waiting", "RKE2 has dropped it since")
			contains(t, n.sh("rke2-steward adopt --write; rke2-steward resume"), "# Mine.", "enable: [AlwaysPullImages]")
			n.await("live")
			n.sh("systemctl restart rke2-server")
			equal(t, "findings", len(n.await("live").Findings), 0)
			contains(t, n.sh("kubectl run web --image=web:1 --dry-run=server -o yaml"), "imagePullPolicy: Always")
		})
		l.step("release leaves the files and the objects as they were, and the daemon puts nothing back", func() {
			contains(t, n.sh("rke2-steward release"), "Released.")
			n.save(pinned)
			n.sh("systemctl restart rke2-steward")
			n.eventually("systemctl status rke2-steward | grep 'Status: \"released'")
			equal(t, "the node and the cluster", n.sh(everything), original)
		})
	})
}

func TestAnsible(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Files: map[string]string{
		"/root/config.yaml.j2": "token: lab-join-token\nkube-apiserver-arg:\n  - event-ttl={{ ttl }}\n",
		"/root/play.yaml": `- hosts: localhost
  gather_facts: false
  vars: {ttl: 2h}
  tasks:
    - template: {src: config.yaml.j2, dest: ` + configPath + `}
      notify: restart
  handlers:
    - name: restart
      systemd: {name: rke2-server, state: restarted}
`}})
	n := l.server(1)
	n.sh("kubectl create namespace test")
	n.save(pinned)
	n.await("live")
	const play = "ansible-playbook /root/play.yaml </dev/null 2>&1 | cat"

	l.step("a play that overwrites config.yaml and restarts RKE2 is mended, and changes nothing the second time", func() {
		// With the daemon held up, RKE2 starts without the block, which is the harder case.
		contains(t, n.sh("systemctl stop rke2-steward; "+play+"; systemctl start rke2-steward"), "changed=2")
		n.eventually("journalctl -u rke2-steward | grep 'RKE2 was started without the block'")
		contains(t, n.await("live").BlockFile, "config.yaml.d/")
		n.enforcesPinned()
		contains(t, n.sh("pgrep -a kube-apiserver"), "--event-ttl=2h")

		invocation := n.invocation()
		contains(t, n.sh(play), "changed=0")
		n.await("live")
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
	l.step("our own files are put back with no restart", func() {
		invocation := n.invocation()
		n.sh("mv /etc/rancher/rke2/steward /etc/rancher/rke2/config.yaml.d /etc/rancher")
		n.eventually("ls /etc/rancher/rke2/steward/*/admission.yaml /etc/rancher/rke2/config.yaml.d/*.yaml")
		n.await("live")
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
}
