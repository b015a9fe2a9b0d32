package authn

import (
	"strings"
	"testing"
	"time"
)

func FuzzAnyTokenAndAnyRefusal(f *testing.F) {
	issuer := Issuer{URL: "https://id.test", Audience: "a"}
	f.Add(Canary(issuer, time.Unix(0, 0)))
	f.Add(`[invalid bearer token, oidc: verify token: oidc: expected audience "a" got ["b"]]`)
	f.Add(`oidc authenticator: initializing plugin: Get "https://id.test/.well-known/openid-configuration": x509: certificate signed by unknown authority`)
	f.Fuzz(func(t *testing.T, text string) {
		const longerThanAnyError = 60
		if _, err := ClaimsOf(text); err != nil && len(err.Error()) > longerThanAnyError {
			t.Errorf("the error quotes the token: %v", err)
		}
		if refusal := Explain(text); refusal.Cause == "" {
			t.Errorf("%q has no cause", text)
		}
		if refusal, isFound := ExplainDiscovery(strings.Split(text, "\n"), issuer, true); isFound && refusal.Cause == "" {
			t.Errorf("%q has no cause", text)
		}
	})
}
