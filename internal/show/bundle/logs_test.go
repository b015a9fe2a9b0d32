package bundle

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
)

// This also takes any text through the masks and the filter of package secret.
func FuzzNoLogShowsTheNodesToken(f *testing.F) {
	const token = "Zq7planted4Xw"
	observer := observe.Observer{Clock: clock.System{}, FS: testtree.New(f, testtree.Files{"config.yaml": "token: " + token})}
	node := observer.WithoutState(f.Context())
	f.Add("Running kube-apiserver --oidc-client-secret=a --b=", " password: 'c, d' https://e:f@g\n")
	f.Add("-----BEGIN EC PRIVATE KEY-----\nBearer ", "\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		if masked := maskLog(node.Machine, before+token+after); strings.Contains(masked, token) {
			t.Error(masked)
		}
	})
}
