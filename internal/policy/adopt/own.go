package adopt

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/drift"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
)

// ownSettings gives the operator's admission file and keys as the edits that would make them of RKE2's defaults.
// It leaves out what another manager writes, and what belongs in the node's own config.
func ownSettings(node *rke2.Snapshot) []store.HandEdit {
	var edits []store.HandEdit
	for _, key := range node.Base.Keys() {
		if !nodeconfig.Takes(key) || !node.Reads(key) {
			continue
		}
		for _, value := range valuesThatCount(node.Base, key) {
			if value.Text != "" && nodeconfig.TakesItem(key, value.Text) {
				edits = append(edits, drift.KeyEdit(value.Place, key, value.Text, "sets "+key+": "+rke2.Mask(key, value.Text)))
			}
		}
	}
	if node.Role.HasAPIServer() {
		edits = slices.Concat(edits, ownAdmission(node), ownFlags(node))
	}
	return slices.DeleteFunc(edits, func(edit store.HandEdit) bool { return node.Manager(edit.File) != "" })
}

// valuesThatCount leaves out a flag's value that a later one overrides.
func valuesThatCount(config rke2.Config, key string) []rke2.Value {
	values := config.Setting(key).Values
	component := rke2.ComponentWithArgs(key)
	if component.Name == "" {
		return values
	}
	given := config.Flags(key)
	return slices.DeleteFunc(slices.Clone(values), func(value rke2.Value) bool {
		flag := rke2.ParseFlag(value.Text, value.Place)
		return component.Name.TakesOneValue(flag.Name) && given.Last(flag.Name).Value != flag.Value
	})
}

func ownAdmission(node *rke2.Snapshot) []store.HandEdit {
	server := node.APIServer(node.Base)
	own, problems := server.Admission()
	if server.UsesDefaultAdmission() || problems.HasErrors() {
		return nil
	}
	usual, _ := admission.Parse(rke2.BuiltIn, node.Version.DefaultPodSecurity(node.Base.CIS()), node.Version.Minor, nil)
	return drift.AdmissionEdits(usual, own)
}

// ownFlags has one edit for each flag, with the value that counts.
func ownFlags(node *rke2.Snapshot) []store.HandEdit {
	given := node.Base.Flags(rke2.KeyAPIServerArg).Without(rke2.FlagAdmissionFile).AsPassed()
	reading := rke2.KubeAPIServer.Read(given)
	var flags rke2.Flags
	for _, name := range slices.Sorted(maps.Keys(reading)) {
		flag := given.Last(name)
		if !rke2.KubeAPIServer.TakesOneValue(name) && len(given.All(name)) > 1 {
			flag.Value = reading.Text(name)
		}
		flags = append(flags, flag)
	}
	return drift.FlagEdits(rke2.ComponentNamed(rke2.KubeAPIServer), flags)
}

// adoptOwn takes over one of the operator's own settings, unless the policy says it already or something would then run otherwise.
func (a *adoption) adoptOwn(edit store.HandEdit) {
	if err := a.obstacleTo(edit); err != nil {
		a.note(edit.File+" "+edit.What, err)
		return
	}
	change := func(root *yaml.Node) error { return apply(root, edit, a.scopeOf(edit)) }
	merged, err := merge(a.Policy, change)
	if err == nil {
		before, after := a.planOf(a.Policy), a.planOf(merged)
		if after.To.Policy == before.To.Policy && !after.Findings.Beyond(before.Findings).HasErrors() {
			return
		}
		if !runsAlike(before, after) {
			err = errors.New("the policy cannot say it without a change of what runs")
		}
	}
	if err == nil {
		err = a.try(change)
	}
	a.note(edit.File+" "+edit.What, err)
}

// runsAlike reports whether two plans protect the same, and have every component read the same.
func runsAlike(a, b *plan.Plan) bool {
	isSameChange := func(a, b protection.Change) bool { return a.String() == b.String() }
	if !slices.EqualFunc(a.Protection, b.Protection, isSameChange) {
		return false
	}
	for _, component := range a.After.Components() {
		if !maps.Equal(readingOf(a.After, component), readingOf(b.After, component)) {
			return false
		}
	}
	for _, key := range a.After.Config.Differences(b.After.Config) {
		if nodeconfig.Takes(key) && rke2.TypeOf(key) != rke2.ListKey {
			return false
		}
	}
	return true
}

// readingOf leaves out the admission file's path, and the order of a list.
func readingOf(node *rke2.Snapshot, component rke2.Component) map[string]string {
	flags := node.ItemsOf(component).AsPassed()
	if component.Name == rke2.KubeAPIServer {
		flags = node.APIServer(node.Config).Flags.Without(rke2.FlagAdmissionFile)
	}
	texts := map[string]string{}
	for name, items := range component.Name.Read(flags) {
		texts[name] = deploy.WithoutRevision(strings.Join(slices.Sorted(slices.Values(items.Values())), ","))
	}
	return texts
}

// scopeOf is the path of the entry that a key goes in. Every node gets the policy, so what is this node's alone goes under its name.
func (a *adoption) scopeOf(edit store.HandEdit) []string {
	name := a.node.NodeName()
	decoded, _ := policy.Decode(policy.Path, []byte(a.Policy))
	isOverridden := policy.Settings[nodeconfig.Settings](decoded).SpeaksOf(name, edit.Name, edit.Value)
	switch {
	case name != "" && (isOfOneNode(edit) || isOverridden):
		return []string{nodeconfig.Key, nodeconfig.ForNodes, name}
	case a.node.Role == rke2.Worker:
		return []string{nodeconfig.Key, nodeconfig.ForWorkers}
	}
	return []string{nodeconfig.Key, nodeconfig.ForServers}
}

// onAnyNode matches a list of addresses that every node has.
var onAnyNode = regexp.MustCompile(`^((https?://)?(0\.0\.0\.0|127\.0\.0\.1|localhost|\[?::1?\]?)(:\d+)?,?)+$`)

func isOfOneNode(edit store.HandEdit) bool {
	flag := rke2.Flag{Name: edit.Name, Value: edit.Value}
	if rke2.ComponentWithArgs(edit.Name).Name != "" {
		flag = rke2.ParseFlag(edit.Value, finding.Place{})
	}
	isOwnAddress := rke2.IsFlagOfOneNode(flag.Name) && !onAnyNode.MatchString(flag.Value)
	return isOwnAddress || edit.Name == rke2.KeyNodeLabel || edit.Name == rke2.KeyNodeTaint
}

// obstacleTo is why one of the operator's own settings stays in their config, or nil.
func (a *adoption) obstacleTo(edit store.HandEdit) error {
	readsBareOtherwise := edit.Name == rke2.KeyKubeletArg || edit.Name == rke2.KeyEtcdArg
	switch {
	case isOfOneNode(edit) && (edit.Kind == store.SetsFlag || a.node.NodeName() == ""):
		return errors.New("it is this node's alone, and other nodes would get it too")
	case readsBareOtherwise && !strings.Contains(edit.Value, "="):
		return errors.New("it has no =, and so would mean something else in the policy; write it as name=value")
	}
	return nil
}

// HasOwnSettings reports whether there is something of the operator's own that a policy could take over.
func HasOwnSettings(node *rke2.Snapshot) bool { return len(ownSettings(node)) > 0 }
