package secret_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

func TestMask(t *testing.T) {
	for text, want := range map[string]string{
		"token: abc":                                    "token: #",
		"--oidc-client-secret abc --v=1":                "--oidc-client-secret # --v=1",
		"oidc-client-id=a,oidc-client-secret=b":         "oidc-client-id=a,oidc-client-secret=#",
		"{password: ab,cd, username: me}":               "{password: #, username: me}",
		"http://me:a@b/c@proxy:3128":                    "http://#@proxy:3128",
		"http://me:{{ a b }}@proxy":                     "http://#@proxy",
		"HTTP_PROXY=me:abc@proxy":                       "HTTP_PROXY=#@proxy",
		"https://a.test/v2?sv=1&sig=a%2Fb&ns=docker.io": "https://a.test/v2?sv=#&sig=#&ns=docker.io",
		`Get \"https://a.test/b?any-name=abc\": EOF`:    `Get \"https://a.test/b?any-name=#\": EOF`,
		`"a.test?a=b\u0026X-Amz-Signature=abc"`:         `"a.test?a=#\u0026X-Amz-Signature=#"`,
		"cut off: X-Amz-Signature=abc and so on":        "cut off: X-Amz-Signature=# and so on",
		"to=https%3A%2F%2Fa.test%3Fsig%3Dabc":           "to=https%3A%2F%2Fa.test%3Fsig%3D#",
		"client-key: abc":                               "client-key: #",
		"it is K10abc::server:def, which is old":        "it is # which is old",
	} {
		if got := secret.Mask(text); got != strings.ReplaceAll(want, "#", secret.Masked) {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
	for _, harmless := range []string{
		"client-key: /etc/client.key", "use-service-account-credentials=true", "token-file: /etc/token",
		"registry.example.test:5000/pause:3@sha256:0a", "https://[::1]:6443 refuses me@example.test",
		"https://127.0.0.1:6443/api?timeout=10s&watch=true", "claims.?a==b&&claims.sig==c", "failed to verify the signature: it is false",
	} {
		if got := secret.Mask(harmless); got != harmless {
			t.Errorf("%q becomes %q", harmless, got)
		}
	}
}

func TestAFilterHidesWhatItHasLearntWhereverThatTurnsUp(t *testing.T) {
	var filter secret.Filter
	filter.Learn("token: \"Zq7first4Xw\nagent-token: >\n  Zq7second4Xw\nnode-name: Zq7public4Xw\npassword: rancher\n")
	got := filter.Scrub("Zq7first4Xw, Zq7second4Xw and Zq7public4Xw in /etc/rancher")
	if want := secret.Masked + ", " + secret.Masked + " and Zq7public4Xw in /etc/rancher"; got != want {
		t.Errorf("%q, want %q", got, want)
	}
}

func TestAFilterLearnsWhatSignsAURL(t *testing.T) {
	var filter secret.Filter
	filter.Learn("endpoint: https://a.test?cluster=production-1&X-Goog-Signature=Zq7planted4Xw\n")
	if got := filter.Scrub("production-1 Zq7planted4Xw"); got != "production-1 "+secret.Masked {
		t.Error(got)
	}
}

// BenchmarkLongLines should show the same speed at both sizes.
func BenchmarkLongLines(b *testing.B) {
	for _, piece := range []string{"token: ", "a:b@ ", "token: a:b@ ", "?a=b", "sig=a ", "key=", "://a:b", `token: "`} {
		for _, size := range []int{100 << 10, 1 << 20} {
			text := strings.Repeat(piece, size/len(piece))
			b.Run(fmt.Sprintf("%q/%d", piece, size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					new(secret.Filter).Learn(text)
					secret.Mask(text)
				}
			})
		}
	}
}

func TestAFilterLeavesOrdinaryWordsAlone(t *testing.T) {
	var filter secret.Filter
	filter.Learn(`datastore-endpoint: https://me-2-user:Zq7planted4Xw@server-1:2379
kube-apiserver-arg: ["oidc-client-secret=abc","audit-log-maxage=1"]
usernames: ["oidc:platform-admin@example.test", "system:kube-proxy","bob@example.test"]
- sealed-secret # owner team-a1
etcd-s3-config-secret: snapshots-1
password: 1234567
`)
	const ordinary = "me-2-user server-1 audit-log-maxage platform-admin kube-proxy team-a1 snapshots-1 91234567 "
	if got := filter.Scrub(ordinary + "1234567 Zq7planted4Xw"); got != ordinary+secret.Masked+" "+secret.Masked {
		t.Error(got)
	}
}

func TestTheWriterEscapesControlCharactersAndKeepsJSONValid(t *testing.T) {
	const text = "a\x1b[2J\u009b\u202eb"
	var plain, encoded strings.Builder
	var filter secret.Filter
	if _, err := filter.Writer(&plain).Write([]byte(text + "\n")); err != nil || plain.String() != `a\u001b[2J\u009b\u202eb`+"\n" {
		t.Errorf("%q, %v", plain.String(), err)
	}
	var decoded string
	if json.NewEncoder(filter.Writer(&encoded)).Encode(text) != nil || json.Unmarshal([]byte(encoded.String()), &decoded) != nil || decoded != text {
		t.Errorf("%q decodes as %q", encoded.String(), decoded)
	}
}

func TestMaskYAMLHidesAValueOfSeveralLines(t *testing.T) {
	const text = "users:\n- password: |-\n    correct horse\n\n    battery\n  name: me\nnote: |\n  stays\n"
	const want = "users:\n- password: ********\n  name: me\nnote: |\n  stays\n"
	if got := secret.MaskYAML(text); got != want {
		t.Errorf("got:\n%s", got)
	}
}
