package kube

import (
	"encoding/json"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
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

func TestAPatchOfFieldsHasOnlyThemAndTheVersion(t *testing.T) {
	namespace := Namespace{Name: "test", UID: "uid", Version: "7"}
	fields := deploy.Fields{deploy.LevelLabel("warn"): "baseline", deploy.SelectorAnnotation: ""}
	const want = `{"metadata":{"resourceVersion":"7","labels":{"pod-security.kubernetes.io/warn":"baseline"},` +
		`"annotations":{"scheduler.alpha.kubernetes.io/node-selector":""}}}`
	patch := mergePatch("", metadataOf(namespace, fields))
	if got := jsonText(&patch.body); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
