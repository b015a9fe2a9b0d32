package check

import (
	"cmp"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// defaultRequests are what RKE2 requests for its static pods.
var defaultRequests = map[string]string{
	"kube-apiserver-cpu": "250m", "kube-apiserver-memory": "1024Mi",
	"etcd-cpu": "200m", "etcd-memory": "512Mi",
	"kube-controller-manager-cpu": "200m", "kube-controller-manager-memory": "256Mi",
	"kube-proxy-cpu": "250m", "kube-proxy-memory": "128Mi",
	"kube-scheduler-cpu": "100m", "kube-scheduler-memory": "128Mi",
	"cloud-controller-manager-cpu": "100m", "cloud-controller-manager-memory": "128Mi",
}

const (
	keyRequests = "control-plane-resource-requests"
	keyLimits   = "control-plane-resource-limits"
	keyProbes   = "control-plane-probe-configuration"
)

// resources judges the requests, limits and probes of the static pods.
func (c *checker) resources() {
	requests, limits := c.amounts(keyRequests), c.amounts(keyLimits)
	for name, limit := range limits {
		request := cmp.Or(requests[name].Text, defaultRequests[name])
		amount := resource.MustParse(limit.Text)
		if c.Node.Runs(programOf(name)) && amount.Cmp(resource.MustParse(request)) < 0 {
			c.found.Add(finding.SettingsConflict.At(limit.Place, "the limit of %s in %s, %s, is below its request, %s", name, keyLimits, limit.Text, request).
				So("The pod would be invalid, and would not start.").Do("raise the limit, or lower the request in %s", keyRequests))
		}
	}
	for name, value := range c.settingsIn(keyProbes, probeSettings()) {
		c.judge(notNegative, name+" of "+keyProbes, value, rke2Exits)
	}
}

// amounts returns the valid quantities of a key, by name.
func (c *checker) amounts(key string) map[string]rke2.Value {
	amounts := c.settingsIn(key, slices.Sorted(maps.Keys(defaultRequests)))
	for name, value := range amounts {
		isOfOtherNodes := c.Node.Role == rke2.Worker && !c.Node.Runs(programOf(name))
		if isOfOtherNodes {
			delete(amounts, name)
		} else if !isAmount(value.Text) {
			c.found.Add(finding.SettingIgnored.At(value.Place, "%q for %s in %s is not a quantity", rke2.MaskValue(value.Text), name, key).
				So("RKE2 logs it, and goes on without it.").Do("write %s", quantity.example))
			delete(amounts, name)
		}
	}
	return amounts
}

// programOf is the pod that a name such as etcd-cpu is about.
func programOf(name string) rke2.Program { return rke2.Program(name[:strings.LastIndex(name, "-")]) }

func probeSettings() []string {
	var names []string
	for _, pod := range rke2.StaticPods() {
		for _, probe := range []string{"liveness", "readiness", "startup"} {
			for _, field := range []string{"initial-delay-seconds", "timeout-seconds", "period-seconds", "failure-threshold"} {
				names = append(names, string(pod.Name)+"-"+probe+"-"+field)
			}
		}
	}
	return names
}

// settingsIn returns the name=value items of a key that have a known name, and adds a finding for each of the others.
func (c *checker) settingsIn(key string, known []string) map[string]rke2.Value {
	settings := map[string]rke2.Value{}
	for _, item := range c.config.Items(key) {
		name, text, hasValue := strings.Cut(item.Text, "=")
		switch {
		case !hasValue:
			c.found.Add(finding.InvalidValue.At(item.Place, "an item of %s is not of the form name=value", key).So(rke2Exits).
				Do("write one such as %s=VALUE, with no comma after the last", known[0]))
		case !slices.Contains(known, name):
			fix := finding.Suggest(name, known, "write a name such as "+known[0])
			if slices.Contains(known, "kube-"+name) {
				fix = "did you mean kube-" + name + "?"
			}
			c.found.Add(finding.SettingIgnored.At(item.Place, "%q is not a name that %s knows", rke2.MaskValue(name), key).So("RKE2 silently ignores it.").Do("%s", fix))
		default:
			settings[name] = rke2.Value{Text: text, Place: item.Place}
		}
	}
	return settings
}

var variableItem = regexp.MustCompile(`^[^=\s]+=`)

// variable does not show the item, which may be a secret that has lost its name.
func (c *checker) variable(key string, item rke2.Value) {
	if !variableItem.MatchString(item.Text) {
		c.found.Add(finding.SettingIgnored.At(item.Place, "an item of %s is not of the form NAME=value", key).
			So("The pod does not get that variable.").Do("write NAME=value, with no space before the ="))
	}
}

// probedAddresses finds a component that would not listen on localhost, where the kubelet probes it.
func (c *checker) probedAddresses() {
	for _, name := range []rke2.Program{rke2.ControllerManager, rke2.Scheduler} {
		component := rke2.ComponentNamed(name)
		flag := c.config.Flags(component.ArgKey).Last("bind-address")
		address := net.ParseIP(flag.Value)
		if c.Node.Runs(name) && address != nil && !address.IsUnspecified() && !address.IsLoopback() {
			c.found.Add(finding.SettingsConflict.At(flag.Place, "%s would listen only on %s", component.Title, flag.Value).
				So("The kubelet probes it on localhost, and would kill it every few minutes.").
				Do("write bind-address=0.0.0.0, which other machines reach too"))
		}
	}
}
