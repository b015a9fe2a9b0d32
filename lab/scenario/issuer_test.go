package scenario_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const issuerPort = 9444

var issuerURL = fmt.Sprintf("https://%s:%d/realm", rig.BridgeAddress, issuerPort)

// issuer is as much of an OIDC issuer as an API server asks for: a discovery document and a key set.
type issuer struct {
	lab    lab
	stem   string
	key    *rsa.PrivateKey
	server *http.Server
}

var encode = base64.RawURLEncoding.EncodeToString

func newIssuer(l lab) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(l.t, err)
	i := &issuer{lab: l, stem: l.t.TempDir() + "/issuer", key: key}
	must(l.t, pki.NewCA(i.stem+"-ca"))
	must(l.t, pki.Issue(i.stem, i.stem+"-ca", pki.Leaf{Hosts: []string{rig.BridgeAddress}}))
	i.start()
	l.cluster.owner.Cleanup(i.stop) // A later story may keep the policy that names the issuer.
	return i
}

func (i *issuer) ca() string { return readFile(i.lab.t, i.stem+"-ca.crt") }

func (i *issuer) start() {
	routes := http.NewServeMux()
	serve := func(path, body string) {
		routes.HandleFunc("/realm"+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, body)
		})
	}
	serve("/.well-known/openid-configuration", fmt.Sprintf(`{"issuer":%q,"jwks_uri":"%[1]s/keys"}`, issuerURL))
	serve("/keys", fmt.Sprintf(`{"keys":[{"kty":"RSA","kid":"one","alg":"RS256","use":"sig","e":"AQAB","n":%q}]}`, encode(i.key.N.Bytes())))
	listener, err := i.lab.Listen(issuerPort)
	must(i.lab.t, err)
	server := &http.Server{Handler: routes, ErrorLog: log.New(io.Discard, "", 0)}
	i.server = server
	go func() { _ = server.ServeTLS(listener, i.stem+".crt", i.stem+".key") }()
}

func (i *issuer) stop() { _ = i.server.Close() }

// token is Ada's, with some claims changed.
func (i *issuer) token(changes map[string]any) string {
	claims := map[string]any{
		"iss": issuerURL, "aud": "kubernetes", "exp": time.Now().Add(time.Hour).Unix(),
		"sub": "4711", "name": "ada", "groups": []string{"ops", "dev"}, "tenant": "ours",
	}
	maps.Copy(claims, changes)
	payload, err := json.Marshal(claims)
	must(i.lab.t, err)
	signed := encode([]byte(`{"alg":"RS256","kid":"one"}`)) + "." + encode(payload)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	must(i.lab.t, err)
	return signed + "." + encode(signature)
}
