package impact

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

type workloads []kube.Workload

func (w workloads) Workloads(_ context.Context, visit func(kube.Workload)) error {
	for _, workload := range w {
		visit(workload)
	}
	return nil
}

func (workloads) AnyNode(_ context.Context, selector string) (bool, error) {
	return selector != "env=none", nil
}

func workload(name, spec string) kube.Workload {
	var pod corev1.PodTemplateSpec
	if err := yaml.Unmarshal([]byte("spec: {containers: [{name: c}], "+spec+"}"), &pod); err != nil {
		panic(err)
	}
	return kube.Workload{Namespace: "ns", Name: name, Pod: &pod}
}

func rulesOf(level string, fields deploy.Fields) Rules {
	r := Rules{Fields: map[string]deploy.Fields{"ns": fields}}
	r.Security = admission.Security{Levels: map[string]admission.Level{"enforce": {Name: level}}, Exempt: map[string][]string{"runtimeClasses": {"kata"}}}
	r.Selects, r.Selectors.Whitelists = true, map[string]string{"ns": fields["whitelist"]}
	return r
}

func TestPreviewNamesOnlyWhatIsNewlyRefused(t *testing.T) {
	cluster := workloads{
		workload("Job/host", "hostPID: true"), workload("Job/host", "hostPID: true"), workload("Job/kata", "hostPID: true, runtimeClassName: kata"),
		workload("Deployment/ssd", "nodeSelector: {disk: ssd}"), workload("Deployment/a", "nodeSelector: {env: a}"), workload("Pod/given", "nodeSelector: {env: a}"),
	}
	pinned := func(selector string) deploy.Fields { return deploy.Fields{deploy.SelectorAnnotation: selector} }
	for want, change := range map[string]Change{
		"Job/host would be refused: baseline:latest forbids host namespaces": {Before: rulesOf("privileged", nil), After: rulesOf("baseline", nil)},
		"": {Before: rulesOf("privileged", nil), After: rulesOf("baseline", deploy.Fields{"pod-security.kubernetes.io/enforce": "privileged"})},
		"Deployment/a would be refused: its node selector env=a conflicts with env=b":          {Before: rulesOf("baseline", pinned("env=a")), After: rulesOf("baseline", pinned("env=b"))},
		"Deployment/ssd would be refused: its node selector disk=ssd is outside the whitelist": {Before: rulesOf("", nil), After: rulesOf("", deploy.Fields{"whitelist": "env=a"})},
		"no node has env=none": {Before: rulesOf("", pinned("env=b")), After: rulesOf("", pinned("env=none"))},
	} {
		found, err := findingsOf(t.Context(), append(workloads{}, cluster[:len(cluster)-strings.Count(want, "no node")]...), change)
		var got []string
		for _, one := range found {
			got = append(got, strings.TrimPrefix(one.Message, "namespace ns: "))
		}
		if err != nil || strings.Join(got, "; ") != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestSuggest(t *testing.T) {
	got, err := Suggest(t.Context(), workloads{workload("Job/plain", "")}, []string{"ns", "empty"}, 34)
	if err != nil || fmt.Sprint(got) != "map[empty:{restricted } ns:{baseline Job/plain}]" {
		t.Error(got, err)
	}
}

// pagedPods serves pods that each break the rules under a name of their own, which is the worst case.
func pagedPods(tb testing.TB, total int) *kube.Client {
	const pod = `{"metadata":{"name":"p%d","namespace":"ns","labels":{"app":"web"},"annotations":{"pad":%q}},"spec":{"containers":[{"name":"c","image":"web:1",` +
		`"env":[{"name":"A","value":"b"}],"volumeMounts":[{"name":"v","mountPath":"/v"}]}],"volumes":[{"name":"v","emptyDir":{}}]},"status":{"message":%[2]q}}`
	return clientOf(tb, func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		var items []string
		next := ""
		for i := from; i < min(total, from+limit) && r.URL.Path == "/api/v1/pods"; i++ {
			if items, next = append(items, fmt.Sprintf(pod, i, strings.Repeat("x", 2000))), ""; i+1 < total {
				next = strconv.Itoa(i + 1)
			}
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"metadata":{"continue":%q},"items":[%s]}`, next, strings.Join(items, ","))
	})
}

var tightening = Change{Before: rulesOf("baseline", nil), After: rulesOf("restricted", nil)}

func TestEveryPageIsRead(t *testing.T) {
	if found, err := findingsOf(t.Context(), pagedPods(t, 1234), tightening); err != nil || len(found) != 11 || !strings.Contains(fmt.Sprint(found), "1224 more") {
		t.Error(found, err)
	}
}

func TestAnOldPodOfAWorkloadThatIsFixedIsNamed(t *testing.T) {
	const pod = `{"metadata":{"name":"web-1-x","namespace":"ns","labels":{"pod-template-hash":"1"},` +
		`"ownerReferences":[{"kind":"ReplicaSet","name":"web-1","controller":true}]},"spec":{"containers":[{"name":"c"}]}}`
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"items":[%s]}`, map[string]string{"/api/v1/pods": pod}[r.URL.Path])
	})
	found, err := findingsOf(t.Context(), client, tightening)
	if err != nil || !strings.Contains(fmt.Sprint(found), "Pod/web-1-x of Deployment/web would be refused") {
		t.Error(found, err)
	}
}

func clientOf(tb testing.TB, handler http.HandlerFunc) *kube.Client {
	server := httptest.NewTLSServer(handler)
	tb.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return kube.NewClient(&tls.Config{RootCAs: roots}, server.Listener.Addr().String())
}

// BenchmarkPreview reports all the memory that Go has mapped at its peak, the fake server's included.
func BenchmarkPreview(b *testing.B) {
	for _, pods := range []int{15_000, 150_000} {
		b.Run(fmt.Sprint(pods), func(b *testing.B) {
			sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
			client := pagedPods(b, pods)
			for b.Loop() {
				if _, err := Preview(b.Context(), client, tightening); err != nil {
					b.Fatal(err)
				}
			}
			metrics.Read(sample) // it never shrinks
			b.ReportMetric(float64(sample[0].Value.Uint64())/(1<<20), "peak-MiB")
		})
	}
}

func findingsOf(ctx context.Context, cluster Cluster, change Change) (finding.List, error) {
	outlook, err := Preview(ctx, cluster, change)
	return outlook.Findings, err
}
