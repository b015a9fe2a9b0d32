package scenario_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// rancherWebhook asks, as Rancher's does, whether whoever changes a Pod Security label may updatepsa on projects.
func rancherWebhook(api rig.API) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var before, after metav1.PartialObjectMetadata
		_ = json.NewDecoder(r.Body).Decode(&review)
		_ = json.Unmarshal(review.Request.OldObject.Raw, &before)
		_ = json.Unmarshal(review.Request.Object.Raw, &after)
		groups, _ := json.Marshal(review.Request.UserInfo.Groups)
		_, answer, _ := api.Send(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", fmt.Sprintf(
			`{"spec":{"user":%q,"groups":%s,"resourceAttributes":{"verb":"updatepsa","group":"management.cattle.io","resource":"projects"}}}`, review.Request.UserInfo.Username, groups))
		const label = "pod-security.kubernetes.io/enforce"
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: before.Labels[label] == after.Labels[label] || strings.Contains(answer, `"allowed":true`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}
}

func TestPodSecurityWithoutSurprises(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	const capi = "cattle-provisioning-capi-system"
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace " + capi + "; kubectl create namespace trident")
		n.write("/root/job.yaml", "{apiVersion: batch/v1, kind: Job, metadata: {name: upgrade, namespace: "+capi+"}, spec: {suspend: true, template: {spec: "+
			"{restartPolicy: Never, containers: [{name: c, image: c, securityContext: {privileged: true}}]}}}}")
		n.sh("kubectl apply -f /root/job.yaml")
	})
	const policy = "podSecurity: {enforce: restricted, exempt: {presets: [rancher]}}\n"

	l.story("a privileged Job holds `restricted`, and the preset lets both through", func(l lab) {
		t, n := l.t, l.server(1)
		n.save("podSecurity: {enforce: restricted}\n")
		n.await("refused", "would-refuse-workloads")
		contains(t, n.exits(1, "rke2-steward plan"), "namespace "+capi+": Job/upgrade would be refused", "forbids privileged", "presets: [rancher]")
		contains(t, n.sh("rke2-steward plan --suggest"), `"`+capi+`": {podSecurity: privileged} # Job/upgrade`, `"trident": {podSecurity: restricted}`)
		equal(t, "restarts", n.restarts(), 0)

		n.save(policy)
		n.await("live")
		n.sh("kubectl patch job upgrade -n " + capi + ` -p '{"spec":{"suspend":false}}'`)
		n.eventually("kubectl get pods -n " + capi + " | grep upgrade-")
		contains(t, n.sh("rke2-steward status --verify -o json"), `"verified": true`, `a privileged pod in \"default\" is refused under restricted:latest`)
	})

	l.story("Rancher's webhook", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(policy)
		stem := t.TempDir() + "/webhook"
		must(t, pki.NewCA(stem+"-ca"))
		must(t, pki.Issue(stem, stem+"-ca", pki.Leaf{Hosts: []string{rig.BridgeAddress}}))
		ca, _ := os.ReadFile(stem + "-ca.crt")
		n.write("/root/webhook.yaml", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: rancher.cattle.io},
webhooks: [{name: rancher.cattle.io.namespaces, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://%s:9443/", caBundle: %s},
rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}]}]}`, rig.BridgeAddress, base64.StdEncoding.EncodeToString(ca)))
		n.sh("kubectl apply -f /root/webhook.yaml")
		const labelled = policy + "namespaces: {default: {podSecurity: baseline}}\n"

		l.step("a label waits for Rancher's webhook, needs no restart, and is not changed back", func() {
			n.eventually("kubectl annotate namespace default probe=1 --dry-run=server 2>&1 | grep 'failed calling webhook'")
			n.save(labelled)
			n.eventually(`journalctl -u rke2-steward | grep "Rancher's webhook is down"`)
			listener, err := l.Listen(9443)
			must(t, err)
			t.Cleanup(func() { _ = listener.Close() })
			go func() { _ = http.ServeTLS(listener, rancherWebhook(n.api), stem+".crt", stem+".key") }()
			n.eventually("kubectl get namespace default --show-labels | grep enforce=baseline")

			n.sh("kubectl label namespace default pod-security.kubernetes.io/enforce-")
			n.await("live", "someone has removed the label")
			n.sh("kubectl label namespace default pod-security.kubernetes.io/enforce=privileged")
			contains(t, n.exits(1, "rke2-steward apply"), "not all of the policy is in force")
			n.await("live", "field-owned-by-other", "kubectl-label")
			contains(t, n.sh("kubectl get namespace default --show-labels"), "enforce=privileged")
			equal(t, "restarts", n.restarts(), 1)
		})
		l.step("a service account may set its label only while the policy names it", func() {
			n.sh("kubectl create clusterrole namespaces --verb=get,patch --resource=namespaces; " +
				"kubectl create clusterrolebinding trident --clusterrole=namespaces --serviceaccount=trident:trident-operator")
			const label = "kubectl label namespace trident pod-security.kubernetes.io/enforce=privileged --dry-run=server --as system:serviceaccount:trident:trident-operator"
			const refused = label + " 2>&1 | grep 'rancher.cattle.io.namespaces. denied'"
			n.eventually(refused)
			n.saveAccepted(labelled + "rancher: {updatePSA: trident/trident-operator}\n")
			n.eventually(label)
			n.save(labelled)
			n.eventually(refused)
			n.eventuallyLacks("kubectl get clusterroles,clusterrolebindings", "steward")
		})
	})
}

func drawPod(t *rapid.T) corev1.PodTemplateSpec {
	// Mostly compliant, so that each check gets to decide a verdict alone.
	choose := func(label string, choices ...string) string {
		return choices[max(0, rapid.IntRange(-3*len(choices), len(choices)-1).Draw(t, label))]
	}
	var pod corev1.PodTemplateSpec
	err := json.Unmarshal(fmt.Appendf(nil, `{"metadata":{"name":"p"},"spec":{%s"volumes":[{"name":"v",%s}],"securityContext":{%s%s"seccompProfile":{"type":%q}},
		"containers":[{"name":"c","image":"c",%s"securityContext":{%s"capabilities":{"drop":[%q],"add":[%s]}}}]}}`,
		choose("pod", "", `"hostPID":true,`, `"hostNetwork":true,`, `"initContainers":[{"name":"i","image":"i"}],`),
		choose("volume", `"emptyDir":{}`, `"hostPath":{"path":"/"}`, `"nfs":{"server":"s","path":"/"}`),
		choose("user", `"runAsNonRoot":true,`, "", `"runAsNonRoot":true,"runAsUser":0,`),
		choose("sysctl", "", `"sysctls":[{"name":"net.ipv4.tcp_keepalive_time","value":"1"}],`, `"sysctls":[{"name":"net.ipv4.tcp_rmem","value":"1"}],`, `"seLinuxOptions":{"type":"container_engine_t"},`),
		choose("seccomp", "RuntimeDefault", "Unconfined"),
		choose("container", "", `"ports":[{"containerPort":1,"hostPort":1}],`, `"livenessProbe":{"tcpSocket":{"port":1,"host":"h"}},`),
		choose("escalation", `"allowPrivilegeEscalation":false,`, "", `"privileged":true,`),
		choose("drop", "ALL", "NET_RAW"), choose("add", "", `"NET_BIND_SERVICE"`, `"CHOWN"`, `"SYS_ADMIN"`)), &pod)
	if err != nil {
		t.Fatal(err)
	}
	if pod.Spec.HostNetwork {
		pod.Spec.SecurityContext.Sysctls = nil // the two together are no valid pod
	}
	return pod
}

func TestPreviewAgreesWithRealAPIServers(t *testing.T) {
	needLab(t, 1)
	testtree.Seed(t, 1000)
	lab := rig.Lab{Progress: io.Discard}
	bench, err := lab.NewBench(t.Context(), t.TempDir())
	must(t, err)
	defer bench.Close()
	for _, minor := range []int{25, 34} {
		binaries, err := lab.Kubernetes(t.Context(), fmt.Sprint("1.", minor))
		must(t, err)
		server, err := bench.Start(t.Context(), binaries, "--disable-admission-plugins=ServiceAccount")
		must(t, err)
		verdicts := map[bool]int{}
		rapid.Check(t, func(t *rapid.T) {
			level, version := rapid.SampledFrom([]string{"baseline", "restricted"}).Draw(t, "level"), rapid.SampledFrom([]string{"latest", "v1.22", "v1.29", "v1.99"}).Draw(t, "version")
			namespace := metav1.ObjectMeta{
				Name: level + strings.ReplaceAll(version, ".", ""), Labels: map[string]string{"pod-security.kubernetes.io/enforce": level, "pod-security.kubernetes.io/enforce-version": version},
			}
			body, _ := json.Marshal(corev1.Namespace{ObjectMeta: namespace})
			_, _, _ = server.Send(http.MethodPost, "/api/v1/namespaces", string(body)) // or it exists
			pod := drawPod(t)
			body, _ = json.Marshal(pod)
			code, answer, err := server.Send(http.MethodPost, "/api/v1/namespaces/"+namespace.Name+"/pods?dryRun=All", string(body))
			refused := strings.Contains(answer, "violates PodSecurity")
			checks := admission.Security{Levels: map[string]admission.Level{}}.Refusals(namespace.Name, namespace.Labels, minor, &pod)
			if verdicts[refused]++; err != nil || refused != (len(checks) > 0) || !refused && code != http.StatusCreated {
				t.Fatalf("1.%d: the preview says %q, and the server %d %.300s %v", minor, checks, code, answer, err)
			}
		})
		server.Stop()
		if verdicts[true] < 100 || verdicts[false] < 100 {
			t.Errorf("the pods are too much alike: %v", verdicts)
		}
	}
}
