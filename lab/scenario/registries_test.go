package scenario_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// registryFiles set up Debian's registry twice on one store: open on port 5000, and with a login on 5001.
func registryFiles(t *testing.T) map[string]string {
	cert, key, hash := tlsAndLogin(t)
	const config = "version: 0.1\nstorage: {filesystem: {rootdirectory: /srv/store}}\nhttp: {addr: ':%d', tls: {certificate: /srv/tls.crt, key: /srv/tls.key}}\n"
	return map[string]string{
		"/srv/tls.crt": cert, "/srv/tls.key": key, "/srv/htpasswd": "puller:" + hash + "\n",
		"/srv/open.yml":  fmt.Sprintf(config, 5000),
		"/srv/login.yml": fmt.Sprintf(config, 5001) + "auth: {htpasswd: {realm: lab, path: /srv/htpasswd}}\n",
	}
}

func TestRegistriesOnWorkers(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Workers: 3, Files: registryFiles(t)})
	l.setUp(func(l lab) {
		server := l.server(1)
		server.sh("systemd-run docker-registry serve /srv/open.yml; systemd-run docker-registry serve /srv/login.yml")
		server.eventually("ctr -a /run/k3s/containerd/containerd.sock -n k8s.io images push --skip-verify server-1:5000/app:1 docker.io/rancher/mirrored-pause:3.6")
	})
	pull := func(server node, pod, image, event string) {
		server.sh("kubectl run " + pod + " --image=" + image + ` --image-pull-policy=Always --overrides='{"spec":{"nodeName":"worker-1"}}'`)
		server.eventually("kubectl get events --field-selector involvedObject.name=" + pod + " | grep -E '" + event + "'")
		server.sh("kubectl delete pod --wait=false " + pod)
	}
	const skip = "registries:\n  configs:\n    server-1:5000: {tls: {insecure_skip_verify: true}}\n"

	l.story("insecure_skip_verify alone lets a worker pull, and nodes restart one after another", func(l lab) {
		t := l.t
		server, workers := l.server(1), l.workers(3)
		all := append(servers{server}, workers...)
		pull(server, "before", "server-1:5000/app:1", "x509")
		meanwhile(func() {
			var restarting []string
			for _, n := range slices.Concat(all, all) { // twice, so that one that ends between two looks does not count
				if n.journal().Phase != "" {
					restarting = append(restarting, n.Name)
				}
			}
			if len(restarting) > 3 {
				t.Errorf("at once: %v", restarting)
			}
		}, func() {
			all.saveAccepted(skip)
			all.awaitLive()
		})
		pull(server, "after", "server-1:5000/app:1", "Successfully pulled")
		server.eventually("rke2-steward status --cluster | grep ' worker ' | grep -c ' live ' | grep -x 3")
	})
	l.story("a CA file and a password let a worker pull, and the password shows in no output", func(l lab) {
		t, server, n := l.t, l.server(1), l.worker(1)
		const login = "registries:\n  configs:\n    server-1:5001: {tls: {ca_file: /srv/tls.crt}, auth: {username: puller, password: " + password + "}}\n"
		n.write("/root/wrong.yaml", strings.Replace(login, "puller", "stranger", 1))
		n.write("/root/login.yaml", login)
		output := n.exits(1, "rke2-steward check --online -f /root/wrong.yaml")
		contains(t, output, "registry-login-failed")
		output += n.sh("cd /root; rke2-steward check --online -f login.yaml; rke2-steward plan -f login.yaml; rke2-steward apply -f login.yaml")
		pull(server, "login", "server-1:5001/app:1", "Successfully pulled")
		output += n.sh("for c in status history explain check; do rke2-steward $c; rke2-steward $c -o json; done; journalctl -u rke2-steward; curl -s 127.0.0.1:9847/metrics")
		output += server.sh("kubectl get nodes,events,leases -A -o yaml; rke2-steward status --cluster")
		equal(t, "the password is shown", strings.Contains(output, password), false)
	})
	l.story("a restart that hangs is rolled back at its deadline, and halts the other workers", func(l lab) {
		server, workers := l.server(1), l.workers(3)
		for _, n := range workers {
			n.write("/usr/local/bin/hang", "file=$(sed -n 's/^private-registry: //p' "+configPath+"); ! grep -qs hangs \"$file\" || exec sleep infinity\n")
			n.write("/etc/systemd/system/rke2-agent.service.d/hang.conf", "[Service]\nExecStartPre=/bin/sh /usr/local/bin/hang\n")
			n.sh("systemctl daemon-reload")
		}
		workers.saveAccepted("registries: {mirrors: {hangs.example.test: {endpoint: server-1:5000}}}\nrestart: {timeout: 50s}\n")
		server.eventually("rke2-steward status --cluster -o json | grep -c 'reason.*this policy failed on worker-' | grep -x 2")
		server.eventually("rke2-steward status --cluster | grep -c ' held ' | grep -x 1 && rke2-steward status --cluster | grep 'within 50s'")
	})
}
