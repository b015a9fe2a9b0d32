package scenario_test

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// unguarded lets a bad value get as far as the restart, as one does that no rule and no rehearsal knows.
const unguarded = "waive: {flag-unknown: a test, invalid-value: a test, rehearsal-failed: a test}\n"

func TestEveryComponentIsProven(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Workers: 1})
	var config string
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace test")
		n.save(pinned + unguarded)
		l.worker(1).save(pinned + unguarded)
		n.await("live")
		l.worker(1).await("live")
		config = n.sh("cat " + configPath)
	})

	l.story("the proof names each one", func(l lab) {
		t, n := l.t, l.server(1)
		worker := l.worker(1)
		contains(t, n.sh("rke2-steward status --verify"),
			"the controller manager is healthy", "the scheduler is healthy", "kube-proxy is healthy", "the etcd member is healthy", "is verified")
		contains(t, worker.sh("rke2-steward status --verify"), "kube-proxy is healthy")
	})
	l.story("a restart that breaks the controller manager is rolled back, in its own words", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(configPath, "kube-controller-manager-arg: [terminated-pod-gc-treshold=10]\n"+config)
		output := n.exits(1, "rke2-steward restart")
		contains(t, output, "the controller manager exited: unknown flag: --terminated-pod-gc-treshold", "The change failed, and was rolled back.")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
	})
	l.story("a restart that breaks etcd is rolled back, in its own words", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(configPath, "etcd-arg: [heartbeat-interval=9000]\n"+config)
		contains(t, n.exits(1, "rke2-steward restart"), "etcd exited: ", "heartbeat-interval", "was rolled back")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
	})
	l.story("a worker whose kube-proxy breaks says what failed, and where the edit is kept", func(l lab) {
		t := l.t
		worker := l.worker(1)
		worker.sh("echo 'kube-proxy-arg: [proxy-moed=ipvs]' >>" + configPath)
		output := worker.exits(1, "rke2-steward restart")
		contains(t, output, "kube-proxy exited: unknown flag: --proxy-moed", "kept in /var/lib/rke2-steward/saved/", "was rolled back")
		lacks(t, output, "is live")
	})
	l.story("a scheduler that someone else's restart broke makes the node broken, and a person's restart may fix it", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(configPath, "kube-scheduler-arg: [leader-elekt=true]\n"+config)
		n.patiently().sh("systemctl restart rke2-server") // The node is broken before the start has ended.
		n.await("broken", "the scheduler exited: unknown flag: --leader-elekt")
		lacks(t, n.exits(1, "rke2-steward status --verify"), "is verified")
		n.eventually("rke2-steward status --cluster | grep -E 'broken +the scheduler exited'")

		n.write(configPath, "kube-scheduler-arg: [v=1]\n"+config)
		contains(t, n.sh("rke2-steward restart --verbose"), "the scheduler is healthy", "is live.")
	})
}

func TestNamedFilesAndHandEditedFlags(t *testing.T) {
	const (
		authnPath = "/etc/auth/authn.yaml"
		authn     = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\nanonymous: {enabled: false}\njwt: []\n"
		issuer    = "jwt: [{issuer: {url: 'https://id.example.test', audiences: [a]}, claimMappings: {username: {expression: 'claims.sub +'}}}]\n"
		authzPath = "/etc/auth/authz.yaml"
		authz     = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthorizationConfiguration\nauthorizers: [{type: Node, name: node}, {type: RBAC, name: rbac}]\n"
		auditPath = "/etc/auth/audit.yaml"
		audit     = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [delete]}]\n"
		policy    = pinned + "restart: {mode: manual}\napiServer:\n  args:\n    authentication-config: " + authnPath + "\n    authorization-config: " + authzPath +
			"\n    audit-policy-file: " + auditPath + "\n    audit-log-path: '-'\n"
	)
	l := up(t, rig.Options{Servers: 1, Files: map[string]string{authnPath: authn, authzPath: authz, auditPath: audit, "/root/policy.yaml": policy}})
	l.setUp(func(l lab) {
		l.server(1).sh("kubectl create namespace test; rke2-steward apply --accept -f /root/policy.yaml")
	})

	l.story("an edit that would stop the API server is pending, and its own rehearsal refuses it", func(l lab) {
		t, n := l.t, l.server(1)
		invocation := n.invocation()
		equal(t, "the rehearsal", n.await("live").Rehearsal.Result, "passed")
		n.write(authnPath, strings.Replace(authn, "jwt: []\n", issuer, 1))
		equal(t, "the rehearsal", n.await("live", "restart pending: "+authnPath).Rehearsal.Result, "")
		lacks(t, n.sh("rke2-steward plan"), "Rehearsal passed")
		contains(t, n.exits(1, "rke2-steward restart"), "rehearsal-failed", authnPath+":4: error", "compilation failed")
		equal(t, "RKE2's invocation", n.invocation(), invocation)

		contains(t, n.sh("rke2-steward rollback --last"), "restores "+authnPath, "kept in /var/lib/rke2-steward/saved/")
		equal(t, "the file", n.sh("cat "+authnPath), authn)
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
	l.story("an edit that the API server reloads stops being pending, with no restart", func(l lab) {
		t, n := l.t, l.server(1)
		invocation := n.invocation()
		n.write("/root/edited", strings.Replace(authz, "{type: Node, name: node}, {type: RBAC, name: rbac}", "{type: RBAC, name: rbac}, {type: Node, name: node}", 1))
		n.sh("cat /root/edited >" + authzPath) // in place, since the pod has the file itself mounted
		n.patiently().eventually("journalctl -u rke2-steward | grep '" + authzPath + " has been loaded'")
		n.await("live", `"restartPending": false`)
		equal(t, "RKE2's invocation", n.invocation(), invocation)

		n.sh("rke2-steward rollback --last")
		equal(t, "the file", n.sh("cat "+authzPath), authz)
		n.patiently().eventually("kubectl get --raw /metrics | grep $(sha256sum <" + authzPath + " | cut -c1-64)")
	})
	l.story("an API server that the kubelet starts from an edited manifest is proven again", func(l lab) {
		n := l.server(1)
		n.sh(editOfAPIServer(`s/^\( *\)- --profiling=false/&\n\1- --disable-admission-plugins=PodSecurity/`))
		n.await("live", "hand-edited")
		n.sh("pkill -KILL -x kube-apiserver")
		n.await("live", "but not all of the policy is in force", "is admitted, and baseline:latest should refuse it")
	})
}
