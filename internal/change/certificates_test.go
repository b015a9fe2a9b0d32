package change

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const renews = "restart: {renewCertificates: true}\n"

func (w *world) age(left time.Duration) {
	for _, m := range w.machines {
		m.age(left)
	}
}

func TestCertificatesThatAreDueAreRenewedOneNodeAtATime(t *testing.T) {
	w := liveEverywhere(t, 3, 1, renews)
	for _, left := range []time.Duration{200 * day, 119*day + time.Hour} {
		w.age(left)
		w.wait(20 * time.Minute)
		equal(t, fmt.Sprint("restarts with ", left, " left"), w.servers[0].restarts+w.workers[0].restarts, 0)
	}

	w.age(20 * day)
	equal(t, "the most that were down", w.mostDownUntil(w.machines, func() bool { return w.workers[0].restarts > 0 }), 1)
	equal(t, "the servers' restarts before the worker's", w.servers[0].restarts+w.servers[1].restarts+w.servers[2].restarts, 3)
	w.wait(time.Hour)
	for _, m := range w.machines {
		equal(t, m.name+"'s restarts", m.restarts, 1)
		contains(t, m.lastEvent().Detail, "were renewed, and last until 2027-03-02")
		equal(t, "the findings", len(m.status().Findings.With("warning")), 0)
	}
	contains(t, w.servers[0].lastEvent().Detail, "rke2.yaml has a new certificate")
}

func TestNothingIsRenewedUnlessThePolicySaysSo(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.age(20 * day)
	w.wait(time.Hour)
	equal(t, "restarts", m.restarts, 1)
	m.is("live", "certificate-expiring", "restart.renewCertificates: true", `"restartRenews":true`)
}

func TestARenewalWaitsForItsWindow(t *testing.T) {
	w, m := liveOn(t, "restart: {renewCertificates: true, windows: [Mon 14:00-15:00 UTC]}\n")
	m.age(20 * day)
	w.wait(time.Hour)
	m.is("waiting", "a restart is to renew the certificates, and the next window opens")
	w.wait(90 * time.Minute)
	equal(t, "restarts", m.restarts, 1)
}

func TestDatesThatHaveNotMovedAreNotTriedForAgain(t *testing.T) {
	w, m := liveOn(t, renews)
	m.keepsCertificates = true
	m.age(100 * day)
	w.wait(time.Hour)
	contains(t, m.lastEvent().Detail, "RKE2 has not renewed client-admin, serving-kube-apiserver")

	m.setClock(80 * day)
	m.stopDaemon()
	m.startDaemon()
	w.wait(time.Hour)
	equal(t, "restarts", m.restarts, 1)
	m.is("live", "certificate-not-renewed")

	m.keepsCertificates = false
	m.run(intent(store.Restart)).ends(Done)
	equal(t, "the finding lasts", m.status().Findings.Has("certificate-not-renewed"), false)
}

func TestCertificatesThatAreDueFromTheirFirstDayGetHalfOfTheirLife(t *testing.T) {
	w, m := liveOn(t, renews)
	m.lifetime = 30 * day
	m.age(20 * day)
	for _, step := range []struct {
		after    time.Duration
		restarts int
	}{{0, 1}, {14 * day, 1}, {2 * day, 2}} {
		m.setClock(step.after)
		w.wait(time.Hour)
		equal(t, "restarts", m.restarts, step.restarts)
	}
}

func TestAPersonsRestartRevivesANodeWhoseCertificatesHaveExpired(t *testing.T) {
	w := liveEverywhere(t, 1, 1, renews)
	w.age(-time.Hour)
	// A policy that comes meanwhile could not be previewed, and one with a mistake must not stand in the way.
	w.servers[0].save(renews + "podSecurity: {enforce: basline}\n")
	w.wait(time.Hour)
	for _, m := range w.machines {
		equal(t, "the daemon's restarts", m.restarts, 0)
		contains(t, string(encoded(m.status())), "certificate-expired")
		m.run(intent(store.Restart))
		equal(t, "restarts", m.restarts, 1)
		equal(t, "the outcome", m.lastEvent().Outcome, store.Live)
		contains(t, m.lastEvent().Detail, "certificates had expired, so these gates were skipped")
	}
}

func TestAServerThatStillServesWaitsForTheOthersThoughItCannotTakeTheLock(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	first := w.servers[0]
	first.issue(adminCertificate, -time.Hour)
	w.servers[1].powerOff()
	first.run(intent(store.Restart)).ends(Failed)
	equal(t, "restarts", first.restarts, 1)

	w.servers[1].powerOn()
	w.wait(time.Minute)
	first.run(intent(store.Restart)).ends(Done)
	equal(t, "restarts", first.restarts, 2)
}

func TestAWorkerWaitsForTheServersRenewal(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	w.servers[0].save("restart: {renewCertificates: true, windows: [Mon 14:00-15:00 UTC]}\n")
	w.workers[0].save(renews)
	w.settle()
	w.age(20 * day)
	w.wait(time.Hour)
	w.workers[0].is("waiting", "server server-1 goes first")
	w.wait(90 * time.Minute)
	equal(t, "the worker's restarts", w.workers[0].restarts, 1)
}

func TestNobodyRestartsIntoACertificateThatStopsTheStart(t *testing.T) {
	w, m := liveOn(t, renews)
	m.age(100 * day)
	m.disk.put(strings.Replace(adminCertificate, "admin", "supervisor", 1), []byte("garbage"))
	w.wait(time.Hour)
	m.answers(kube.StartFails, "client-supervisor.crt has no certificate")
	m.run(intent(store.Restart)).ends(Failed)
	equal(t, "restarts", m.restarts, 0)
}

func TestARenewalDoesNotLoadAnEditThatIsLikelyToDoHarm(t *testing.T) {
	w, m := liveOn(t, renews)
	m.edit("", "etcd-arg: [force-new-cluster=true]\n")
	m.age(20 * day)
	w.wait(time.Hour)
	m.is("refused", "a restart would also load your edit, after which force-new-cluster is on")
	m.answers(kube.StartHarms, "force-new-cluster")
	equal(t, "restarts", m.restarts, 0)

	m.edit("etcd-arg: [force-new-cluster=true]", "node-name: other")
	w.wait(time.Hour)
	m.answers(kube.StartUnknown, "a change of node-name")
	equal(t, "restarts", m.restarts, 0)
}
