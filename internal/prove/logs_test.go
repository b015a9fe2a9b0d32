package prove

import (
	"strings"
	"testing"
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
