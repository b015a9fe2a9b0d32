package objects

import (
	"cmp"
	"fmt"
	"slices"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Guard keeps one server's file from loosening what all servers share.
type Guard struct {
	// others are the API servers whose steward has another policy, or none.
	others []string
	// disputing have this policy, and refuse it for what it would lose there.
	disputing []string
	// levels are those that each API server applies in a namespace with no label, by mode.
	levels []map[string]admission.Level
	// hasDefault says that some API server has a default node selector, which any annotation replaces.
	hasDefault bool
}

// NewGuard returns the guard for a policy, on a server that runs with some levels and with selectors.
func NewGuard(cluster *kube.Cluster, policy deploy.PolicyDigest, security admission.Security, selectors admission.Selectors) Guard {
	guard := Guard{levels: []map[string]admission.Level{security.Levels}, hasDefault: selectors.Default != ""}
	for _, peer := range cluster.Peers() {
		said := peer.Said()
		if !peer.APIServer || said == nil {
			continue
		}
		guard.levels = append(guard.levels, said.Levels())
		guard.hasDefault = guard.hasDefault || said.Selectors.Default != ""
		switch {
		case said.Daemon == kube.DaemonRemoved || said.Live == policy:
		case said.Policy != policy:
			guard.others = append(guard.others, peer.Name)
		case said.Disputes:
			guard.disputing = append(guard.disputing, peer.Name)
		}
	}
	return guard
}

// Sift takes out of the changes what has to wait for the other servers. It returns the rest, and why anything waits, or "".
func (g Guard) Sift(changes []Change) (allowed []Change, objection string) {
	if len(g.others)+len(g.disputing) == 0 {
		return changes, ""
	}
	var withheld []string
	verb := "loosens"
	for _, change := range changes {
		if change.Rule != nil {
			allowed = append(allowed, change) // To add one loosens nothing, and all else waits for every server anyway.
			continue
		}
		if grant := change.Grant; grant != nil {
			isNew := func(account string) bool { return !slices.Contains(grant.Before, account) }
			if slices.ContainsFunc(grant.After, isNew) {
				withheld = append(withheld, "who may set Pod Security labels")
			} else {
				allowed = append(allowed, change)
			}
			continue
		}
		loosened := g.loosenedBy(change)
		if len(loosened) > 0 {
			withheld = append(withheld, "namespace "+change.Namespace.Name)
		}
		if replacesOthersSelector(change) {
			verb = "loosens, or replaces someone's node selector in,"
		}
		allowed = appendUnlessEmpty(allowed, change.without(loosened...))
	}
	if len(withheld) == 0 {
		return allowed, ""
	}
	obstacle := fmt.Sprintf("is not on %s; copy it there", finding.Some(g.others))
	if len(g.others) == 0 {
		obstacle = fmt.Sprintf("is refused on %s; accept it there", finding.Some(g.disputing))
	}
	return allowed, fmt.Sprintf("this policy %s %s for the whole cluster, and %s", verb, finding.Some(withheld), obstacle)
}

// loosenedBy lists the fields that have to stay as they are, if the change is to loosen nothing.
func (g Guard) loosenedBy(change Change) []string {
	var keys []string
	namespace, result := change.Namespace, change.Result()
	for _, mode := range admission.Modes {
		after, isLabelled := levelOf(result, mode)
		if isLabelled && slices.ContainsFunc(g.levelsIn(namespace, mode), after.WeakerThan) {
			keys = append(keys, deploy.LevelLabel(mode), deploy.VersionLabel(mode), deploy.LabelledAnnotation)
		}
	}
	selector := change.Fields.Selector()
	if selector == nil {
		return keys
	}
	replacesDefault := g.hasDefault && namespace.Fields.Selector() == nil
	protectsSystem := *selector == "" && deploy.IsSystem(namespace.Name)
	if replacesDefault && !protectsSystem || replacesOthersSelector(change) {
		keys = append(keys, deploy.SelectorAnnotation)
	}
	return keys
}

// replacesOthersSelector counts as a loosening, since no selector is stricter than another.
func replacesOthersSelector(change Change) bool {
	selector, namespace := change.Fields.Selector(), change.Namespace
	return selector != nil && namespace.IsForeign(deploy.SelectorAnnotation) && *selector != namespace.Fields[deploy.SelectorAnnotation]
}

// levelsIn lists the levels that a mode has in a namespace now, on any API server, and the one whose label someone has removed.
func (g Guard) levelsIn(namespace kube.Namespace, mode string) []admission.Level {
	if present, isLabelled := levelOf(namespace.Fields, mode); isLabelled {
		return []admission.Level{present}
	}
	removed := namespace.Owned.RecordedLevel(mode)
	removed.Version = cmp.Or(removed.Version, psa.VersionLatest)
	levels := []admission.Level{removed}
	for _, server := range g.levels {
		levels = append(levels, server[mode])
	}
	return levels
}

func levelOf(fields deploy.Fields, mode string) (level admission.Level, isLabelled bool) {
	level = fields.Level(mode)
	level.Version = cmp.Or(level.Version, psa.VersionLatest)
	return level, level.Name != ""
}
