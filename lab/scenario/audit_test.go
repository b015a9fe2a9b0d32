package scenario_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const auditLog = "/var/lib/rancher/rke2/server/logs/audit.log"

var signOn = `authentication:
  jwt:
    - issuer: {url: "` + issuerURL + `", audiences: [kubernetes], certificateAuthorityFile: /etc/rancher/sso-ca.pem}
      claimMappings:
        username: {claim: name, prefix: "oidc:"}
        groups: {claim: groups, prefix: "oidc:"}
      claimValidationRules: [{claim: tenant, requiredValue: ours}]
`

func TestAuditAndSignOn(t *testing.T) {
	auditAndSignOn(up(t, rig.Options{Servers: 1}), "--authentication-config=")
}

func TestAuditAndSignOnOnTheOldest(t *testing.T) {
	auditAndSignOn(up(t, rig.Options{Servers: 1, Kubernetes: "1.25"}), "--oidc-issuer-url=")
}

type evidence struct {
	Verified          bool
	RKE2Version, Node string
	NotTested         []string
	Probes            []struct {
		Topic, Sent, AuditID, Received, Logged, Outcome, Shows string
		Controls                                               []string
	}
	raw string
}

func (n node) evidence() (e evidence) {
	n.t.Helper()
	e.raw = n.sh("rke2-steward status --verify -o json")
	must(n.t, json.Unmarshal([]byte(e.raw), &e))
	return e
}

func auditAndSignOn(l lab, flag string) {
	const level, metrics = "podSecurity: {audit: baseline}\n", "curl -s 127.0.0.1:9847/metrics"
	const audited = level + "audit: {preset: recommended}\n"

	l.story("auditing", func(l lab) {
		t, n := l.t, l.server(1)
		l.step("with no auditing, the evidence claims none", func() {
			n.await("no-policy")
			found := n.evidence()
			contains(t, strings.Join(found.NotTested, "\n"), "the API server has no audit policy", "single sign-on")
			lacks(t, found.raw, `"topic": "audit"`)
		})
		l.step("the preset goes live and is proven; a Secret's write is in the log, and its value is not", func() {
			n.save(audited)
			lacks(t, n.await("live").Reason, "but")
			const value = "planted-value-of-a-secret"
			n.sh("kubectl create secret generic payroll --from-literal=key=" + value + "; kubectl get secret payroll -o yaml >/dev/null")
			n.eventually("grep '\"verb\":\"create\"' " + auditLog + " | grep '\"name\":\"payroll\"' | grep '\"level\":\"Metadata\"'")
			n.exits(1, fmt.Sprintf("grep -e %s -e %s %s", value, base64.StdEncoding.EncodeToString([]byte(value)), auditLog))

			found := n.evidence()
			contains(t, found.raw, "a dry-run Secret with a random value is in the audit log at Metadata, and its value is not",
				"a dry-run ClusterRole is in the audit log at Request", `is marked in the audit log under baseline:latest`, "CIS 3.2.2", "STIG CNTR-R2-000060")
			contains(t, found.RKE2Version, "+rke2r")
			for _, probe := range found.Probes {
				if probe.AuditID != "" {
					isLogged := n.sh("grep -c "+probe.AuditID+" "+auditLog+" || true") != "0\n"
					equal(t, "whether the log has "+probe.Sent, isLogged, probe.Logged != "no event")
				}
			}
		})
	})
	l.story("single sign-on", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(audited)
		sso := newIssuer(l)
		testToken := func(status int, token string) string {
			n.write("/root/token", "Bearer "+token+"\r\n")
			output := n.exits(status, "rke2-steward test-token - </root/token")
			lacks(t, output, token)
			return output
		}

		l.step("single sign-on needs --accept, and a wrong CA is named and rolled back", func() {
			n.sh("cp /var/lib/rancher/rke2/server/tls/server-ca.crt /etc/rancher/sso-ca.pem")
			n.save(audited + signOn)
			n.await("refused", "auth-flag-changed")
			contains(t, n.exits(1, "rke2-steward apply --accept"), "the issuer's certificate is not trusted", "x509:")
			n.await("held")
		})
		l.step("a token logs in with its name and groups, and an anonymous request gets 401", func() {
			n.write("/etc/rancher/sso-ca.pem", strings.ReplaceAll(sso.ca(), "\n", "\r\n"))
			contains(t, n.sh("rke2-steward apply --accept --retry --verbose"), "reaches and trusts "+issuerURL, "an anonymous request is refused with 401")
			contains(t, n.sh("cat /var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml"), flag, "--anonymous-auth=false")
			token := sso.token(nil)
			contains(t, testToken(0, token), "oidc:ada", "oidc:ops, oidc:dev")
			n.sh("kubectl create clusterrolebinding ops --clusterrole=cluster-admin --group=oidc:ops")
			const curl = "curl -sk -o /dev/null -w '%{http_code}' https://127.0.0.1:6443/api/v1/namespaces/default"
			n.eventually(curl + " -H 'Authorization: Bearer " + token + "' | grep 200")
			equal(t, "an anonymous request", n.sh(curl), "401")
			n.eventually("grep '\"username\":\"oidc:ada\"' " + auditLog)
			n.exits(1, "grep -F "+token+" "+auditLog)
		})
		l.step("a token that does not log in is told why", func() {
			for cause, token := range map[string]string{
				"wrong-audience": sso.token(map[string]any{"aud": "dashboard"}),
				"expired":        sso.token(map[string]any{"exp": 1000}),
				"unknown-issuer": sso.token(map[string]any{"iss": issuerURL + "/"}),
				"wrong-claims":   sso.token(map[string]any{"tenant": "theirs"}),
				"bad-signature":  sso.token(nil) + "AAAA",
				"not-a-jwt":      "an-opaque-access-token",
			} {
				contains(t, testToken(1, token), "("+cause+")")
			}
		})
		l.step("an issuer that goes down is a finding and a metric, and rolls no other change back", func() {
			n.patiently().eventually(metrics + " | grep -x 'rke2_steward_issuer_up{.*} 1'")
			sso.stop()
			n.patiently().await("live", "issuer-unusable", "the issuer cannot be reached")
			n.exits(1, "rke2-steward status --verify")

			n.write("/root/stig.yaml", level+"audit: {preset: stig}\n"+signOn)
			contains(t, n.sh("rke2-steward plan -f /root/stig.yaml"), "If the audit log's disk fills, the API server refuses requests")
			contains(t, n.sh("rke2-steward apply -f /root/stig.yaml"), "the issuer cannot be reached")
			equal(t, "the outcome", n.await("live", "not proven", "connection refused").Last.Outcome, "live")
			n.patiently().eventually(metrics + " | grep -x 'rke2_steward_issuer_up{.*} 0'")

			sso.start()
			n.patiently().eventually(metrics + " | grep -x 'rke2_steward_issuer_up{.*} 1'")
			contains(t, n.evidence().raw, "a dry-run ClusterRole is in the audit log at RequestResponse", "TokenReview of a random token is in the audit log at Metadata")
			contains(t, n.sh(metrics), "rke2_steward_audit_log_free_bytes ")
		})
	})
	l.story("a log that another program has moved is noticed", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(audited)
		n.sh("mv " + auditLog + " " + auditLog + ".1; touch " + auditLog)
		n.await("live", "audit-events-lost", "not all of the policy is in force")
		contains(t, n.exits(1, "rke2-steward status --verify"), "audit events do not reach the log")
	})
}
