package policy

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

const clean = `version: 1
podSecurity:
  enforce: restricted:v1.31
  exempt:
    namespaces: [a, b]
namespaces:
  test:
    nodeSelector: disk=ssd,env=test
admission:
  enable: [AlwaysPullImages]
  configure:
    EventRateLimit:
      limits: [{type: Server, qps: 50, burst: 100}]
apiServer:
  args: {request-timeout: 2m}
`

func digestOf(t *testing.T, text string) string {
	t.Helper()
	p, findings := Decode("p.yaml", []byte(text))
	if p == nil {
		t.Fatalf("%q is refused: %v", text, findings)
	}
	return string(p.Digest())
}

// Nodes and stored holds compare digests, so a release that changed this one would restart or retry what it must not.
func TestDigestIsStable(t *testing.T) {
	if got := digestOf(t, clean); got != "b0b9982ad2dd" {
		t.Errorf("the digest is %s", got)
	}
}

// spellings all mean what clean does.
func spellings() []string {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	spellings := []string{
		string(wide), "\xef\xbb\xbf" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "---\n" + clean + "...\n", clean + "---\n",
		clean + "restart: {timeout: 5 m}\nwaive: {weaker-than-base: why not}\ntarget: Auto\n",
		`{"apiServer":{"args":{"request-timeout":"2m"}},"admission":{"enable":"AlwaysPullImages","configure":{"EventRateLimit":
		{"limits":{"burst":"100","qps":50,"type":"Server"}}}},"namespaces":{"test":{"nodeSelector":{"env":"test","disk":"ssd"}}},
		"podSecurity":{"exempt":{"namespaces":["b","a","a"]},"enforce":"restricted:v1.31"}}`,
	}
	for from, to := range map[string]string{
		"version: 1\n": "# none\n", "restricted:v1.31": `" Restricted : 1.31 "`, "[a, b]": "b, a", "[AlwaysPullImages]": "alwayspullimages",
		"disk=ssd,env=test": "env = test , disk=ssd,", "nodeSelector: disk=ssd,env=test": "nodeSelector: [env=test, {disk: ssd}]",
		"{request-timeout: 2m}": "[--request-timeout=2m]", "      limits": "      kind: Configuration\n      limits",
	} {
		spellings = append(spellings, strings.Replace(clean, from, to, 1))
	}
	return spellings
}

