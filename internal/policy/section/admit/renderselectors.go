package admit

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func (r *renderer) selectors(config admission.Config) admission.Config {
	ours := map[string]yamldoc.Node{admission.DefaultSelectorKey: r.settings.DefaultSelector.Node}
	for name, namespace := range r.settings.Namespaces {
		ours[name] = namespace.AllowedSelectors.Node
	}
	entries := overlay(config.SelectorEntries(), ours)
	if !slices.Contains(r.settings.plugins(), admission.PodNodeSelector) && r.settings.DefaultSelector.IsZero() && !r.settings.hasWhitelists() {
		return config
	}

	final := config.WithSelectorEntries(entries).Selectors()
	if final.Default != "" {
		r.objects.Protected = slices.Concat(deploy.SystemNamespaces, r.objects.Protected)
	}
	places, widened := map[string]finding.Place{}, map[string]yamldoc.Node{}
	for _, field := range entries.Fields {
		places[field.Key] = field.Value.Place
	}
	var running []admission.Selectors
	if r.Cluster != nil && len(final.Whitelists) > 0 {
		own := r.Node.RunningSelectors()
		running = append(r.Cluster.PeerSelectors(own), own)
	}
	for _, name := range slices.Sorted(maps.Keys(final.Whitelists)) {
		place := places[name]
		if wider, needed := r.transition(final, running, name, place); needed {
			widened[name], r.Widened = yamldoc.String(wider, place), true
		}
	}
	return config.WithSelectorEntries(overlay(entries, widened))
}

// overlay lays values over a map in one go, since there may be thousands. An empty text takes its key out.
func overlay(entries yamldoc.Node, values map[string]yamldoc.Node) yamldoc.Node {
	entries.Kind = yamldoc.Map
	entries.Fields = slices.DeleteFunc(slices.Clone(entries.Fields), func(field yamldoc.Field) bool { return values[field.Key].Kind != yamldoc.Null })
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if value := values[key]; value.Text != "" {
			entries.Fields = append(entries.Fields, yamldoc.Field{Key: key, Place: value.Place, Value: value})
		}
	}
	return entries
}

// transition returns a wider whitelist for a namespace whose annotation cannot move until every
// server allows the new selector, and which the final whitelist would refuse until it has.
func (r *renderer) transition(final admission.Selectors, running []admission.Selectors, name string, place finding.Place) (wider string, needed bool) {
	wanted := r.objects.For(name).Selector()
	var namespace kube.Namespace
	if r.Cluster != nil {
		namespace = r.Cluster.Namespaces[name]
	}
	present := namespace.Fields.Selector()
	fix := "add it to allowedSelectors, or give the namespace a nodeSelector"
	isRefusedAlready := func() bool { return !admission.AllAdmit(running, name, present) }
	switch {
	case !namespace.IsForeign(deploy.SelectorAnnotation):
	case restores(r.InForce.Objects, name, wanted):
		present = wanted // Someone's edit of a namespace must not lead to a restart.
	case restores(r.objects, name, wanted) && isRefusedAlready():
		present = wanted // This policy is the cure, and makes nothing worse until it is live.
	default:
		wanted = present // It is someone else's, and stays at least until this policy is live.
		fix = "add it to allowedSelectors, or correct the annotation " + deploy.SelectorAnnotation + " that someone has put on the namespace"
	}
	if given, err := final.Given(wanted); err == nil && !final.Allows(name, given) && (r.Cluster != nil || wanted != nil || place.File == r.PolicyFile) {
		r.Findings.Add(finding.SelectorNotAllowed.At(place, "pods in %s are given %s, which its whitelist leaves out", name, given).
			So("Every pod in %s would be refused.", name).Do("%s", fix))
		return "", false
	}
	if namespace.Name == "" || final.Admits(name, present) || present == nil && admission.AllAdmit(running, name, wanted) {
		return "", false
	}
	// A whitelist has one value for each label, so it cannot allow both env=a and env=b. Only none at all can.
	whitelist, _ := admission.ParseSelector(final.Whitelists[name])
	given, err := final.Given(present)
	if err != nil || labels.Conflicts(whitelist, given) {
		return "", true
	}
	return labels.Merge(whitelist, given).String(), true
}

// restores reports whether some objects put a namespace's selector back as soon as someone changes it.
func restores(objects deploy.Objects, namespace string, selector *string) bool {
	restored := objects.For(namespace).Selector()
	return objects.Restore && !objects.Protects(namespace) && selector != nil && restored != nil && *restored == *selector
}
