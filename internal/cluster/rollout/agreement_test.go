package rollout

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

func TestServersAgreeOnABooleanHoweverItIsSpelt(t *testing.T) {
	server := func(key, value string) kube.Node {
		settings := map[string]string{}
		if value != "" {
			settings[key] = shortDigest(value)
		}
		return kube.Node{Name: value, APIServer: true, Report: &kube.Report{Settings: settings}}
	}
	for _, c := range []struct {
		key, one, other string
		agree           bool
	}{
		{"disable-kube-proxy", "", "False", true},
		{"disable-kube-proxy", "0", "FALSE", true},
		{"disable-kube-proxy", "true", "True", true},
		{"disable-kube-proxy", "", "True", false},
		{"disable-kube-proxy", "1", "False", false},
		{"cluster-domain", "", "f", false},
	} {
		found := Disagreements([]kube.Node{server(c.key, c.one), server(c.key, c.other)})
		if agree := len(found) == 0; agree != c.agree {
			t.Errorf("%s is %q and %q: %v", c.key, c.one, c.other, found)
		}
	}
}