func TestEverySpellingMeansTheSame(t *testing.T) {
	for _, spelling := range spellings() {
		if digestOf(t, spelling) != digestOf(t, clean) {
			t.Errorf("%q means something else", spelling)
		}
	}
	if digestOf(t, strings.Replace(clean, "env=test", "env=prod", 1)) == digestOf(t, clean) {
		t.Error("another selector has the same digest")
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	p, findings := Decode("p.yaml", []byte(`version: 2
podSecurty: {}
enforce: baseline
podSecurity:
  warn: restrictd
  audit:
  exempt: {namespaces: ["cattle-*"]}
podNodeSelector:
  default: all
namespaces:
  a: {nodeSelector: env=a, allowedSelectors: env=b}
  b: {allowedSelectors: "env=a,env=b"}
  b: env=b
admission:
  disable: [PodNodeSelector]
  configure: {EventRateLimit: {limits: [{type: Server, qps: 1}]}}
apiServer:
  args:
    etcd-prefix: /other
    v: "1\nprofile: cis"
restart: {timeout: 10, windows: [Sat 25:00-26:00]}
waive: {selector-not-key-value: please}
`))
	var got []string
	for _, found := range findings {
		got = append(got, fmt.Sprintf("%d %s: %s", found.Line, found.Code, found.Fix))
	}
	want := []string{
		"1 invalid-value: write version: 1, or upgrade the steward",
		"2 unknown-key: did you mean podSecurity?",
		"3 unknown-key: it belongs at podSecurity.enforce; check the indentation",
		"5 invalid-value: did you mean restricted?",
		"6 invalid-value: give it one, or remove the line",
		"7 invalid-value: name each namespace in full, in lower-case letters, digits and dashes; there are no wildcards",
		"9 selector-not-key-value: write label=value, such as env=all",
		"11 selector-outside-whitelist: add env=a to allowedSelectors",
		`12 invalid-value: keep one value; Kubernetes has no "either" here, and would use only the last`,
		"13 repeated-key: merge the two into one",
		"13 wrong-type: indent keys under it, each with a space after its colon: allowedSelectors, nodeSelector, podSecurity",
		"15 plugin-conflict: keep one of the two",
		"16 invalid-value: set burst to a whole number, 1 or more",
		"19 flag-refused: set it in RKE2's own config, by RKE2's own procedure",
		"20 invalid-value: write it as the API server's command line takes it, such as A=true,B=false",
		"21 invalid-value: write a number with its unit, such as 90s or 10m",
		`21 invalid-value: write days, hours and zone in quotes, such as "Sat,Sun 02:00-05:00 Europe/Berlin"`,
		"22 invalid-value: fix what the finding says instead",
	}
	if diff := cmp.Diff(want, got); p != nil || diff != "" {
		t.Error(diff)
	}
}

func TestTheTestPodIsCheckedAndIsNoPartOfTheDigest(t *testing.T) {
	const level = "podSecurity: {enforce: baseline}\n"
	plain, _ := Decode("p.yaml", []byte(level))
	p, findings := Decode("p.yaml", []byte(level+"proof: {image: a/b, labels: {n: 1}, resources: {limits: {cpu: 1}, requests: {cpu: 0.5}}}\n"))
	if p == nil || p.Digest() != plain.Digest() || p.Proof.Labels["n"] != "1" || p.Proof.Resources.Requests.Cpu().MilliValue() != 500 {
		t.Fatalf("%+v, %v", p, findings)
	}
	for _, mistake := range []string{
		"image: a b", "labels: {a: b c}", "labels: {'-': b}", "namespace: A", "resources: {limits: {memory: 1GB}}",
		"resources: {limits: {cpu: 1}, requests: {cpu: 2}}", "resources: {cpu: 1}",
	} {
		if p, _ := Decode("p.yaml", []byte("proof: {"+mistake+"}")); p != nil {
			t.Errorf("%s is taken", mistake)
		}
	}
}

func TestAFileThatSaysNothingIsNoPolicy(t *testing.T) {
	for _, text := range []string{"", "# later\n", "---\n", "{}", "namespaces:\n"} {
		if p, findings := Decode("p.yaml", []byte(text)); p != nil || len(findings) > 0 {
			t.Errorf("%q gives %v, %v", text, p, findings)
		}
	}
}

func TestWhatCannotBeReadIsRefusedWithItsCause(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for text, want := range map[string]string{
		strings.Repeat("#", 1<<20+1):                              "larger than 1 MiB",
		"a: " + strings.Repeat("[", 99) + strings.Repeat("]", 99): "nested more than 64",
		bomb:                            "aliases expanded",
		"a: &a [*a]":                    "refers to itself",
		"podSecurity:\n\tenforce: x":    "spaces, not tabs",
		"# caf\xe9\nversion: 1":         "not UTF-8",
		"version: 1\n---\ntarget: auto": "a second begins here",
		"```yaml\nversion: 1\n```":      "Markdown fence",
		"restart:\u00a0\n  mode: auto":  "no-break space",
		"waive: *hunter2":               "quote a key or value",
	} {
		if _, findings := Decode("p.yaml", []byte(text)); !strings.Contains(fmt.Sprint(findings), want) || strings.Contains(fmt.Sprint(findings), "hunter2") {
			t.Errorf("%.40q: %.300v, want %s", text, findings, want)
		}
	}
}

func TestOnlyARealSecondDocumentIsBlamed(t *testing.T) {
	const later = "\n\n# A comment.\npodSecurity:\n  enforce: baseline\n"
	for _, c := range []struct{ text, want, unwanted string }{
		{"version:\u00a01" + later, "no-break space", "---"},
		{"version:1" + later, "a space after its colon", "---"},
		{"  version: 1" + later, "the same column", "---"},
		{"---\n  version: 1" + later, "the same column", "---"},
		{"  version: 1" + later + "---\n", "the same column", "---"},
		{"# A\u00a0comment.\n  version: 1" + later, "the same column", "no-break"},
		{"podSecurity:\n  enforce:\u00a0baseline\n", "no-break space", "indent"},
		{"namespaces:\n  test:\u00a0{}\n", "no-break space", "indent"},
		{"version: 1\r\n---\r\ntarget: [auto\r\n", "a second begins here", "the same column"},
		{"version: 1\r---\rtarget: [auto\r", "a second begins here", "the same column"},
		{"version: 1\rrestart:\r  mode:\u00a0auto\r  timeout: 5m\r", "p.yaml:3", "p.yaml:1"},
		{"version: 1\rtarget: \xe9\r", "p.yaml:2", "p.yaml:1"},
		{"version: 1\n...\ntarget: auto\n", "a second begins here", "the same column"},
	} {
		p, findings := Decode("p.yaml", []byte(c.text))
		said := fmt.Sprint(findings)
		if p != nil || !strings.Contains(said, c.want) || strings.Contains(said, c.unwanted) {
			t.Errorf("%q: %.300s, want %q without %q", c.text, said, c.want, c.unwanted)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, spelling := range spellings() {
		f.Add([]byte(spelling))
	}
	for _, seed := range []string{"namespaces: {a: {nodeSelector: {gpu: yes, v: 1.10}}}", "apiServer: {args: {a: 010, b: [off, 1e3]}}", "apiServer: {args: [{a: no}]}"} {
		f.Add([]byte(seed)) // YAML would take these for numbers and booleans
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, findings := Decode("p.yaml", data)
		if p != nil && (findings.HasErrors() || len(p.Digest()) != 12) {
			t.Errorf("a policy with %v", findings)
		}
		// A rollback renders the stored source again, and goes by the digest.
		if p != nil && p.Source != nil && digestOf(t, string(p.Source)) != string(p.Digest()) {
			t.Errorf("stored as %q, it means something else", p.Source)
		}
		for _, found := range findings {
			if found.Fix == "" || found.File != "p.yaml" {
				t.Errorf("no place or no fix: %#v", found)
			}
		}
	})
}
