package authn

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

// Cause is why the API server has refused a token. Its values are promised to users.
type Cause string

// The causes.
const (
	NotAJWT       Cause = "not-a-jwt"
	UnknownIssuer Cause = "unknown-issuer"
	Unreachable   Cause = "issuer-unreachable"
	WrongCA       Cause = "wrong-ca"
	WrongName     Cause = "wrong-issuer-name"
	NoDiscovery   Cause = "discovery-fails"
	NoKeys        Cause = "keys-unavailable"
	WrongAudience Cause = "wrong-audience"
	Expired       Cause = "expired"
	BadSignature  Cause = "bad-signature"
	WrongClaims   Cause = "wrong-claims"
	// Unexplained is for words that the steward does not know. They are no API, and may change.
	Unexplained Cause = "unexplained"
)

var wording = map[Cause]struct{ says, fix string }{
	NotAJWT:       {"it is not a JWT", "use the ID token, and nothing else of the issuer's answer"},
	UnknownIssuer: {"the API server does not know the issuer", "write issuer.url exactly as the tokens' iss claim has it"},
	Unreachable:   {"the issuer cannot be reached", "see that the issuer runs, and that its name resolves and its port is open from this node"},
	WrongCA:       {"the issuer's certificate is not trusted", "name its CA in issuer." + KeyCAFile + ", and see that the certificate is valid for that host"},
	WrongName:     {"the issuer calls itself by another URL", "write issuer.url exactly as its discovery document has it, also in a last slash"},
	NoDiscovery:   {"the API server cannot read the issuer's discovery document", "see that issuer.url, with /.well-known/openid-configuration after it, can be fetched from this node"},
	NoKeys:        {"the API server cannot fetch the issuer's keys", "see that the jwks_uri of its discovery document can be fetched from this node"},
	WrongAudience: {"the token is for another audience", "list the client's id under issuer.audiences, or get the token for a client that is listed"},
	Expired:       {"the token has expired", "get a new one, and compare the clocks of the issuer and this node"},
	BadSignature:  {"none of the keys that the issuer publishes fits the token's signature", "copy the whole ID token, not the access token; and see that the issuer's jwks_uri lists its keys"},
	WrongClaims:   {"the token's claims do not fit the mappings or the rules", "compare them with claimMappings and the validation rules"},
	Unexplained:   {"the API server refuses the token", "see the API server's own error, and its log"},
}

// Refusal is a cause, with the API server's own words.
type Refusal struct {
	Cause Cause  `json:"cause"`
	Words string `json:"detail"`
}

// Says puts the cause in words, the same each time.
func (r Refusal) Says() string { return wording[r.Cause].says }

// Fix says what to do about it.
func (r Refusal) Fix() string { return wording[r.Cause].fix }

// initializing begins the one line of the API server's log that says why an issuer's discovery fails.
const initializing = "oidc authenticator: initializing plugin: "

// Explain reads the error of a TokenReview.
func Explain(reviewError string) Refusal {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(reviewError, word) })
	}
	cause := Unexplained
	switch {
	case has("authenticator not initialized"):
		cause = NoDiscovery
	case has("expected audience"):
		cause = WrongAudience
	case has("fetching keys"):
		cause = causeOfFetch(reviewError, NoKeys)
	case has("token is expired", "token has expired"):
		cause = Expired
	case has("failed to verify id token signature"):
		cause = BadSignature
	case has("claim", "validation expression", "email not verified"):
		cause = WrongClaims
	case reviewError == "" || strings.Trim(reviewError, "[]") == "invalid bearer token":
		cause = UnknownIssuer
	}
	return Refusal{Cause: cause, Words: clip(reviewError)}
}

// logPrefix is what the API server puts before a message, as text and as JSON.
var logPrefix = regexp.MustCompile(`^([IWEF]\d{4} [^\]]*\] |\{"ts":[\d.]+,"caller":"[^"]*","msg":")`)

// ExplainDiscovery finds, in the last lines of the API server's log, why it cannot discover an issuer.
func ExplainDiscovery(log []string, issuer Issuer, isOnlyIssuer bool) (refusal Refusal, isFound bool) {
	for _, line := range slices.Backward(log) {
		// Other lines may quote the same words from a user's request.
		words, isOfDiscovery := strings.CutPrefix(logPrefix.ReplaceAllString(line, ""), initializing)
		if isOfDiscovery && (isOnlyIssuer || issuer.isNamedIn(words)) {
			return Refusal{Cause: causeOfFetch(words, NoDiscovery), Words: clip(words)}, true
		}
	}
	return Refusal{}, false
}

// isNamedIn is not misled by another issuer whose URL begins with this one's.
func (i Issuer) isNamedIn(words string) bool {
	document := strings.TrimSuffix(i.URL, "/") + "/.well-known/"
	isAsked := strings.Contains(words, document) || i.DiscoveryURL != "" && strings.Contains(words, i.DiscoveryURL)
	return isAsked || strings.Contains(words, `expected "`+i.URL+`"`)
}

var noConnection = regexp.MustCompile(`dial tcp|no such host|connection refused|connection reset|(?i:timeout)|deadline exceeded|proxyconnect|EOF`)

func causeOfFetch(words string, otherwise Cause) Cause {
	switch {
	case strings.Contains(words, "x509:"):
		return WrongCA
	case strings.Contains(words, "did not match the issuer"):
		return WrongName
	case noConnection.MatchString(words):
		return Unreachable
	}
	return otherwise
}

// clip bounds words that may end with a whole page of the issuer's.
func clip(words string) string {
	const longest = 400
	return finding.Clip(words, longest)
}
