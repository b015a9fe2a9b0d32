package section

import (
	"cmp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Given is the settings that one policy has, in the order of the sections.
type Given []Settings

// Find returns the settings of one section, which are empty if the policy lacks it.
func Find[T Settings](given Given) T {
	for _, settings := range given {
		if found, isFound := settings.(T); isFound {
			return found
		}
	}
	var empty T
	return empty
}

// Configures reports whether any section is for a target.
func (g Given) Configures(target rke2.Program) bool {
	return slices.ContainsFunc(g, func(settings Settings) bool { return settings.Target() == target })
}

// PlaceOf returns the line that speaks of a subject, or the zero Place.
func (g Given) PlaceOf(subject finding.Subject) finding.Place {
	var place finding.Place
	for _, settings := range g {
		if locator, canLocate := settings.(Locator); canLocate {
			place = cmp.Or(place, locator.PlaceOf(subject))
		}
	}
	return place
}

// LeaksUnder reports whether a rendering of the settings gives secrets away.
func (g Given) LeaksUnder(rendering deploy.Rendering) bool {
	return slices.ContainsFunc(g, func(settings Settings) bool {
		leaker, mayLeak := settings.(Leaker)
		return mayLeak && leaker.LeaksUnder(rendering)
	})
}

// Layers returns the settings that are the ground, and those that are laid over it.
func (g Given) Layers() (ground, rest Given) {
	for _, settings := range g {
		if layer, mayBeGround := settings.(Ground); mayBeGround && layer.IsGround() {
			ground = append(ground, settings)
		} else {
			rest = append(rest, settings)
		}
	}
	return ground, rest
}
