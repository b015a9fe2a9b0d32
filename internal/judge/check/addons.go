package check

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// chartNeeds is the strictest level under which some well-known charts run with their default values.
// It counts the pods that a chart's operator starts in the same namespace. Each comment gives the reason and the source.
var chartNeeds = map[string]psa.Level{
	// The pods lack the security context that restricted requires (rancher/rancher v2.15.0, chart).
	"rancher": psa.LevelBaseline,

	// The operator uses the host's network and a host path (projectcalico/calico v3.32.1, charts/tigera-operator).
	"tigera-operator": psa.LevelPrivileged,
	// That chart's README names the release calico, and a HelmChart without spec.chart is known only by its name.
	"calico": psa.LevelPrivileged,
	// The agent uses the host's network, host paths and added capabilities (cilium/charts, cilium-1.20.0.tgz).
	"cilium": psa.LevelPrivileged,
	// The speaker uses the host's network and added capabilities (metallb/metallb v0.16.1, charts/metallb).
	"metallb": psa.LevelPrivileged,
	// The pods use the host's network and added capabilities (kube-vip/helm-charts, charts/kube-vip 0.9.9).
	"kube-vip": psa.LevelPrivileged,

	// The manager is privileged (longhorn/longhorn v1.12.1, chart).
	"longhorn": psa.LevelPrivileged,
	// The operator starts privileged node pods (NetApp/trident v26.06.0, cli/k8s_client/yaml_factory.go).
	"trident-operator": psa.LevelPrivileged,
	// The operator meets baseline, but the privileged CSI plugins run in its namespace
	// (rook/rook v1.19.10, pkg/operator/ceph/csi/template; v1.20.6, Documentation/Helm-Charts/csi-drivers-chart.md).
	"rook-ceph": psa.LevelPrivileged,
	// The LVM engine is on (openebs/openebs v4.2.0, charts), and its node pods are privileged
	// (openebs/lvm-localpv, deploy/helm/charts 1.5.0).
	"openebs": psa.LevelPrivileged,
	// The controller and the node pods are privileged (kubernetes-csi/csi-driver-nfs v4.13.4, charts/v4.13.4).
	"csi-driver-nfs": psa.LevelPrivileged,

	// The feature discovery worker mounts host paths (NVIDIA/gpu-operator v26.7.0, deployments/gpu-operator).
	"gpu-operator": psa.LevelPrivileged,
	// The enforcer is privileged. This is the chart's name in rancher/charts (charts/neuvector/104.0.2+up2.8.0).
	// NeuVector's own name for it is core (neuvector/neuvector-helm v2.11.0, charts/core).
	"neuvector": psa.LevelPrivileged,
	// The pods are privileged (falcosecurity/charts, charts/falco 9.1.0).
	"falco": psa.LevelPrivileged,

	// The pods use host namespaces and host paths (prometheus-community/helm-charts, charts/prometheus-node-exporter 4.56.1).
	"prometheus-node-exporter": psa.LevelPrivileged,
	// It includes the node exporter (prometheus-community/helm-charts, charts/kube-prometheus-stack 88.5.3).
	"kube-prometheus-stack": psa.LevelPrivileged,
	// It includes the node exporter (rancher/charts, charts/rancher-monitoring/104.1.2+up57.0.3).
	"rancher-monitoring": psa.LevelPrivileged,
	// The operator starts Fluent Bit, which mounts the host's logs
	// (rancher/charts, charts/rancher-logging/104.1.2+up4.8.0; kube-logging/logging-operator 0074808, pkg/resources/fluentbit).
	"rancher-logging": psa.LevelPrivileged,
	// The pods mount host paths (fluent/helm-charts, charts/fluent-bit 0.58.1).
	"fluent-bit": psa.LevelPrivileged,
}

// operatorNeeds has the charts whose operator labels its namespace as privileged before it starts other pods.
// The namespace then only has to admit the operator, which needs this level.
var operatorNeeds = map[string]psa.Level{
	// The label is set in NetApp/trident v26.06.0, operator/controllers/orchestrator/installer/installer.go.
	"trident-operator": psa.LevelBaseline,
}

