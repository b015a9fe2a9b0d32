package render

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func flagsOf(result Result) string {
	return strings.Join(result.Parts.Flags(rke2.KubeAPIServer).Args(), " ")
}

func TestTheAuditLogKeepsWhatThePolicyDoesNotName(t *testing.T) {
	const usual = "--audit-policy-file=audit.yaml --audit-log-path=/srv/server/logs/audit.log --audit-log-maxage=30 --audit-log-maxbackup=10 --audit-log-maxsize=100"
	const own = "kube-apiserver-arg: [audit-log-path=/var/log/k/audit.log, audit-log-maxage=7]\n"
	for name, c := range map[string]struct {
		version               rke2.Version
		section, config, want string
	}{
		"with no auditing so far":     {rke2.Version{Minor: 34}, "{preset: recommended}", "", usual},
		"where RKE2 passes no path":   {rke2.Version{Minor: 25, Patch: 10}, "{preset: recommended}", "profile: cis-1.23\n", usual},
		"the STIG's mode":             {rke2.Version{Minor: 34}, "{preset: stig}", "", usual + " --audit-log-mode=blocking-strict"},
		"a log with no limits so far": {rke2.Version{Minor: 34}, "{preset: recommended}", "kube-apiserver-arg: [audit-policy-file=/p.yaml, audit-log-path=/l/audit.log]", "--audit-policy-file=audit.yaml --audit-log-path=/l/audit.log"},
		"a new log beside that":       {rke2.Version{Minor: 34}, "{preset: recommended, log: {path: /srv/server/logs/audit.log}}", "kube-apiserver-arg: [audit-policy-file=/p.yaml, audit-log-path=-]", usual},
		"over the operator's own log": {rke2.Version{Minor: 34}, "{preset: recommended, log: {maxAge: 90}}", own, strings.NewReplacer("/srv/server/logs", "/var/log/k", "=30", "=90").Replace(usual)},
	} {
		result, _ := renderedOn(t, c.version, "audit: "+c.section, files{"config.yaml": "data-dir: /srv\n" + c.config}, nil)
		if got := flagsOf(result); got != c.want || len(result.Findings) > 0 {
			t.Errorf("%s: %s, %v", name, got, result.Findings)
		}
	}
}

const signOn = `authentication: {jwt: [{issuer: {url: "https://i.test", audiences: [k8s], certificateAuthorityFile: /ca.pem},
  claimMappings: {username: {claim: email, prefix: ""}}}]}`

func TestSignOnIsAFileOrFlagsAndNeverLetsAnonymousIn(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("i.test", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	const asFile = "--anonymous-auth=false --authentication-config=authentication.yaml"
	const asFlags = "--anonymous-auth=false --oidc-ca-file=issuer-ca.pem --oidc-client-id=k8s --oidc-issuer-url=https://i.test " +
		"--oidc-signing-algs=RS256,RS384,RS512,ES256,ES384,ES512,PS256,PS384,PS512 --oidc-username-claim=email --oidc-username-prefix=-"
	const same = "kube-apiserver-arg: [oidc-issuer-url=https://i.test, oidc-client-id=k8s, oidc-username-claim=email, oidc-ca-file=/ca.pem"
	for name, c := range map[string]struct {
		minor                    int
		policy, config, ca, want string
	}{
		"a file":                        {30, signOn, "", string(certificate), asFile},
		"flags":                         {29, signOn, "", string(certificate), asFlags},
		"a CA from Windows, with a key": {34, signOn, "", "\xef\xbb\xbf" + strings.ReplaceAll(string(certificate)+string(key), "\n", "\r\n"), asFile},
		"beside the same flags":         {34, signOn, same + "]", string(certificate), asFlags},
		"beside other flags":            {34, signOn, same + ", oidc-groups-claim=g]", string(certificate), "sign-on-conflict"},
		"more than flags can say":       {29, strings.Replace(signOn, "[k8s]", "[k8s, web]", 1), "", string(certificate), "they cannot say a second audience"},
		"a CA that is none":             {34, signOn, "", string(key), "is not a certificate in PEM form"},
	} {
		result, _ := renderedOn(t, rke2.Version{Minor: c.minor}, c.policy, files{"config.yaml": c.config, "/ca.pem": c.ca}, nil)
		if result.Findings.HasErrors() {
			if !strings.Contains(fmt.Sprint(result.Findings), c.want) {
				t.Errorf("%s: %v", name, result.Findings)
			}
			continue
		}
		issuers := authn.Issuers(result.Deployment.Files["authentication.yaml"])
		if got := flagsOf(result); got != c.want || issuers[0].CA != string(certificate) {
			t.Errorf("%s: %s, with %v", name, got, issuers)
		}
	}
}
