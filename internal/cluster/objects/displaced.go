package objects

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Displaced is a value of someone else's that a namespace had when the steward took the field over.
type Displaced struct {
	Value   string `json:"value"`
	Manager string `json:"manager,omitempty"`
}

// displacedIn reads the namespace's record of them, by key. A record that someone else has written counts for nothing.
func displacedIn(namespace kube.Namespace) map[string]Displaced {
	var record map[string]Displaced
	if !namespace.IsForeign(deploy.DisplacedAnnotation) {
		_ = json.Unmarshal([]byte(namespace.Owned[deploy.DisplacedAnnotation]), &record) // Most namespaces have none.
	}
	return record
}

// modeOf is the mode of a level's or a version's label, or "".
func modeOf(key string) string {
	mode, isLabel := strings.CutPrefix(strings.TrimSuffix(key, "-version"), deploy.SecurityPrefix)
	if !isLabel {
		return ""
	}
	return mode
}

// endRecords finds the displaced values whose field the policy no longer restores. A rollback gives those back.
// Any other change only forgets them, since to remove an entry must not bring back a looser label unasked.
func (c *Change) endRecords(want deploy.Objects, wanted deploy.Fields) {
	record := displacedIn(c.Namespace)
	for _, key := range slices.Sorted(maps.Keys(record)) {
		if want.Restore && (wanted.Has(key) || wanted.Has(deploy.LevelLabel(modeOf(key)))) {
			continue
		}
		c.forgets = append(c.forgets, key)
		if want.GivesBack && !c.Namespace.IsForeign(key) {
			c.returns = append(c.returns, key)
			delete(c.Fields, key)
		}
	}
}

// returned has the values that the change gives back, and the manager that had the first of them.
func (c Change) returned() (fields deploy.Fields, manager string) {
	if len(c.returns) == 0 {
		return nil, ""
	}
	fields, record := deploy.Fields{}, displacedIn(c.Namespace)
	for _, key := range c.returns {
		fields[key] = record[key].Value
	}
	return fields, record[c.returns[0]].Manager
}

// applied is the steward's share of the namespace after the change, with its record of what has been displaced.
func (c Change) applied() deploy.Fields {
	record := map[string]Displaced{}
	for _, drift := range c.Drifts {
		if value, isSet := c.Namespace.Fields[drift.Key]; isSet && !c.undoesLaterEdit {
			record[drift.Key] = Displaced{Value: value, Manager: drift.Manager}
		}
	}
	maps.Copy(record, displacedIn(c.Namespace)) // The first value is the one from before the policy.
	for _, key := range c.forgets {
		delete(record, key)
	}
	fields := maps.Clone(c.Fields)
	if len(record) > 0 && !c.Namespace.IsForeign(deploy.DisplacedAnnotation) {
		text, _ := json.Marshal(record) // Text always marshals.
		fields[deploy.DisplacedAnnotation] = string(text)
	}
	return fields
}

// settingsOwned are the steward's fields of a namespace, less that record.
func settingsOwned(namespace kube.Namespace) deploy.Fields {
	if !namespace.Owned.Has(deploy.DisplacedAnnotation) {
		return namespace.Owned
	}
	owned := maps.Clone(namespace.Owned)
	delete(owned, deploy.DisplacedAnnotation)
	return owned
}

// isStricter reports whether someone else's label asks for more than the wanted one, which then has nothing to add.
// A version of the policy's must not be put beside their stricter level either, since it may take checks out of that.
func isStricter(namespace kube.Namespace, wanted deploy.Fields, key string) bool {
	mode := modeOf(key)
	if mode == "" {
		return false
	}
	present, floor := namespace.Fields.Level(mode), wanted.Level(mode)
	_, notLevel := psa.ParseLevel(present.Name)
	hasStricterLevel := namespace.IsForeign(deploy.LevelLabel(mode)) && notLevel == nil &&
		admission.Level{Name: floor.Name}.WeakerThan(admission.Level{Name: present.Name})
	if key == deploy.LevelLabel(mode) || !namespace.IsForeign(key) {
		return hasStricterLevel
	}
	theirs, notVersion := psa.ParseVersion(present.Version)
	ours := floor.Parsed().Version
	return notVersion == nil && ours.Older(theirs)
}
