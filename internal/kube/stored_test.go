package kube

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These were written by a release, in a lab cluster. Releases mix during an upgrade, so each must read them whole.
const (
	storedRollout = `{"halts":[{"policy":"0cc1339cbb32","node":"server-1","reason":"the API server exited: tls: failed to find any PEM data in certificate input"}]}`
	storedReport  = `{"policy":"0cc1339cbb32","live":"8319a3ed0db3","revision":"d5d4c3936343","state":"held",` +
		`"reason":"the API server exited: tls: failed to find any PEM data in certificate input","failed":"0cc1339cbb32","selectors":{"whitelists":{"test":"env=test"}}}`
)

func TestWhatAReleasePublishedOpensWhole(t *testing.T) {
	node := nodeOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"rke2-steward/report": storedReport}}})
	if got := jsonText(node.Report); got != storedReport {
		t.Errorf("the report is %s", got)
	}
	var rollout Rollout
	if err := json.Unmarshal([]byte(storedRollout), &rollout); err != nil || jsonText(&rollout) != storedRollout || leaseAnnotation != "rke2-steward/rollout" {
		t.Errorf("%s is %s, %v", leaseAnnotation, jsonText(&rollout), err)
	}
}
