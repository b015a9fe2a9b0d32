package scenario_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	day     = 24 * time.Hour
	renews  = "restart: {renewCertificates: true}\n"
	dataDir = "/var/lib/rancher/rke2/"
)

// age leaves some of the node's leaves a span of time. With no names it takes them all.
func (n node) age(left time.Duration, names ...string) {
	n.t.Helper()
	for path := range strings.FieldsSeq(n.sh("find " + dataDir + "agent " + dataDir + "server/tls -maxdepth 2 -name '*.crt' ! -name '*-ca.crt' ! -name service.crt 2>/dev/null || true")) {
		if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(path, "/"+name+".crt") }) {
			must(n.t, n.Redate(n.t.Context(), path, time.Now().Add(left)))
		}
	}
}

// hasDaysLeft goes by openssl, and fails for a certificate on the disk that has fewer.
func (n node) hasDaysLeft(days string) {
	n.t.Helper()
	n.sh("for file in " + dataDir + "agent/*.crt $(find " + dataDir + "server/tls -name '*.crt' 2>/dev/null); do echo $file; openssl x509 -noout -checkend $((" + days + "*86400)) -in $file; done")
}

func TestCertificatesAreRenewedInTurn(t *testing.T) {
	l := up(t, rig.Options{Servers: 3, Workers: 1})
	all := slices.Concat(l.servers(3), l.workers(1))
	l.server(1).sh("kubectl create namespace test")
	invocations := func() (ids []string) {
		for _, n := range all {
			ids = append(ids, n.invocation())
		}
		return ids
	}
	before := invocations()

	l.step("with 200 days left nothing restarts", func() {
		for _, n := range all {
			n.age(200 * day)
		}
		all.save(renews)
		all.awaitLive()
		// Each daemon answers a roll call only after a pass over its files.
		all[0].sh("rke2-steward status --cluster --wait")
		equal(t, "nothing has restarted", slices.Equal(invocations(), before), true)
		contains(t, all[0].sh("rke2-steward status"), "in 200 days")
	})

	l.step("with 20 days left each node restarts once, and one at a time", func() {
		all[0].sh("rke2-steward pause --cluster")
		for _, n := range all {
			n.age(20 * day)
			n.sh("touch " + policyPath)
			n.await("waiting", "a restart is to renew the certificates", "certificate-expiring")
		}
		l.servers(3).watch(t, func() {
			all[0].sh("rke2-steward resume --cluster")
			all.awaitLive()
		})
		all[0].sh("rke2-steward status --cluster --wait")

		var ends []time.Time
		for _, n := range all {
			equal(t, n.Name+"'s restarts", n.restarts(), 1)
			n.hasDaysLeft("364")
			last := n.status().Last
			contains(t, last.Detail, "certificates were renewed")
			lacks(t, last.Detail+n.status().raw, "has not renewed", "certificate-")
			ends = append(ends, last.Time)
		}
		for _, n := range all {
			began := n.startedAt()
			isOverlapping := func(end time.Time) bool { return end.After(began) && end.Before(n.status().Last.Time) }
			equal(t, "another node's change has ended during "+n.Name+"'s", slices.ContainsFunc(ends, isOverlapping), false)
		}
		equal(t, "the worker came last", slices.MaxFunc(ends, time.Time.Compare), ends[3])
		contains(t, all[0].status().Last.Detail, "rke2.yaml has a new certificate")
	})
}

// startedAt is when systemd last started RKE2.
func (n node) startedAt() time.Time {
	text := n.sh(`date -Ins -d "$(systemctl show --value --timestamp=us -p ExecMainStartTimestamp rke2-server rke2-agent | grep .)"`)
	moment, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(text))
	must(n.t, err)
	return moment
}

func TestCertificatesOfOneServer(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) { l.server(1).await("no-policy", `"result": "works"`) })

	l.story("a certificate that is served is judged, though its file is good", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(configPath+".d/own-certificate.yaml", "kubelet-arg+: [tls-cert-file=/root/own.crt, tls-private-key-file=/root/own.key]\n")
		n.sh("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=own -days 3 -out /root/own.crt -keyout /root/own.key; systemctl restart rke2-server")
		n.eventually("rke2-steward check | grep 'served as serving-kubelet'")
		contains(t, n.sh("rke2-steward check"), "in 3 days; no restart renews it", "not from RKE2's CA")
		n.sh("rm " + configPath + ".d/own-certificate.yaml; systemctl restart rke2-server")
		n.await("no-policy", `"result": "works"`)
	})

	l.story("files that RKE2 no longer uses are passed over", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("cp " + dataDir + "agent/client-kube-proxy.crt " + dataDir + "server/tls/")
		must(t, n.Redate(t.Context(), dataDir+"server/tls/client-kube-proxy.crt", time.Now().Add(-day)))
		contains(t, n.sh("rke2-steward check"), "0 errors, 0 warnings")
		n.sh("rm " + dataDir + "server/tls/client-kube-proxy.crt")
	})

	l.story("one command brings back a server whose certificates have expired", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("kubectl create namespace test")
		n.save(pinned)
		n.await("live")
		n.age(-time.Hour)
		// Connections that are open outlast a certificate. These are made anew, as they would be after a while.
		n.sh("pkill -9 -x kube-apiserver; pkill -9 -x kubelet; pkill -9 -x kube-controller; pkill -9 -x kube-scheduler")
		n.await("broken", "certificate-expired")
		contains(t, n.exits(1, "rke2-steward status"), "Next: `rke2-steward restart` renews")

		output := n.sh("rke2-steward restart")
		contains(t, output, "certificates had expired", "certificates were renewed", "replace each copy of it")
		n.hasDaysLeft("364")
		n.await("live")
		n.enforcesPinned()
	})
}
