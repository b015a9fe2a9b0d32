package protection

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Topic is the kind of thing that a Change is of.
type Topic string

// The topics.
const (
	OfDefaultLevel Topic = "pod-security"
	OfNamespaces   Topic = "namespaces"
	OfExemptions   Topic = "exemption"
	OfSelectors    Topic = "selector"
	OfPlugins      Topic = "plugin"
	OfAuditing     Topic = "audit"
	OfFlags        Topic = "flag"
	OfSignOn       Topic = "sign-on"
	OfRegistries   Topic = "registry"
	OfImages       Topic = "image"
	OfRules        Topic = "rule"
	OfFile         Topic = "file"
)

// Change is one difference between two protections. Its JSON form is promised to users.
type Change struct {
	Topic   Topic  `json:"topic"`
	Subject string `json:"subject"`
	Before  string `json:"before"`
	After   string `json:"after"`
	// Loss is set if the change needs an acceptance.
	Loss deploy.LossID `json:"loss,omitempty"`

	// Setting is set if the change is of one as a whole.
	Setting finding.Subject `json:"-"`
	// Effect is what follows from a loss, as a sentence. Place has a line only if something there brings the loss about.
	Effect string        `json:"-"`
	Place  finding.Place `json:"-"`
	// detail is what the words leave out, and what still tells one loss from another.
	detail []string
}

func (c Change) String() string { return c.Subject + ": " + c.Before + " -> " + c.After }

// IsLoss reports whether the change needs an acceptance.
func (c Change) IsLoss() bool { return c.Loss != "" }

// Scope is what a comparison knows beside the two protections.
type Scope struct {
	// Namespaces are those of the cluster. It is nil if they are not known, and then every namespace is taken to exist.
	Namespaces map[string]kube.Namespace
}

func (s Scope) mayExist(namespace string) bool {
	_, exists := s.Namespaces[namespace]
	return exists || s.Namespaces == nil || deploy.IsPattern(namespace)
}

type comparison struct {
	Scope
	before, after Protection
	losses, notes []Change
	orphans       sets.Set[setting]
}

// Compare lists what differs, the losses first.
func Compare(before, after Protection, scope Scope) []Change {
	c := comparison{Scope: scope, before: before, after: after}
	c.fileEnd()
	c.defaultLevels()
	c.exemptions()
	c.defaultSelector()
	c.namespaces()
	c.whitelists()
	c.guards()
	c.images()
	c.ownRules()
	c.auditing()
	c.plugins()
	c.signOn()
	c.flags()
	c.registries()
	return append(c.losses, c.notes...)
}

// worded masks a change's secrets, and fills in the values and the place that it leaves empty.
func (c *comparison) worded(change Change) Change {
	change.Subject = secret.Mask(change.Subject)
	change.Before = cmp.Or(secret.Mask(change.Before), none)
	change.After = cmp.Or(secret.Mask(change.After), none)
	change.Place = cmp.Or(change.Place, finding.In(c.after.policy.File))
	return change
}

// note adds a change that needs no acceptance.
func (c *comparison) note(change Change) { c.notes = append(c.notes, c.worded(change)) }

// lose adds a loss. Its name comes from its masked words, so it is the same on every node and tells no secret.
func (c *comparison) lose(change Change, effect string) {
	loss := c.worded(change)
	sum := sha256.Sum256([]byte(loss.String() + "\n" + strings.Join(loss.detail, "\n")))
	loss.Loss = deploy.LossID(fmt.Sprintf("%s-%x", loss.Topic, sum[:4]))
	loss.Effect = effect
	c.losses = append(c.losses, loss)
}

func (c *comparison) add(change Change, isLoss bool, effect string) {
	if isLoss {
		c.lose(change, effect)
	} else {
		c.note(change)
	}
}

const none = "none"

func onOrOff(isOn bool) string {
	if isOn {
		return "on"
	}
	return "off"
}

// fileEnd finds a file that breaks off inside a value. The beginning of a number, a name or a version is often valid too.
func (c *comparison) fileEnd() {
	last := c.after.policy.OpenEnd
	if last.Path == nil {
		return
	}
	// The policy in force is stored without its credentials, and the rendered file has them.
	inForce := c.before.policy.Document().With(c.before.registries.Node, "registries")
	if last.IsCutFrom(inForce) {
		change := Change{Topic: OfFile, Subject: "The file's last value, " + strings.Join(last.Path, "."), Before: "whole", After: "cut short", Place: last.Place}
		c.lose(change, "The file has no final line break, so a copy may have broken off here.")
	}
}

// loseVanished adds one loss for all the settings of a document that the next version of that document lacks.
// The steward cannot tell which of them protects something, so each counts. It names no value, since any may be a secret.
func (c *comparison) loseVanished(topic Topic, subject string, before, after yamldoc.Node, effect string) {
	paths := vanished(before, after, "")
	if len(paths) > 0 {
		slices.Sort(paths)
		c.lose(Change{Topic: topic, Subject: subject + ", " + finding.Some(paths), Before: "set", After: "gone", detail: paths}, effect)
	}
}

func vanished(before, after yamldoc.Node, path string) []string {
	if !hasValue(before) {
		return nil
	}
	if path != "" && !hasValue(after) {
		return []string{path}
	}
	var paths []string
	kept := partsOf(after)
	for name, part := range partsOf(before) {
		separator := "."
		if path == "" || name[0] == '[' {
			separator = ""
		}
		paths = append(paths, vanished(part, kept[name], path+separator+name)...)
	}
	return paths
}

func hasValue(node yamldoc.Node) bool {
	hasField := slices.ContainsFunc(node.Fields, func(field yamldoc.Field) bool { return hasValue(field.Value) })
	return node.Kind == yamldoc.Scalar || hasField || slices.ContainsFunc(node.Items, hasValue)
}

// partsOf names the fields of a map, or the items of a list. An item that has no name of its own goes by its position.
func partsOf(node yamldoc.Node) map[string]yamldoc.Node {
	parts := map[string]yamldoc.Node{}
	for _, field := range node.Fields {
		parts[cmp.Or(field.Key, `""`)] = field.Value
	}
	for i, item := range node.Items {
		name := cmp.Or(item.Get("issuer", "url").Text, item.Get("type").Text, fmt.Sprint(i))
		parts["["+name+"]"] = item
	}
	return parts
}
