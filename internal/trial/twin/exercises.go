package twin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Exercises are in the order in which a message names them: first what an operator would miss first.
func Exercises() []Exercise {
	return slices.Concat(workloads, upkeep, ofAPIServer, servedAPIs(), protections)
}

// Node is the name of the Node that the twin's pods are put on. No kubelet is behind it.
const Node = "twin"

const (
	core  = "/api/v1/namespaces/twin"
	apps  = "/apis/apps/v1/namespaces/twin"
	batch = "/apis/batch/v1/namespaces/twin"
	nodes = "/api/v1/nodes"
)

func create(path, object string) Step { return Step{http.MethodPost, path, object} }
func patch(path, object string) Step  { return Step{http.MethodPatch, path, object} }

// scene is what the other exercises build on. The empty selector keeps the namespace out of a default node selector.
var scene = Exercise{
	Name: "writes", Kind: Vital, IsPreliminary: true, Otherwise: "the API server stores no objects",
	Steps: []Step{
		create("/api/v1/namespaces", `{metadata: {name: twin, annotations: {`+deploy.SelectorAnnotation+`: ""}}}`),
		create(core+"/serviceaccounts", `{metadata: {name: probe}}`),
		create(nodes, readyNode(Node)),
		patch(nodes+"/"+Node, `{spec: {taints: null}}`),
	},
}

func readyNode(name string) string {
	const room = `{cpu: "8", memory: 16Gi, pods: "100"}`
	return fmt.Sprintf(`{metadata: {name: %s}, status: {capacity: %s, allocatable: %[2]s, conditions: [{type: Ready, status: "True"}]}}`, name, room)
}

// podSpec meets every level of Pod Security. Its image is never pulled.
func podSpec(restartPolicy string) string {
	return `{serviceAccountName: probe, restartPolicy: ` + restartPolicy + `,
		securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
		containers: [{name: probe, image: probe, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}`
}

func pod(name string) string {
	return fmt.Sprintf(`{metadata: {name: %s}, spec: %s}`, name, podSpec("Always"))
}

