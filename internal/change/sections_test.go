package change

import (
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

func TestWhatTheWatchFindsQualifiesLiveAndRestartsNothing(t *testing.T) {
	down := prove.IssuerState{URL: "https://i.test", Refusal: &authn.Refusal{Cause: authn.Unreachable}}
	for code, c := range map[finding.Code]struct {
		watched prove.Watched
		proof   status.ProofResult
	}{
		finding.IssuerUnusable:  {prove.Watched{Issuers: []prove.IssuerState{down}}, status.ProofInconclusive},
		finding.AuditEventsLost: {prove.Watched{AuditLoss: &prove.Doubt{Cause: "lost"}}, status.ProofFailed},
		finding.AuditLogSpace:   {prove.Watched{AuditLog: &prove.LogSpace{Free: 1, Needed: 2}}, status.ProofPassed},
	} {
		w := liveEverywhere(t, 1, 0, baseline)
		m := w.servers[0]
		m.watched = c.watched
		w.wait(10 * time.Minute)
		now := m.status()
		m.is("live")
		equal(t, "the proof", now.Proof.Result, c.proof)
		equal(t, "it is qualified", strings.Contains(now.Reason, ", but "), c.proof != status.ProofPassed)
		equal(t, "what is said of the other servers", now.Proof.SharedQualification(), "")
		equal(t, "it has the finding "+string(code), m.messagesOf(code) != "", true)
		equal(t, "restarts", m.restarts, 1)
	}
}

func TestABusyClusterDoesNotHaveTheIssuersAskedAtEveryPass(t *testing.T) {
	w := liveEverywhere(t, 1, 0, baseline)
	m := w.servers[0]
	before := m.watches
	for range 60 {
		w.api.changed()
		w.wait(time.Second)
	}
	if watches := m.watches - before; watches < 2 || watches > 4 {
		t.Errorf("%d looks in a minute", watches)
	}
}

func TestARollbackBringsNoCAThatNobodyHasAccepted(t *testing.T) {
	const signOn = `authentication: {jwt: [{issuer: {url: "https://i.test", audiences: [k8s], certificateAuthorityFile: /etc/ca.pem},
  claimMappings: {username: {claim: sub, prefix: "a:"}}}]}
`
	w := newWorld(t, 1, 1, 0)
	m := w.servers[0]
	putCA := func() {
		certificate, _, err := cert.GenerateSelfSignedCertKey("i.test", nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		m.disk.put("/etc/ca.pem", certificate)
	}
	putCA()
	m.disk.put("/etc/rancher/rke2/registries.yaml", []byte("configs: {r.test: {auth: {username: a, password: planted-password}}}\n"))
	accepting := intent(store.Apply)
	accepting.Accept = true
	for _, policy := range []string{signOn + mirror, signOn} {
		m.save(policy)
		m.run(accepting).ends(Done)
		w.settle()
	}
	accepted := m.state().Current.Files["authentication.yaml"]
	putCA()
	m.run(intent(store.Rollback))
	w.settle()
	equal(t, "the authentication in force", string(m.state().Current.Files["authentication.yaml"]), string(accepted))
}
