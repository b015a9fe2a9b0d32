package kube

import (
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOnlyWhatWasAppliedInTheStewardsNameIsItsOwn(t *testing.T) {
	const label = "pod-security.kubernetes.io/enforce"
	for operation, isForeign := range map[string]bool{"Apply": false, "Update": true} {
		var meta metav1.ObjectMeta
		text := fmt.Sprintf(`{"labels":{%q:"privileged"},"managedFields":[{"manager":%q,"operation":%q,"fieldsV1":{"f:metadata":{"f:labels":{"f:%[1]s":{}}}}}]}`,
			label, Manager, operation)
		if err := json.Unmarshal([]byte(text), &meta); err != nil {
			t.Fatal(err)
		}
		if namespace := namespaceOf(meta); namespace.IsForeign(label) != isForeign {
			t.Errorf("after an %s: %+v", operation, namespace)
		}
	}
}
