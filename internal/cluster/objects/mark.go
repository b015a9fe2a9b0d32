package objects

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// planMark notes what a namespace needs before its pods are let in, or that it is to lose the mark that lets them in.
// It is enough that the fields are there. Someone else's value has passed the floor, is an administrator's, or is older than the guard.
func (c *Change) planMark(want deploy.Objects, wanted deploy.Fields) {
	if c.Namespace.IsReady {
		c.unmarks = c.Namespace.OwnsReady && !want.Covers(c.Namespace.Name)
		return
	}
	if !want.Covers(c.Namespace.Name) {
		return
	}
	for _, mode := range admission.Modes {
		if key := deploy.LevelLabel(mode); wanted.Has(key) {
			c.needs = append(c.needs, key)
		}
	}
	if wanted.Selector() != nil {
		c.needs = append(c.needs, deploy.SelectorAnnotation)
	}
}

// marks reports whether the change ends the hold of its namespace's pods.
func (c Change) marks() bool {
	if len(c.needs) == 0 {
		return false
	}
	result := c.Result()
	return !slices.ContainsFunc(c.needs, func(key string) bool { return !result.Has(key) })
}

// keepingMark returns a change that takes no mark off.
func (c Change) keepingMark() Change {
	c.unmarks = false
	return c
}

// isHeld reports whether a namespace's pods wait for its mark.
func isHeld(want deploy.Objects, namespace kube.Namespace) bool {
	return !namespace.IsReady && want.Covers(namespace.Name)
}
