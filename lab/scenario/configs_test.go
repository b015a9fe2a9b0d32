//go:build soak

package scenario_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

type labelledConfig struct {
	Key   string
	Items []string
	// Unseen is set for a harm that no twin shows. docs/reference/twin.md names each.
	Unseen bool
}

// TestTwinOnManyConfigs goes by the rehearsal's own result, with every rule that would come before it waived.
func TestTwinOnManyConfigs(t *testing.T) {
	var configs struct{ Harmful, Harmless []labelledConfig }
	must(t, yaml.Unmarshal([]byte(readFile(t, "testdata/configs.yaml")), &configs))
	l := up(t, rig.Options{Servers: 1})
	n := l.server(1)
	n.awaitEveryComponent()
	n.sh("systemctl stop rke2-steward")
	n.write("/etc/audit-policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n")
	draft := "restart: {onConfigChange: true}\npodSecurity: {warn: baseline}\nwaive:\n"
	for code := range strings.FieldsSeq(`flag-unknown feature-gate-unknown plugin-unknown plugin-refuses-pods invalid-value wrong-type
		settings-conflict auth-conflict network-invalid file-missing file-not-mounted`) {
		draft += "  " + code + ": a test\n"
	}
	n.write("/root/draft.yaml", draft)

	resultOf := func(config labelledConfig) string {
		items, err := json.Marshal(config.Items)
		must(t, err)
		n.write(operatorsDropIn, fmt.Sprintf("%s+: %s\n", config.Key, items))
		began := time.Now()
		var plan status
		must(t, json.Unmarshal([]byte(n.patiently().sh("rke2-steward plan -o json -f /root/draft.yaml 2>/dev/null || true")), &plan))
		t.Logf("%.0fs %s: %s: %.200s", time.Since(began).Seconds(), config.Items, plan.Rehearsal.Result, plan.Rehearsal.Detail)
		return plan.Rehearsal.Result
	}
	for _, config := range configs.Harmful {
		result := resultOf(config)
		isStopped := result == "failed" || result == "harmful"
		equal(t, fmt.Sprint(config.Items, " is stopped, which"), isStopped, !config.Unseen)
	}
	for _, config := range configs.Harmless {
		equal(t, fmt.Sprint("the result of ", config.Items), resultOf(config), "passed")
	}
}
