package rke2

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

func TestALongErrorIsNotCutInsideASecret(t *testing.T) {
	const token = "K10c4f9-0b7e_d2a65e81f3"
	var secrets secret.Filter
	secrets.Learn("token: " + token)
	for before := 560; before < 610; before++ {
		words, _ := LastError([]string{"Error: " + strings.Repeat("x", before) + " " + token + " is not accepted"})
		if shown := secrets.Scrub(words); strings.Contains(shown, token[:1]) {
			t.Errorf("after %d bytes, the error ends in %q", before, shown[before:])
		}
	}
}

func FuzzLastErrorIsShortAndValid(f *testing.F) {
	f.Add("E0101 00:00:00.0 1 run.go:72] \"command failed\" err=<\n\tfirst\n >")
	f.Add(`{"level":"fatal","msg":"a","error":"b"}` + "\n2026-01-01 00:00:00.0 C | etcdmain: c")
	f.Add(`time="a" level=fatal msg="b\n"`)
	f.Add("2026-01-01 00:00:00.0 C | etcdmain: open /srv/caf\xe9: permission denied")
	f.Fuzz(func(t *testing.T, log string) {
		if words, _ := LastError(strings.Split(log, "\n")); len(words) > 600 || !utf8.ValidString(words) {
			t.Errorf("%q", words)
		}
	})
}

func TestWhatALineQuotesIsNoExit(t *testing.T) {
	for line, want := range map[string]string{
		`E0102 11:47:35.899853      94 run.go:72] "command failed" err="bad flag"`:                    "bad flag",
		`time="2026-01-02T03:04:05Z" level=fatal msg="bad token"`:                                     "bad token",
		`{"level":"warn","ts":"a","caller":"b","msg":"failed to verify flags","error":"bad"}`:         "failed to verify flags: bad",
		`E0102 11:47:35.899853      94 prober.go:104] "Probe errored" err="exec: level=fatal msg=a"`:  "",
		`I0102 11:47:35.899853       1 trace.go:236] Trace: user-agent:"command failed" err="forged"`: "",
		`{"kind":"Event","requestObject":{"msg":"failed to verify flags"},"error":"forged"}`:          "",
	} {
		if got, _ := LastError([]string{line}); got != want {
			t.Errorf("%s gives %q", line, got)
		}
	}
}
