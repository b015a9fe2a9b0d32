package check

import (
	"math"
	"path/filepath"
	"strings"
	"sync"

	schedulerconfig "k8s.io/kube-scheduler/config/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

var schedulerConfigFile = configFile{
	component: rke2.Scheduler, kind: "KubeSchedulerConfiguration", group: schedulerconfig.GroupName,
	versions: []apiVersion{{name: "v1"}, {name: "v1beta3", gone: 29}, {name: "v1beta2", gone: 28}},
	schema:   sync.OnceValue(yamldoc.SchemaOf[schedulerconfig.KubeSchedulerConfiguration]),
}

// proxyConfigFile has no schema, since kube-proxy only warns of what it does not know.
var proxyConfigFile = configFile{
	component: rke2.KubeProxy, kind: "KubeProxyConfiguration", group: "kubeproxy.config.k8s.io", versions: []apiVersion{{name: "v1alpha1"}},
	schema: func() yamldoc.Schema { return yamldoc.Anything },
}

func (c *checker) scheduler() {
	doc, isFit := c.fileOfPod(schedulerConfigFile, "server/cred/scheduler.kubeconfig")
	if !isFit {
		return
	}
	effect := wouldExit(rke2.ComponentNamed(rke2.Scheduler))
	c.judgeField(between(0, 100), "percentageOfNodesToScore", doc.Get("percentageOfNodesToScore"), effect)
	c.judgeField(between(1, math.MaxInt32), "parallelism", doc.Get("parallelism"), effect)
	names := map[string]bool{}
	profiles := doc.Get("profiles").Items
	for _, profile := range profiles {
		name := profile.Get("schedulerName").Text
		if names[name] || name == "" && len(profiles) > 1 {
			c.found.Add(finding.InvalidValue.At(profile.Place, "a profile has no schedulerName of its own").So("%s", effect).Do("give each profile another schedulerName"))
		}
		names[name] = true
		for _, point := range profile.Get("plugins").Fields {
			c.schedulerPlugins(point.Value.Get("enabled").Items, effect)
		}
		c.schedulerPlugins(profile.Get("pluginConfig").Items, "The scheduler would ignore those settings.")
	}
}

// commonSchedulerPlugins are not all that there are, so only a near miss of one is known to be wrong.
var commonSchedulerPlugins = strings.Fields(`DefaultBinder DefaultPreemption DynamicResources ImageLocality InterPodAffinity NodeAffinity
	NodeName NodePorts NodeResourcesBalancedAllocation NodeResourcesFit NodeUnschedulable NodeVolumeLimits PodTopologySpread PrioritySort
	SchedulingGates SelectorSpread TaintToleration VolumeBinding VolumeRestrictions VolumeZone`)

func (c *checker) schedulerPlugins(plugins []yamldoc.Node, effect string) {
	for _, plugin := range plugins {
		name := plugin.Get("name")
		if meant := nearMiss(name.Text, commonSchedulerPlugins); meant != "" && meant != name.Text {
			c.found.Add(finding.InvalidValue.At(name.Place, "%q is not a plugin of the scheduler", name.Text).As(finding.Warning).So("%s", effect).Do("did you mean %s?", meant))
		}
	}
}

func (c *checker) proxyFile() {
	if doc, isFit := c.fileOfPod(proxyConfigFile, "agent/kubeproxy.kubeconfig"); isFit {
		c.judgeField(c.proxyModes(), "mode", doc.Get("mode"), wouldExit(rke2.ComponentNamed(rke2.KubeProxy)))
	}
}

// fileOfPod judges the config file of a component that, once it has one, ignores the kubeconfig that RKE2 passes.
func (c *checker) fileOfPod(expected configFile, kubeconfig string) (doc yamldoc.Node, isFit bool) {
	component := rke2.ComponentNamed(expected.component)
	flag := c.config.Flags(component.ArgKey).Last("config")
	if !c.Node.Runs(component.Name) || flag.Value == "" || !c.componentFile(component, flag) {
		return doc, false
	}
	doc, isFit = c.decode(expected, c.Node.Files.Read(flag.Value))
	if connection := doc.Get("clientConnection"); isFit && connection.Get("kubeconfig").Text == "" {
		c.found.Add(finding.InvalidValue.At(connection.Place, "%s has no clientConnection.kubeconfig, and with a config file RKE2's flag for that is ignored", filepath.Base(flag.Value)).
			So("%s", wouldExit(component)).Do("add clientConnection: {kubeconfig: %s}", c.config.DataPath(kubeconfig)))
	}
	if named := doc.Get("clientConnection", "kubeconfig"); isFit {
		c.componentFile(component, rke2.Flag{Name: "clientConnection.kubeconfig", Value: named.Text, Place: named.Place})
	}
	return doc, isFit
}
