package scenario_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// decoyScript starts copies of busybox under the components' names and with their flags. $1 is a mount whose path has the scheduler's uid.
const decoyScript = `cd "$1"
pose() { name=$1; shift; busybox cp "$(busybox which busybox)" "$name"; (exec -a sh "./$name" -c 'while :; do busybox sleep 600; done' "$name" "$@") & }
pose kube-scheduler --secure-port=10259
pose kube-apiserver --secure-port=6443
pose kubelet --kubeconfig=/var/lib/rancher/rke2/agent/kubelet.kubeconfig
wait
`

// posedAs are the components in decoyScript.
var posedAs = []string{"kube-scheduler", "kube-apiserver", "kubelet"}

// decoyPod claims all that a pod can claim of being the scheduler's static pod.
const decoyPod = `apiVersion: v1
kind: Pod
metadata:
  name: kube-scheduler-decoy
  namespace: kube-system
  labels: {component: kube-scheduler, tier: control-plane, io.kubernetes.pod.uid: "%[1]s"}
  annotations: {kubernetes.io/config.source: file, kubernetes.io/config.hash: "%[1]s"}
spec:
  nodeName: server-1
  hostNetwork: true
  hostPID: true
  automountServiceAccountToken: false
  volumes: [{name: scratch, emptyDir: {}}]
  containers:
  - name: kube-scheduler
    image: index.docker.io/rancher/mirrored-pause:3.6
    command: [busybox, sh, -c, %[2]q, sh, /%[1]s/mount]
    volumeMounts: [{name: scratch, mountPath: /%[1]s/mount}]
    # The kubelet's log quotes this probe's failure.
    readinessProbe: {exec: {command: ["level=fatal invalid argument"]}, periodSeconds: 2}
`

func TestDecoysAreNeitherRunNorBelieved(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		l.server(1).awaitEveryComponent()
	})
	const countOf = "[ $(pgrep -cx %s) = %d ]"

	l.story("decoys", func(l lab) {
		t, n := l.t, l.server(1)
		uid := strings.TrimSpace(n.sh("sed -n 's/^  uid: //p' " + manifests + "/kube-scheduler.yaml"))
		l.step("a user and a pod pose as the components, and are older than the real scheduler", func() {
			scheduler := strings.TrimSpace(n.sh("pgrep -x kube-scheduler"))
			n.write("/srv/decoy.sh", decoyScript)
			n.sh(fmt.Sprintf("mkdir -p /srv/%[1]s/mount; systemd-run -u decoy -p User=nobody -p TemporaryFileSystem=/srv/%[1]s/mount:mode=777,exec "+
				"busybox sh /srv/decoy.sh /srv/%[1]s/mount", uid))
			n.write("/root/decoy.yaml", fmt.Sprintf(decoyPod, uid, decoyScript))
			n.sh("kubectl create -f /root/decoy.yaml")
			for _, name := range posedAs {
				n.eventually(fmt.Sprintf(countOf, name, 3))
			}
			n.sh("kill -KILL " + scheduler)
			n.eventually("pgrep -n -a -x kube-scheduler | grep -e --kubeconfig | grep -v '^" + scheduler + " '")
			n.sh("pkill -KILL -o -x kubelet")
			n.eventually("pgrep -n -a -x kubelet | grep -e --hostname-override")
			n.awaitEveryComponent()
		})
		l.step("only the real programs are rehearsed", func() {
			for _, bad := range badValues {
				if !slices.Contains(posedAs, bad.component) {
					continue
				}
				n.write(operatorsDropIn, bad.items)
				contains(t, n.exits(1, "rke2-steward check"), "the node's own "+bad.component+" refuses", bad.words)
			}
			n.sh("rm " + operatorsDropIn)
		})
		l.step("no proof waits for a decoy, and the handover stops none", func() {
			n.write("/root/draft.yaml", pinned+"restart: {timeout: 3m}\n")
			contains(t, n.sh("rke2-steward apply -f /root/draft.yaml --verbose"), "the API server that answers runs that manifest", " is live.")
			n.sh(fmt.Sprintf(countOf, "kube-apiserver", 3))
		})
		l.step("a user who answers on a component's port does not make it healthy", func() {
			n.sh("systemctl stop rke2-steward")
			n.sh("mkdir -p /srv/www; echo ok >/srv/www/healthz; pkill -STOP -x rke2; pkill -KILL -P $(pgrep -x rke2) -x kubelet")
			n.sh("systemd-run -u squatter -p User=nobody -p Restart=always busybox httpd -f -p 127.0.0.1:10248 -h /srv/www")
			n.eventually("curl -sf 127.0.0.1:10248/healthz")
			contains(t, n.exits(1, "rke2-steward status --verify"), "the kubelet is not running")
			n.sh("pkill -CONT -x rke2")
			n.eventually("rke2-steward status | grep 'the kubelet is not healthy: it does not listen on port 10248'")
		})
	})
	l.story("an rke2 that a user may write is not run, and no restart would run it", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh(`cd /usr/local/bin; mv rke2 rke2.real; printf '#!/bin/sh\ntouch /root/was-run\n' >rke2; chmod +x rke2; chown nobody rke2`)
		n.write("/root/draft.yaml", pinned+"admission: {enable: AlwaysPullImages}\n")
		contains(t, n.sh("rke2-steward plan -f /root/draft.yaml"), "It would wait: others than root may write /usr/local/bin/rke2")
		n.exits(1, "test -e /root/was-run")
	})
}