// archiveSuffix matches the end of an archive's name, such as -1.2.3.tgz or -v1.2.3-rc1.tgz.
var archiveSuffix = regexp.MustCompile(`(-v?[0-9]+\.[0-9].*)?\.tgz$`)

// AddOn is a chart or a workload that RKE2 installs from its auto-deploy folder.
type AddOn struct {
	Kind, Name, Namespace string
	finding.Place
	// Needs is the strictest level at which it runs, as far as is known.
	Needs psa.Level
	// Labels are those that the folder gives its namespace.
	Labels map[string]string

	// operatorNeeds is set where an operator labels the namespace itself, and pod for a workload.
	operatorNeeds psa.Level
	pod           *corev1.PodTemplateSpec
}

// AddOns lists those of a node.
func AddOns(node *rke2.Snapshot) []AddOn {
	c := checker{Subject: Subject{Node: node}, config: node.Config}
	docs := c.autoDeployed()
	labelled := map[string]map[string]string{}
	for _, doc := range docs {
		if doc.Get("kind").Text == "Namespace" {
			labels := map[string]string{}
			for _, label := range doc.Get("metadata", "labels").Fields {
				labels[label.Key] = label.Value.Text
			}
			labelled[doc.Get("metadata", "name").Text] = labels
		}
	}
	var addOns []AddOn
	for _, doc := range docs {
		addOn := AddOn{Kind: doc.Get("kind").Text, Name: doc.Get("metadata", "name").Text, Place: doc.Place, pod: podOf(doc)}
		addOn.Namespace = cmp.Or(doc.Get("spec", "targetNamespace").Text, doc.Get("metadata", "namespace").Text, "default")
		addOn.Labels = labelled[addOn.Namespace]
		switch {
		case addOn.Kind == "HelmChart":
			addOn.Needs = cmp.Or(chartNeeds[chartOf(doc)], psa.LevelRestricted)
			addOn.operatorNeeds = operatorNeeds[chartOf(doc)]
		case addOn.pod != nil:
			addOn.Needs = admission.Strictest(node.Version.Minor, addOn.pod)
		default:
			continue
		}
		addOns = append(addOns, addOn)
	}
	return addOns
}

// addOns finds what RKE2's auto-deploy folder would install into a namespace that will not admit its pods.
func (c *checker) addOns() {
	if !c.server.Flags.Switches().On(admission.PodSecurity) {
		return
	}
	security := c.admission.Security()
	for _, addOn := range AddOns(c.Node) {
		namespace := addOn.Namespace
		labels := map[string]string{}
		maps.Copy(labels, addOn.Labels)
		maps.Copy(labels, c.Namespaces(namespace))
		enforced := security.In(namespace, labels).Enforce.Level

		admitsOperator := addOn.operatorNeeds != "" && psa.CompareLevels(addOn.operatorNeeds, enforced) >= 0
		admitsPod := addOn.pod != nil && len(security.Refusals(namespace, labels, c.Node.Version.Minor, addOn.pod)) == 0
		if admitsOperator || admitsPod || psa.CompareLevels(addOn.Needs, enforced) >= 0 {
			continue
		}
		c.found.Add(finding.AddOnRefused.At(addOn.Place, "%s %s needs level %s, and namespace %s enforces %s", addOn.Kind, addOn.Name, addOn.Needs, namespace, enforced).
			So("RKE2 deploys it, and its pods are refused.").
			Do("write namespaces: {%s: {podSecurity: %s}} in the policy, or exempt the namespace", namespace, addOn.Needs))
	}
}

// chartOf returns the name to look up in chartNeeds for a HelmChart.
func chartOf(doc yamldoc.Node) string {
	release := doc.Get("metadata", "name").Text
	chart := doc.Get("spec", "chart").Text
	name := chartName(cmp.Or(chart, release))

	// Any project can have a chart named core, so the name alone does not identify NeuVector.
	origin := strings.Join([]string{doc.Get("spec", "repo").Text, chart, release}, " ")
	if name == "core" && strings.Contains(origin, "neuvector") {
		return "neuvector"
	}
	return name
}

