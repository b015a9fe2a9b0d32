package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/known"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func wouldExit(component rke2.Component) string {
	title := component.Title
	if rest, hasArticle := strings.CutPrefix(title, "the "); hasArticle {
		title = "The " + rest
	}
	return title + " would exit at start."
}

// componentFlags judges the items of each component's key. etcd's are no flags, and go into its config file.
func (c *checker) componentFlags() {
	for _, component := range c.Node.Components() {
		if flagTable(component.Name).Rows == nil {
			continue
		}
		given := c.Node.ItemsOf(component)
		last := given.AsPassed().LastOfEach()
		for _, flag := range given {
			if c.flagName(component, flag) {
				c.flagValue(component, flag, last[flag.Name])
			}
		}
		c.leaseTimes(component, given)
		for _, item := range given.Items("feature-gates") {
			c.featureGate(item, component)
		}
	}
}

var wellFormedFlag = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*`)

// flagName reports whether the component takes a flag of that name, and adds a finding if it does not.
func (c *checker) flagName(component rke2.Component, flag rke2.Flag) bool {
	name := flag.Name
	isAPIServers := component.Name == rke2.KubeAPIServer
	switch {
	case name == "" || strings.HasPrefix(name, "["): // reported as an empty item, or as a map
		return false
	case isAPIServers && (name == "advertise-port" || name == "basic-auth-file"): // RKE2 takes these out
		return false
	case wellFormedFlag.FindString(name) != name:
		word := wellFormedFlag.FindString(strings.TrimLeft(flag.Spelling(), "- "))
		c.found.Add(finding.FlagUnknown.At(flag.Place, "the item for %s is not of the form name=value", cmp.Or(word, component.Title)).
			So("%s", wouldExit(component)).Do("write one name=value for each item, with no space around the ="))
		return false
	}
	lack, lacks := flagTable(component.Name).lacks(name, c.Node.Version.Minor, "flag of "+component.Title)
	if lacks {
		c.found.Add(c.redirected(lack, component, flag).finding(finding.FlagUnknown, flag.Place, flag.Spelling(), wouldExit(component)))
	}
	return !lacks
}

// redirected says where a flag belongs, if the component has never had it and something else has.
func (c *checker) redirected(lack lack, component rke2.Component, flag rke2.Flag) lack {
	name, table := flag.Name, flagTable(component.Name)
	if table.Rows[name] != "" {
		return lack
	}
	owners := c.ownersOf(name)
	meant := meantFlag(name, table.names(c.Node.Version.Minor))
	splitFrom := c.flagWithPairsBefore(component, flag)
	flag.Name = meant
	switch {
	case splitFrom != "":
		lack.fix = fmt.Sprintf("if it belongs to %s, put quotes around that whole item, since YAML splits a list in [ ] at each comma", splitFrom)
	case component.Name == rke2.Kubelet && kubeletFieldLike(name) != "":
		lack.fix = fmt.Sprintf("it has no flag for that; set %s in its config file", kubeletFieldLike(name))
	case len(owners) == 1 && rke2.TypeOf(name) == rke2.NoKey:
		lack.cause = fmt.Sprintf("is a flag of %s, not of %s", owners[0].Title, component.Title)
		lack.fix, lack.certain = "move it to "+c.homeOfFlags(owners[0], flag.Place), true
	case meant != "" && !c.trial().isRefusedValue(component, flag):
		lack.fix, lack.misspelt = fmt.Sprintf("did you mean %s?", meant), true
	case rke2.TypeOf(name) != rke2.NoKey && c.config.Ours(flag.Place):
		lack.fix = "remove it, unless you mean RKE2's own key of that name, which goes in an entry under rke2"
	case rke2.TypeOf(name) != rke2.NoKey:
		lack.fix = "remove it, unless you mean RKE2's own key of that name, which goes at the top level of the file"
	case len(owners) > 1:
		lack.cause = fmt.Sprintf("is a flag of other components, not of %s", component.Title)
		lack.fix, lack.certain = "remove it", true
	default:
		lack.fix = "check the spelling, or remove it"
	}
	return lack
}

// homeOfFlags is where a component's flags go in the file that a place was written in. A place in the block stands for the policy.
func (c *checker) homeOfFlags(component rke2.Component, place finding.Place) string {
	switch {
	case !c.config.Ours(place):
		return component.ArgKey
	case component.Name == rke2.KubeAPIServer:
		return "apiServer.args"
	case rke2.Worker.Uses(component.ArgKey):
		return "rke2: {all: {" + component.ArgKey + ": [NAME=VALUE]}}"
	}
	return "rke2: {servers: {" + component.ArgKey + ": [NAME=VALUE]}}"
}

// meantFlag returns the flag that a name is a misspelling of, or the end of. It is "" if there is none.
func meantFlag(name string, names []string) string {
	if nearest := finding.Nearest(name, names); nearest != "" {
		return nearest
	}
	longer := slices.DeleteFunc(names, func(other string) bool { return !strings.HasSuffix(other, "-"+name) })
	if len(longer) != 1 {
		return ""
	}
	return longer[0]
}

// trial returns a checker whose findings do not count, to try a fix before it is suggested.
func (c *checker) trial() *checker {
	trial := *c
	trial.found = nil
	return &trial
}

func (c *checker) isRefusedValue(component rke2.Component, flag rke2.Flag) bool {
	c.flagValue(component, flag, flag)
	return c.found.HasErrors()
}

// ownersOf lists the components that have a flag in the node's release, the likeliest first.
func (c *checker) ownersOf(flag string) []rke2.Component {
	var owners []rke2.Component
	for _, name := range []rke2.Program{rke2.KubeAPIServer, rke2.Kubelet, rke2.ControllerManager, rke2.Scheduler, rke2.KubeProxy} {
		if flagTable(name).has(flag, c.Node.Version.Minor) {
			owners = append(owners, rke2.ComponentNamed(name))
		}
	}
	// A key such as name or log-level says nothing of etcd, and would do harm there.
	if kind, isEtcds := etcdKeys[flag]; isEtcds && (kind != known.Plain || strings.HasPrefix(flag, "auto-compaction-") || flag == "listen-metrics-urls") {
		owners = append(owners, rke2.ComponentNamed(rke2.Etcd))
	}
	return owners
}

// featureGate finds a gate that a component would exit on. All components share one set of them.
func (c *checker) featureGate(item rke2.Flag, component rke2.Component) {
	effect := wouldExit(component)
	name, text, _ := strings.Cut(item.Value, "=")
	name, minor := strings.TrimPrefix(strings.TrimSpace(name), "kube:"), c.Node.Version.Minor
	value, err := strconv.ParseBool(strings.TrimSpace(text))
	lack, lacks := gateTable().lacks(name, minor, "feature gate")
	switch mark := gateTable().Mark(name, minor); {
	case item.Value == "":
	case err != nil:
		name = wellFormedFlag.FindString(name)
		c.found.Add(finding.InvalidValue.At(item.Place, "feature gate %q is not set to true or false", name).So("%s", effect).Do("write %s=true or %s=false", name, name))
	case lacks:
		// The table is the API server's, and another component may have a few gates of its own.
		lack.certain = lack.certain && (component.Name == rke2.KubeAPIServer || gateTable().Rows[name] != "")
		lack.misspelt = lack.misspelt || slices.Contains(gateTable().Minors, minor)
		c.found.Add(lack.finding(finding.GateUnknown, item.Place, name, effect))
	case mark == known.LockedTrue && !value, mark == known.LockedFalse && value:
		c.found.Add(finding.GateUnknown.At(item.Place, "feature gate %s is locked to %t in Kubernetes 1.%d", name, !value, minor).So("%s", effect).Do("remove it"))
	}
}

// leaseTimes finds times with which the controller manager or the scheduler cannot take part in an election.
func (c *checker) leaseTimes(component rke2.Component, flags rke2.Flags) {
	const jitter = 1.2
	var place finding.Place
	span := func(name, usual string) time.Duration {
		flag := flags.Last("leader-elect-" + name)
		place = cmp.Or(place, flag.Place)
		parsed, _ := time.ParseDuration(cmp.Or(flag.Value, usual))
		return parsed
	}
	lease, renewal, retry := span("lease-duration", "15s"), span("renew-deadline", "10s"), span("retry-period", "2s")
	areKnown := lease > 0 && renewal > 0 && retry > 0
	areInOrder := lease > renewal && renewal > time.Duration(jitter*float64(retry))
	if areKnown && !areInOrder && !flags.Last("leader-elect").IsOff() {
		c.found.Add(finding.SettingsConflict.At(place, "leader-elect-lease-duration would be %s, leader-elect-renew-deadline %s and leader-elect-retry-period %s", lease, renewal, retry).
			So("%s", wouldExit(component)).Do("make each of the three clearly longer than the next"))
	}
}

// flagWithPairsBefore names the flag just before an item on its line, if the value of that flag is itself a name=value. It is "" otherwise.
func (c *checker) flagWithPairsBefore(component rke2.Component, item rke2.Flag) string {
	items := c.config.Flags(component.ArgKey)
	if c.config.Ours(item.Place) {
		items = c.Parts.Flags(component.Name) // These have the policy's lines.
		item = items.Last(item.Name)
	}
	i := slices.Index(items, item)
	if i < 1 || items[i-1].Place != item.Place || !strings.Contains(items[i-1].Value, "=") {
		return ""
	}
	return items[i-1].Name
}
