package authn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

func parse(t *testing.T, text string) yamldoc.Node {
	t.Helper()
	doc, problems := yamldoc.Parse("p.yaml", []byte(text))
	if problems != nil {
		t.Fatal(problems)
	}
	return doc.Node
}

func flagsOf(items string) Flags {
	flags := Flags{}
	for item := range strings.FieldsSeq("issuer-url=https://i.test client-id=k8s " + items) {
		name, value, _ := strings.Cut(item, "=")
		flags["oidc-"+name] = append(flags["oidc-"+name], yamldoc.String(value, finding.Place{}))
	}
	return flags
}

func TestFlagsMapUsersAsTheyDidWhenTheyAreSaidAsAnAuthenticator(t *testing.T) {
	for items, want := range map[string]string{
		"":                                      "username-claim=sub username-prefix=https://i.test#",
		"username-claim=email":                  "username-claim=email username-prefix=-",
		"username-claim=name username-prefix=-": "username-claim=name username-prefix=-",
		"username-claim=email username-prefix=o: groups-claim=g":                      "groups-claim=g groups-prefix= username-claim=email username-prefix=o:",
		"groups-prefix=idle: username-prefix=x: username-prefix=y:":                   "username-claim=sub username-prefix=y:",
		"required-claim=a=x required-claim=a=b=c required-claim=d= username-prefix=-": "required-claim=a=b=c required-claim=d= username-claim=sub username-prefix=-",
	} {
		jwt := FromFlags(flagsOf(items))
		flags := ToFlags(jwt)
		var got []string
		for _, name := range slices.Sorted(maps.Keys(flags)) {
			for _, value := range flags[name] {
				if name != FlagIssuer && name != flagClientID && name != FlagAlgorithms {
					got = append(got, strings.TrimPrefix(name, "oidc-")+"="+value.Text)
				}
			}
		}
		if strings.Join(got, " ") != want || !ToFlags(FromFlags(flags)).Equal(flags) || JWTSchema().Check(jwt, "jwt") != nil {
			t.Errorf("%q gives %q, want %q", items, got, want)
		}
	}
}

func TestWhatFlagsCannotSayIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"[{issuer: {audiences: [a]}, claimValidationRules: [{claim: a, requiredValue: b}]}]": "",
		"[{}, {}]":                        "a second issuer",
		"[{issuer: {audiences: [a, b]}}]": "a second audience",
		"[{issuer: {discoveryURL: 'https://d.test'}}]":             "issuer.discoveryURL",
		"[{claimMappings: {groups: {expression: claims.g}}}]":      "claimMappings.groups.expression",
		"[{claimMappings: {uid: {claim: sub}}}]":                   "claimMappings.uid",
		"[{claimMappings: {extra: [{key: a}]}}]":                   "claimMappings.extra",
		"[{claimMappings: {username: {claim: sub, prefix: '-'}}}]": "a prefix that is only a dash",
		"[{userValidationRules: [{expression: 'true'}]}]":          "userValidationRules",
		"[{claimValidationRules: [{expression: 'true'}]}]":         "a claim validation rule that is not a plain claim with its requiredValue",
	} {
		if got, _ := BeyondFlags(parse(t, text)); got != want {
			t.Errorf("%s: %q, want %q", text, got, want)
		}
	}
}

func TestSystemClaims(t *testing.T) {
	for text, warnings := range map[string]int{
		`claimMappings: {username: {claim: sub, prefix: "oidc:"}}`:                                  0,
		`claimMappings: {username: {claim: email, prefix: ""}, groups: {claim: g, prefix: ""}}`:     2,
		`claimMappings: {groups: {claim: g, prefix: sys}}`:                                          1,
		`claimMappings: {groups: {claim: g, prefix: "system:oidc:"}}`:                               1,
		`claimMappings: {username: {expression: claims.sub}}`:                                       1,
		`claimMappings: {username: {expression: '"oidc:" + claims.sub'}}`:                           0,
		`claimMappings: {groups: {expression: 'claims.roles.split(",").map(r, "oidc:" + r)'}}`:      0,
		`claimMappings: {username: {expression: '"a" + claims.x == "ab" ? claims.sub : claims.y'}}`: 1,
		`{claimMappings: {username: {claim: sub, prefix: ""}, groups: {claim: g, prefix: ""}},
		  userValidationRules: [{expression: "!user.username.startsWith('system:')"}]}`: 1,
	} {
		if found := SystemClaims(parse(t, strings.ReplaceAll(text, "\t", ""))); len(found) != warnings {
			t.Errorf("%s: %v", text, found)
		}
	}
}

