package drift

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func TestAnEditOfAContainerBecomesKeysWhereThoseSayAllOfIt(t *testing.T) {
	const original = `spec:
  containers:
  - args: [--v=1]
    image: a:1
    env: [{name: A, value: a}]
    resources: {requests: {cpu: 100m, memory: 1Gi}}
    livenessProbe: {periodSeconds: 10, httpGet: {port: 1}}
    volumeMounts: [{name: dir0, mountPath: /a}]
  volumes: [{name: dir0, hostPath: {path: /a}}]
`
	for want, replacements := range map[string][]string{
		"key kube-scheduler-arg v=2":                                  {"v=1", "v=2"},
		"other kube-scheduler-arg kubeconfig=/x":                      {"--v=1", "--v=1, --kubeconfig=/x"},
		"key kube-scheduler-image b:2":                                {"a:1", "b:2"},
		"key kube-scheduler-extra-env GOGC=50":                        {"value: a}", "value: a}, {name: GOGC, value: '50'}"},
		"other env ":                                                  {"value: a}", "value: b}"},
		"key control-plane-resource-requests kube-scheduler-cpu=1":    {"100m", "1"},
		"key control-plane-resource-limits kube-scheduler-memory=2Gi": {"1Gi}", "1Gi}, limits: {memory: 2Gi}"},
		"other resources ":                                            {", memory: 1Gi", ""},
		"key control-plane-probe-configuration kube-scheduler-liveness-period-seconds=30": {"periodSeconds: 10", "periodSeconds: 30"},
		"other livenessProbe ": {"port: 1", "port: 2"},
		"key kube-scheduler-extra-mount /host:/pod:ro": {
			"mountPath: /a}", "mountPath: /a}, {name: b, mountPath: /pod, readOnly: true}", "path: /a}}", "path: /a}}, {name: b, hostPath: {path: /host}}",
		},
	} {
		manifest := func(text string) rke2.Manifest {
			return rke2.ParseManifest(hostfs.File{Path: "m.yaml", Data: []byte(text)})
		}
		edited := strings.NewReplacer(replacements...).Replace(original)
		edits := compareManifests(rke2.ComponentNamed(rke2.Scheduler), manifest(original), manifest(edited))
		for _, edit := range edits {
			if got := fmt.Sprint(edit.Kind, " ", edit.Name, " ", edit.Value); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
}
