package policy

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

func TestMistakesInAuditAndAuthenticationAreNamed(t *testing.T) {
	const jwt = "authentication: {jwt: [{issuer: {url: 'https://i.test', "
	for text, want := range map[string]string{
		"audit: {preset: recommende}":                                       "did you mean recommended?",
		"audit: {log: {maxAge: 7}}":                                         "neither a preset nor rules",
		"audit: recommended":                                                "preset",
		"audit: {preset: stig, omitStages: RequestReceived}":                "the preset's to decide",
		"audit: {rules: [{level: None, user: [a]}]}":                        "did you mean users?",
		"audit: {preset: stig, log: {path: audit.log}}":                     "is not a path for the audit log",
		"audit: {preset: stig, log: {path: /var/log/}}":                     "is not a path for the audit log",
		"audit: {preset: stig, log: {maxAge: 30d}}":                         "must be a whole number",
		"audit: {preset: stig, log: {maxSize: 0}}":                          "cannot be 0",
		"audit: {preset: stig}\napiServer: {args: {audit-log-mode: batch}}": "is for the section audit",
		"authentication: {jwt: []}":                                         "has no issuer",
		"authentication: {jwt: [{}], anonymous: {enabled: true}}":           `"anonymous" is not a key`,
		jwt + "certificateAuthorityFile: ca.pem}}]}":                        "not an absolute path",
		jwt + "certificateAuthorityFile: /a, certificateAuthority: b}}]}":   "has both",
		jwt + "}}]}\napiServer: {args: {anonymous-auth: true}}":             "is for the section authentication",
	} {
		p, findings := Decode("p.yaml", []byte(text))
		if p != nil || len(findings) != 1 || !strings.Contains(findings[0].Message+"; "+findings[0].Fix, want) {
			t.Errorf("%q gives %v, want %q", text, findings, want)
		}
	}
}

func TestASectionsSpellingsAndItsStoredSourceMeanTheSame(t *testing.T) {
	const clean = `audit: {rules: [{level: Metadata, verbs: [get]}], omitManagedFields: true, log: {path: /var/log/a/audit.log, maxAge: 7}}
authentication: {jwt: [{issuer: {url: "https://i.test", audiences: ["123"]}, claimValidationRules: [{claim: verified, requiredValue: "true"}]}]}`
	const typed = `audit: {rules: {level: Metadata, verbs: get}, omitManagedFields: "yes", log: {path: /var/log//a/audit.log, maxAge: "7"}}
authentication: {jwt: {issuer: {url: " https://i.test ", audiences: 123}, claimValidationRules: {claim: verified, requiredValue: true}}}`
	p, _ := Decode("p.yaml", []byte(typed))
	if want := digestOf(t, clean); digestOf(t, typed) != want || digestOf(t, string(p.Source)) != want {
		t.Errorf("the source is %s", p.Source)
	}
	if digestOf(t, strings.Replace(clean, "maxAge: 7", "maxAge: 8", 1)) == digestOf(t, clean) {
		t.Error("another age has the same digest")
	}
}

func TestASectionsDigestIsUnderItsOneKey(t *testing.T) {
	for i, one := range Sections {
		if len(one.Keys) != 1 && !one.DigestsFlat {
			t.Errorf("section %d has %d keys, and a further one could change its digests", i, len(one.Keys))
		}
	}
}

func TestASecretIsMaskedInsideAListToo(t *testing.T) {
	doc, _ := yamldoc.Parse("", []byte("hooks: [{name: a, token: hunter22}]"))
	hook := withMasked(doc.Node, sets.New("token")).Get("hooks").Items[0]
	if hook.Get("token").Text != secret.Masked || hook.Get("name").Text != "a" {
		t.Errorf("it is stored as %s", hook.Bytes())
	}
	if given := doc.Get("hooks").Items[0].Get("token").Text; given != "hunter22" {
		t.Errorf("the policy's own token became %q", given)
	}
}