func TestRefusalsAreToldApart(t *testing.T) {
	const failed = "[invalid bearer token, oidc: "
	for words, want := range map[string]Cause{
		"invalid bearer token": UnknownIssuer,
		"[invalid bearer token, service account token has expired]":                                                        Expired,
		"[invalid bearer token, the webhook is down]":                                                                      Unexplained,
		failed + "authenticator not initialized]":                                                                          NoDiscovery,
		failed + `verify token: oidc: expected audience "a" got ["b"]]`:                                                    WrongAudience,
		failed + "verify token: oidc: token is expired (Token Expiry: 1970)]":                                              Expired,
		failed + "verify token: failed to verify signature: failed to verify id token signature]":                          BadSignature,
		failed + `verify token: failed to verify signature: fetching keys oidc: get keys failed: 503 Service Unavailable]`: NoKeys,
		failed + `verify token: failed to verify signature: fetching keys oidc: Get "u": dial tcp: connection refused]`:    Unreachable,
		failed + `verify token: failed to verify signature: fetching keys oidc: Get "u": x509: certificate has expired]`:   WrongCA,
		failed + `parse username claims "name": claim not present]`:                                                        WrongClaims,
		failed + "words of a later release]":                                                                               Unexplained,
	} {
		if got := Explain(words); got.Cause != want || got.Says() == "" || got.Fix() == "" {
			t.Errorf("%s: %s, want %s", words, got.Cause, want)
		}
	}
}

func TestTheLogTellsWhyEachIssuersDiscoveryFails(t *testing.T) {
	line := func(url, cause string) string {
		return fmt.Sprintf(`E0101 oidc.go:1] %sGet "%s/.well-known/openid-configuration": %s`, initializing, url, cause)
	}
	log := []string{
		line("https://a.test", "dial tcp 192.0.2.1:443: connect: connection refused"),
		line("https://a.test", "tls: failed to verify certificate: x509: certificate signed by unknown authority"),
		line("https://a.test/more", "dial tcp: lookup a.test: no such host"),
		initializing + `oidc: issuer did not match the issuer returned by provider, expected "https://b.test" got "https://b.test/"`,
		initializing + "404 Not Found: no such realm",
		"I0101 something else",
		"I0101 trace.go:1] user-agent:" + line("https://c.test", "x509: forged"),
	}
	for url, want := range map[string]Cause{"https://a.test": WrongCA, "https://a.test/more": Unreachable, "https://b.test": WrongName, "https://c.test": ""} {
		if got, _ := ExplainDiscovery(log, Issuer{URL: url}, false); got.Cause != want {
			t.Errorf("%s: %q, want %q", url, got.Cause, want)
		}
	}
	if got, _ := ExplainDiscovery(log, Issuer{URL: "https://c.test"}, true); got.Cause != NoDiscovery || !strings.Contains(got.Words, "404") {
		t.Errorf("the only issuer: %v", got)
	}
}

func TestTheCanaryIsRightInAllButItsSignature(t *testing.T) {
	now := time.Unix(1000, 0)
	claims, err := ClaimsOf(Canary(Issuer{URL: "https://i.test", Audience: `a"b`}, now))
	if err != nil || claims.Issuer != "https://i.test" || string(claims.Audience) != `"a\"b"` || claims.Expires <= 1000 {
		t.Errorf("%+v, %v", claims, err)
	}
	for _, token := range []string{"planted", "a.planted.c", "a.b.c.planted"} {
		if _, err := ClaimsOf(token); err == nil || strings.Contains(err.Error(), "planted") {
			t.Errorf("%s: %v", token, err)
		}
	}
}
