package authn

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"time"
)

// Claims are those of a token that say whose it is, for whom, and until when.
type Claims struct {
	Issuer  string `json:"iss"`
	Subject string `json:"sub,omitempty"`
	// Audience is one text or a list of them.
	Audience json.RawMessage `json:"aud"`
	Expires  float64         `json:"exp"`
}

// Canary makes a token that is right in all but its signature. It can never log in, and the refusal tells how far the API server got.
func Canary(issuer Issuer, now time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	audience, _ := json.Marshal(issuer.Audience) // Text and numbers always marshal.
	claims, _ := json.Marshal(Claims{Issuer: issuer.URL, Subject: "rke2-steward-canary", Audience: audience, Expires: float64(now.Add(time.Hour).Unix())})
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode(claims) + "." + encode([]byte(rand.Text()))
}

// ClaimsOf reads a token, and verifies nothing. Its error has no part of the token.
func ClaimsOf(token string) (Claims, error) {
	var claims Claims
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return claims, errors.New("it does not have three parts with dots between them")
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return claims, errors.New("its claims cannot be read")
	}
	return claims, nil
}