// makesPods is the exercise of a Deployment, a DaemonSet or a StatefulSet.
func makesPods(kind, moreSpec string) Exercise {
	name := strings.ToLower(kind)
	object := fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {%[2]s selector: {matchLabels: {of: %[1]s}},
		template: {metadata: {labels: {of: %[1]s}}, spec: %[3]s}}}`, name, moreSpec, podSpec("Always"))
	return Exercise{
		Name: name + "s", Needs: rke2.ControllerManager, Otherwise: kind + "s get no pods",
		Steps: []Step{create(apps+"/"+name+"s", object)},
		Check: has(core+"/pods?labelSelector=of="+name, "items"),
	}
}

var workloads = []Exercise{
	makesPods("Deployment", ""),
	{
		Name: "scheduling", Needs: rke2.Scheduler, Otherwise: "pods are not scheduled",
		Steps: []Step{create(core+"/pods", pod("bare"))},
		Check: has(core+"/pods/bare", "spec", "nodeName"),
	},
	makesPods("DaemonSet", ""),
	makesPods("StatefulSet", "serviceName: none,"),
	{
		Name: "jobs", Needs: rke2.ControllerManager, Otherwise: "Jobs get no pods",
		Steps: []Step{create(batch+"/jobs", `{metadata: {name: job}, spec: {template: {metadata: {labels: {of: job}}, spec: `+podSpec("Never")+`}}}`)},
		Check: has(core+"/pods?labelSelector=of=job", "items"),
	},
	{
		Name: "cronjobs", Needs: rke2.ControllerManager, Otherwise: "CronJobs start no Jobs",
		Steps: []Step{
			create(batch+"/cronjobs", `{metadata: {name: cron}, spec: {schedule: "0 0 1 1 *",
				jobTemplate: {metadata: {labels: {of: cron}}, spec: {template: {spec: `+podSpec("Never")+`}}}}}`),
			// With its last run so long ago, one is overdue.
			patch(batch+"/cronjobs/cron/status", `{status: {lastScheduleTime: "2020-06-01T00:00:00Z"}}`),
		},
		Check: has(batch+"/jobs?labelSelector=of=cron", "items"),
	},
	{
		Name: "endpoints", Needs: rke2.ControllerManager, Otherwise: "Services get no EndpointSlices",
		Steps: []Step{create(core+"/services", `{metadata: {name: service}, spec: {selector: {of: deployment}, ports: [{port: 80}]}}`)},
		Check: has("/apis/discovery.k8s.io/v1/namespaces/twin/endpointslices", "items"),
	},
}

var upkeep = []Exercise{
	{
		Name: "service-accounts", Needs: rke2.ControllerManager, Otherwise: "a new namespace gets no default ServiceAccount",
		Check: has(core+"/serviceaccounts/default", "metadata", "name"),
	},
	{
		Name: "root-ca", Needs: rke2.ControllerManager, Otherwise: "pods get no CA by which they could trust the API server",
		Check: rootCAVerifiesServer,
	},
	{
		Name: "garbage", Needs: rke2.ControllerManager, Otherwise: "objects whose owner is deleted are not collected",
		Steps: []Step{create(core+"/configmaps", `{metadata: {name: orphan,
			ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: gone, uid: 00000000-0000-0000-0000-000000000001}]}}`)},
		Check: isGone(core + "/configmaps/orphan"),
	},
	{
		// The controller lets five seconds pass before it begins.
		Name: "namespace-deletion", Needs: rke2.ControllerManager, Otherwise: "a deleted namespace never goes away", IsSlow: true,
		Steps: []Step{
			create("/api/v1/namespaces", `{metadata: {name: deleted}}`),
			{Verb: http.MethodDelete, Path: "/api/v1/namespaces/deleted"},
		},
		Check: isGone("/api/v1/namespaces/deleted"),
	},
	{
		Name: "node-joins", Needs: rke2.ControllerManager, Otherwise: "a new node that is Ready keeps its taint",
		Steps: []Step{create(nodes, readyNode("joined"))},
		Check: shows(nodes+"/joined", func(node yamldoc.Node) bool { return len(node.Get("spec", "taints").Items) == 0 }),
	},
	{
		Name: "pod-ranges", Needs: rke2.ControllerManager, Otherwise: "a new node gets no range of addresses for its pods",
		Check: has(nodes+"/"+Node, "spec", "podCIDR"),
	},
	{
		Name: "volumes", Needs: rke2.ControllerManager, Otherwise: "volumes do not become available to claims",
		Steps: []Step{create("/api/v1/persistentvolumes", `{metadata: {name: volume},
			spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /none}}}`)},
		Check: shows("/api/v1/persistentvolumes/volume", func(volume yamldoc.Node) bool { return volume.Get("status", "phase").Text == "Available" }),
	},
	{
		Name: "quotas", Needs: rke2.ControllerManager, Otherwise: "the use of quotas is not counted",
		Steps: []Step{create("/api/v1/namespaces/kube-public/resourcequotas", `{metadata: {name: quota}, spec: {hard: {pods: "1"}}}`)},
		Check: has("/api/v1/namespaces/kube-public/resourcequotas/quota", "status", "used"),
	},
	{
		Name: "disruption-budgets", Needs: rke2.ControllerManager, Otherwise: "disruption budgets get no status, so they block every drain",
		Steps: []Step{create("/apis/policy/v1/namespaces/twin/poddisruptionbudgets", `{metadata: {name: budget}, spec: {minAvailable: 1, selector: {matchLabels: {of: none}}}}`)},
		Check: has("/apis/policy/v1/namespaces/twin/poddisruptionbudgets/budget", "status", "observedGeneration"),
	},
	{
		Name: "aggregated-roles", Needs: rke2.ControllerManager, Otherwise: "the roles admin, edit and view get no new rules",
		Check: has("/apis/rbac.authorization.k8s.io/v1/clusterroles/view", "rules"),
	},
}

// nameInPods is the one by which pods ask for the API server.
const nameInPods = "kubernetes.default.svc"

func rootCAVerifiesServer(ctx context.Context, admin *kube.Client) error {
	published, err := admin.Send(ctx, http.MethodGet, core+"/configmaps/kube-root-ca.crt", "")
	if apierrors.IsNotFound(err) {
		return errNotSo
	}
	if err != nil {
		return err
	}
	return verifiesServer(ctx, admin.Trusting("localhost", []byte(published.Get("data", "ca.crt").Text)))
}

func verifiesServer(ctx context.Context, client *kube.Client) error {
	defer client.Close()
	err := client.Touch(ctx, "/version")
	if refusal, isOfCertificate := errors.AsType[*tls.CertificateVerificationError](err); isOfCertificate {
		return finalError{refusal}
	}
	return err
}
