package kube

import (
	"encoding/json"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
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

func TestAnUpdateOfTheLeaseKeepsWhatALaterReleaseWrote(t *testing.T) {
	const later = `{"halts":[{"node":"a","policy":"p","reason":"r","since":1}],"requests":[{"id":7}],"workers":[{"batch":2,"node":"w","turn":"t","until":"2026-01-01T00:00:00Z"}]}`
	stored := coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("a"), LeaseTransitions: new(int32(3))}}
	stored.Annotations = map[string]string{leaseAnnotation: later}
	lock, err := lockOf(stored)
	lock.Holder = ""
	lease, _ := leaseOf(lock)
	if got := lease.Annotations[leaseAnnotation]; err != nil || got != later || lease.Spec.LeaseTransitions == nil || lease.Spec.HolderIdentity != nil {
		t.Errorf("%s, %+v, %v", got, lease.Spec, err)
	}
}

func TestOnlyALeaseOnWhichNoReleaseHasAnythingIsIdle(t *testing.T) {
	for key, want := range map[string]bool{leaseAnnotation: false, Manager + "/requests": false, "someone/else": true} {
		lock, err := lockOf(coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: `{"later":1}`}}})
		if _, idle := leaseOf(lock); err != nil || idle != want {
			t.Errorf("with %s, idle is %t: %v", key, idle, err)
		}
	}
}
