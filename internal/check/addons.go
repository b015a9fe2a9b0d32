package check

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/kube"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
)

// chartNeeds is the strictest level under which some well-known charts run with their default values.
var chartNeeds = map[string]psa.Level{
	"rancher": psa.LevelBaseline,

	"calico": psa.LevelPrivileged, "tigera-operator": psa.LevelPrivileged, "cilium": psa.LevelPrivileged, "metallb": psa.LevelPrivileged,
	"kube-vip": psa.LevelPrivileged, "longhorn": psa.LevelPrivileged, "trident-operator": psa.LevelPrivileged, "rook-ceph": psa.LevelPrivileged,
	"openebs": psa.LevelPrivileged, "csi-driver-nfs": psa.LevelPrivileged, "gpu-operator": psa.LevelPrivileged, "neuvector": psa.LevelPrivileged,
	"kube-prometheus-stack": psa.LevelPrivileged, "prometheus-node-exporter": psa.LevelPrivileged, "rancher-monitoring": psa.LevelPrivileged,
	"rancher-logging": psa.LevelPrivileged, "fluent-bit": psa.LevelPrivileged, "falco": psa.LevelPrivileged,
}

// addOns finds what RKE2's auto-deploy folder would install into a namespace that will not admit its pods.
func (c *checker) addOns() {
	if !c.server.Flags.Switches().On(admission.PodSecurity) {
		return
	}
	docs := c.autoDeployed(c.config.DataPath("server/manifests"), 0)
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
	security := c.admission.Security()
	for _, doc := range docs {
		name, kind := doc.Get("metadata", "name").Text, doc.Get("kind").Text
		namespace := cmp.Or(doc.Get("spec", "targetNamespace").Text, doc.Get("metadata", "namespace").Text, "default")
		labels := map[string]string{}
		maps.Copy(labels, labelled[namespace])
		maps.Copy(labels, c.Namespaces(namespace))
		enforced := security.In(namespace, labels).Enforce

		needs := psa.LevelRestricted
		if kind == "HelmChart" {
			needs = cmp.Or(chartNeeds[chartName(cmp.Or(doc.Get("spec", "chart").Text, name))], needs)
		} else if pod := podOf(doc); pod != nil && len(security.Refusals(namespace, labels, c.Node.Version.Minor, pod)) > 0 {
			needs = admission.Strictest(c.Node.Version.Minor, pod)
		}
		if psa.CompareLevels(needs, enforced.Level) < 0 {
			c.found.Add(finding.AddOnRefused.At(doc.Place, "%s %s needs level %s, and namespace %s enforces %s", kind, name, needs, namespace, enforced.Level).
				So("RKE2 deploys it, and its pods are refused.").Do("write namespaces: {%s: {podSecurity: %s}} in the policy, or exempt the namespace", namespace, needs))
		}
	}
}

// chartName takes the name out of repo/name, oci://host/name or a URL of name-1.2.3.tgz.
func chartName(chart string) string {
	name := path.Base(chart)
	if i := strings.IndexAny(name, "0123456789"); strings.HasSuffix(name, ".tgz") && i > 0 {
		return strings.TrimSuffix(strings.TrimSuffix(name[:i], "-v"), "-")
	}
	return name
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

// autoDeployed reads the folder as RKE2 does. RKE2's own charts are large, and go to kube-system.
func (c *checker) autoDeployed(dir string, depth int) []yamldoc.Node {
	const deepest = 8
	var docs []yamldoc.Node
	entries, _ := c.Node.Files.List(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		stem := strings.TrimSuffix(entry.Name, filepath.Ext(entry.Name))
		switch {
		case strings.HasPrefix(entry.Name, ".") || strings.HasPrefix(entry.Name, "rke2-") || slices.Contains(c.config.Texts("disable"), stem):
		case entry.Dir && depth < deepest:
			docs = append(docs, c.autoDeployed(path, depth+1)...)
		case (rke2.IsDropInName(entry.Name) || strings.HasSuffix(entry.Name, ".json")) && !c.Node.Files.Exists(path+".skip"):
			some, _ := yamldoc.ParseAll(path, c.Node.Files.Read(path).Data) // RKE2 reports a broken one itself, on its Addon
			for _, doc := range some {
				docs = append(append(docs, doc), doc.Get("items").Items...)
			}
		}
	}
	return docs
}
