package check

import (
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	schedulerconfig "k8s.io/kube-scheduler/config/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// configFile describes a kind of file that a component decodes into one of its types.
type configFile struct {
	component rke2.Program
	kind      string
	group     string
	// versions are the versions of the group, the best first, each with the minors that have it.
	versions []apiVersion
	schema   func() yamldoc.Schema
	// isLenient is set if the component starts in spite of an unknown field.
	isLenient bool
}

// apiVersion is in Kubernetes from the minor first on. If gone is not 0, it is the first minor without it.
type apiVersion struct {
	name        string
	first, gone int
}

func (f configFile) versionsIn(minor int) []string {
	var versions []string
	for _, version := range f.versions {
		isServed := minor >= version.first && (version.gone == 0 || minor < version.gone)
		if isServed || minor == 0 {
			versions = append(versions, f.group+"/"+version.name)
		}
	}
	return versions
}

// decode judges a file's syntax, header and shape. It reports whether the content is fit to be judged further.
func (c *checker) decode(expected configFile, file hostfs.File) (yamldoc.Node, bool) {
	if file.Err != nil {
		return yamldoc.Node{}, false // the flag that names it has a finding
	}
	effect, name := wouldExit(rke2.ComponentNamed(expected.component)), filepath.Base(file.Path)
	doc, problems := yamldoc.Parse(file.Path, file.Data)
	if problems != nil {
		c.found.Add(problems[0].So("%s", effect))
		return doc.Node, false
	}
	if !c.header(expected, doc.Node, effect) {
		return doc.Node, false
	}
	isFit := true
	// A newer release, or an older version of the file, may have fields that the steward's types lack.
	mayKnowMore := c.Node.Version.Minor > rke2.NewestMinor || strings.HasPrefix(doc.Get("apiVersion").Text, "kubescheduler.config.k8s.io/v1beta")
	for _, mistake := range expected.schema().Check(doc.Node, name) {
		if mistake.Code != finding.WrongType && (expected.isLenient || mayKnowMore) {
			c.found.Add(mistake.As(finding.Warning).So("The file does not mean what it says."))
			continue
		}
		c.found.Add(mistake.So("%s", effect))
		isFit = false
	}
	return doc.Node, isFit
}

func (c *checker) header(expected configFile, doc yamldoc.Node, effect string) bool {
	name, version := filepath.Base(doc.File), doc.Get("apiVersion")
	versions := expected.versionsIn(c.Node.Version.Minor)
	switch {
	case len(versions) == 0: // the release lacks the flag too, which has a finding
	case version.Text == "" || doc.Get("kind").Text != expected.kind:
		c.found.Add(finding.InvalidValue.At(doc.Get("kind").Place, "%s does not say that its kind is %s", name, expected.kind).So("%s", effect).
			Do("begin it with apiVersion: %s and kind: %s", versions[0], expected.kind))
	case !slices.Contains(versions, version.Text):
		shown := rke2.MaskValue(version.Text)
		c.found.Add(finding.InvalidValue.At(version.Place, "%s has apiVersion %s, which this release does not read", name, shown).So("%s", effect).
			Do("%s", replace(strconv.Quote(shown), strconv.Quote(versions[0]))))
	default:
		return true
	}
	return false
}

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