// chartName takes the name out of repo/name, oci://host/name with or without a tag or digest, or a URL of name-1.2.3.tgz.
func chartName(chart string) string {
	name := path.Base(chart)
	name, _, _ = strings.Cut(name, "@")
	name, _, _ = strings.Cut(name, ":")
	return archiveSuffix.ReplaceAllString(name, "")
}

func podOf(doc yamldoc.Node) *corev1.PodTemplateSpec {
	kind := doc.Get("kind").Text
	if !slices.Contains([]string{"Pod", "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "Job", "CronJob"}, kind) {
		return nil
	}
	if kind == "Pod" {
		doc = yamldoc.Node{}.With(doc, "spec", "template")
	}
	var workload kube.Templated
	if data, err := json.Marshal(doc.Value()); err != nil || json.Unmarshal(data, &workload) != nil {
		return nil
	}
	return workload.Pod()
}

// autoDeployed reads the folder as RKE2 does. It leaves out RKE2's own charts, which are large, and go to kube-system.
func (c *checker) autoDeployed() []yamldoc.Node {
	var docs []yamldoc.Node
	top := c.config.AutoDeployDir()
	for _, path := range c.manifestsBelow(top, 0) {
		isPackaged := filepath.Dir(path) == top && slices.Contains(rke2.PackagedManifests, stemOf(path))
		if isPackaged || c.config.Disables(stemOf(path)) || c.Node.Files.Exists(path+".skip") {
			continue
		}
		some, _ := yamldoc.ParseAll(path, c.Node.Files.Read(path).Data) // RKE2 reports a broken one itself, on its Addon
		for _, doc := range some {
			docs = append(append(docs, doc), doc.Get("items").Items...)
		}
	}
	return docs
}

// manifestsBelow lists the files that RKE2 takes for manifests, but for those in a folder that is disabled.
func (c *checker) manifestsBelow(dir string, depth int) []string {
	const deepest = 8
	var paths []string
	entries, _ := c.Node.Files.List(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		switch {
		case strings.HasPrefix(entry.Name, "."):
		case entry.Dir && depth < deepest && !c.config.Disables(entry.Name):
			paths = append(paths, c.manifestsBelow(path, depth+1)...)
		case !entry.Dir && (rke2.IsDropInName(entry.Name) || strings.HasSuffix(entry.Name, ".json")):
			paths = append(paths, path)
		}
	}
	return paths
}

func stemOf(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// deletedManifests finds a file of the operator's that goes with a disabled chart of RKE2's, since it has the same name.
// Package drift has the one that RKE2 first writes over.
func (c *checker) deletedManifests() {
	top := c.config.AutoDeployDir()
	for _, path := range c.manifestsBelow(top, 0) {
		stem := stemOf(path)
		isOwnName := slices.Contains(rke2.PackagedManifests, stem) && path != filepath.Join(top, stem+".yaml")
		cni := strings.TrimSuffix(strings.TrimPrefix(stem, "rke2-"), "-crd")
		isOfOtherCNI := slices.Contains([]string{"calico", "canal", "cilium"}, cni) && cni != c.primaryCNI()
		if isOwnName && (c.config.Disables(stem) || isOfOtherCNI) {
			c.found.Add(finding.ManifestDeleted.At(finding.In(path), "%s has the name of %s, which is disabled", filepath.Base(path), stem).
				So("RKE2 deletes the file, and all that it has installed.").Do("give the file a name of your own"))
		}
	}
}

// HasChartValues reports whether the auto-deploy folder gives any chart values of the operator's.
func HasChartValues(node *rke2.Snapshot) bool {
	c := checker{Subject: Subject{Node: node}, config: node.Config}
	return slices.ContainsFunc(c.autoDeployed(), func(doc yamldoc.Node) bool {
		spec := doc.Get("spec")
		hasValues := spec.Has("valuesContent") || spec.Has("values") || spec.Has("valuesSecrets") || spec.Has("set")
		return hasValues && strings.HasPrefix(doc.Get("kind").Text, "HelmChart")
	})
}
