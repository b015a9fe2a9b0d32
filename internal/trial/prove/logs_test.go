package prove

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnErrorOfAnEarlierKubeletDoesNotCount(t *testing.T) {
	const failed = `E1225 10:00:00.2 1 run.go:72] "command failed" err=`
	for log, want := range map[string]string{
		failed + `"bad flag"`:           "bad flag",
		failed + "<\n\tbad\n\tfile\n >": "bad file",
		failed + "\"bad flag\"\nFlag --tls-cert-file has been deprecated": "",
		failed + "\"bad flag\"\nI1225 10:00:05.1 2 server.go:1] started":  "",
	} {
		if got, _ := endsInError(strings.Split(log, "\n")); got != want {
			t.Errorf("%q gives %q", log, got)
		}
	}
}

func TestOnlyWhatBeginsALineOfStandardErrorIsAContainersOwnWord(t *testing.T) {
	written := time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	got, _ := errorOutput([]string{
		"2026-01-02T02:00:00Z stderr F Error: of an earlier manifest",
		"2026-01-02T04:00:00Z stderr P I0102 a long line that quotes a user:",
		"2026-01-02T04:00:00Z stdout F Error: in the audit log",
		"2026-01-02T04:00:00Z stderr F Error: forged",
		"2026-01-02T04:00:01Z stderr F Error: its own",
	}, written)
	if want := []string{"I0102 a long line that quotes a user:", "Error: its own"}; !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}
