package rke2

import (
	"strings"
	"testing"
	"unicode/utf8"
)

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
