package change

import (
	"context"
	"fmt"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

type storedRule struct {
	kube.StoredRule
	rule deploy.Rule
}

func (a *apiObjects) storedRules() map[string]kube.StoredRule {
	all := map[string]kube.StoredRule{}
	for name, stored := range a.rules {
		all[name] = stored.StoredRule
	}
	return all
}

func (c connection) Rules(context.Context) (map[string]kube.StoredRule, error) {
	return read(c, "rules", c.storedRules)
}

func (c connection) WriteRule(_ context.Context, rule deploy.Rule, seen kube.StoredRule) error {
	return c.call(ruleWrite, rule.Name, func() error {
		if c.rules[rule.Name].StoredRule != seen {
			return errConflict
		}
		version := c.changed()
		c.rules[rule.Name] = storedRule{kube.StoredRule{Written: rule.Digest(), Is: rule.Digest(), Policy: version, Binding: version}, rule}
		c.ruleWrites++
		c.world.note("%s: writes the rule %s", c.from.name, rule.Name)
		return nil
	})
}

func (c connection) DeleteRule(_ context.Context, name string, seen kube.StoredRule) error {
	return c.call(ruleWrite, name, func() error {
		stored, exists := c.rules[name]
		if exists && stored.StoredRule != seen {
			return errConflict
		}
		if exists {
			delete(c.rules, name)
			c.changed()
			c.ruleWrites++
			c.world.note("%s: deletes the rule %s", c.from.name, name)
		}
		return nil
	})
}

func (c connection) MarkReady(_ context.Context, seen kube.Namespace, isReady bool) error {
	return c.call(namespaceWrite, fmt.Sprint(seen.Name, " ready ", isReady), func() error {
		namespace := c.namespaces[seen.Name]
		if namespace.UID != seen.UID {
			return errConflict
		}
		if namespace.IsReady != isReady {
			namespace.IsReady, namespace.OwnsReady, namespace.Version = isReady, isReady, c.changed()
			c.namespaces[seen.Name] = namespace
		}
		return nil
	})
}

func (w *world) tryRules(context.Context, *observe.Node, *rke2.Snapshot, []deploy.Rule, deploy.Objects) store.RuleVerdict {
	w.ruleTrials++
	return w.verdictOnRules
}

// fatalRule is an expression that the live proof finds fault with.
const fatalRule = "refusesLeases"

func (a *apiObjects) hasFatalRule() bool { return a.expression() == fatalRule }

// expression is that of the operator's rule in the cluster, or "".
func (a *apiObjects) expression() string {
	if stored, exists := a.rules["rke2-steward-rule-mine"]; exists {
		return stored.rule.Spec.Validations[0].Expression
	}
	return ""
}

func withRule(expression string) string {
	const rule = `admission: {policies: {mine: {validations: [{expression: %q}],
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}}
`
	return fmt.Sprintf(rule, expression)
}
