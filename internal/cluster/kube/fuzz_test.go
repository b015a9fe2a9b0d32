package kube

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// Whoever can annotate a Node chooses these bytes.
func FuzzAnyAnnotationOfANode(f *testing.F) {
	f.Add(`{"state":"live","policy":"a","selectors":{"whitelists":{"a":"b=c"}},"reply":{"id":"A"}}`)
	f.Add(`{"request":{"id":"A","kind":"restart"},"certificate":"AAAA","signature":"AAAA"}`)
	f.Fuzz(func(t *testing.T, text string) {
		var object corev1.Node
		object.Annotations = map[string]string{reportAnnotation: text, unmanagedAnnotation: text, requestAnnotation: text, answerAnnotation: text}
		node := nodeOf(&object)
		node.checkRequest(trustIn())
		if node.Request != nil && node.Distrust == "" {
			t.Errorf("%q is trusted with no authority", text)
		}
	})
}

func FuzzTheLeaseReadsBackAsItWasWritten(f *testing.F) {
	f.Add(`{"halts":[{"policy":"a","node":"b","later":1}],"workers":[{"node":"c"}],"paused":"d","new":{"e":[]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Rollout
		if json.Unmarshal([]byte(text), &first) != nil {
			return
		}
		written, err := json.Marshal(first)
		if err == nil {
			err = json.Unmarshal(written, &second)
		}
		if again, _ := json.Marshal(second); err != nil || string(again) != string(written) {
			t.Errorf("%s reads back as %s: %v", written, again, err)
		}
	})
}

func FuzzAnyLineOfMetrics(f *testing.F) {
	f.Add(`apiserver_authentication_config_controller_automatic_reload_last_timestamp_seconds{apiserver_id_hash="a",status="success"} 1.7e+09`)
	f.Fuzz(func(t *testing.T, line string) {
		byFlag := map[string]Reloads{}
		addReload(byFlag, line)
		if len(byFlag) > 0 && line[:len("apiserver_")] != "apiserver_" {
			t.Errorf("%q is taken for %v", line, byFlag)
		}
	})
}
