package deploy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// allNames lists every name of up to some letters. The letter x is in no pattern, and stands for all the others.
func allNames(longest int) []string {
	names := []string{""}
	for i := 0; len(names[i]) < longest; i++ {
		names = append(names, names[i]+"a", names[i]+"b", names[i]+"x")
	}
	return names
}

func randomPattern(random *rand.Rand) Pattern {
	for {
		var text strings.Builder
		for range 1 + random.IntN(4) {
			text.WriteByte("ab*"[random.IntN(3)])
		}
		if IsPattern(text.String()) && !strings.Contains(text.String(), "**") {
			return Pattern(text.String())
		}
	}
}

func TestPatternsAreComparedAsTheirNamesWouldBe(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), allNames(6)
	for range 500 {
		a, b := randomPattern(random), randomPattern(random)
		overlaps := slices.ContainsFunc(names, func(name string) bool { return a.Matches(name) && b.Matches(name) })
		contains := !slices.ContainsFunc(names, func(name string) bool { return b.Matches(name) && !a.Matches(name) })
		if shared := a.Overlap(b); (shared != "") != overlaps {
			t.Errorf("%s and %s overlap in %q", a, b, shared)
		}
		if a.Contains(b) != contains {
			t.Errorf("%s contains %s: %v", a, b, a.Contains(b))
		}
		if contains && a != b && NarrowestFirst(b, a) >= 0 {
			t.Errorf("%s comes before %s, which lies within it", a, b)
		}
	}
}

func levels(modesAndLevels ...string) Fields {
	fields := Fields{}
	for pair := range slices.Chunk(modesAndLevels, 2) {
		name, version, _ := strings.Cut(pair[1], ":")
		fields.SetLevel(pair[0], admission.Level{Name: name, Version: version})
	}
	return fields
}

func TestEachSettingComesFromTheNarrowestEntryThatHasIt(t *testing.T) {
	objects := Objects{
		Namespaces: map[string]Fields{
			"team-a":      levels("enforce", "privileged"),
			"team-own":    {},
			"kube-public": levels("warn", "baseline"),
		},
		Patterns: []Entry{
			{"team-lab-*", Fields{}},
			{"team-gpu-*", Fields{SelectorAnnotation: "gpu=yes"}},
			{"team-*", levels("enforce", "baseline:v1.30", "warn", "restricted")},
			{"*", Fields{SelectorAnnotation: "env=general"}},
		},
		Protected: []string{"monitoring"},
	}
	for name, want := range map[string]string{
		"team-b":        "baseline:v1.30,warn=restricted; env=general",
		"team-a":        "privileged,warn=restricted; env=general",
		"team-gpu-1":    "baseline:v1.30,warn=restricted; gpu=yes",
		"web":           "; env=general",
		"team-own":      "; none",
		"team-lab-1":    "; none",
		"kube-system":   "; none",
		"cattle-system": "; none",
		"kube-public":   "warn=baseline; none",
		"monitoring":    "; ",
	} {
		fields, selector := objects.For(name), "none"
		if fields.Selector() != nil {
			selector = *fields.Selector()
		}
		if got := fmt.Sprintf("%s; %s", fields[LabelledAnnotation], selector); got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	if fields := objects.For("team-a"); fields.Has(VersionLabel("enforce")) {
		t.Errorf("a name's level has a pattern's version: %v", fields)
	}
}

func TestTheAnnotationRecordsEachLevel(t *testing.T) {
	for _, fields := range []Fields{{}, levels("enforce", "baseline"), levels("audit", "restricted:v1.30"), levels("enforce", "baseline:v1.29", "warn", "restricted")} {
		for _, mode := range admission.Modes {
			if got := fields.RecordedLevel(mode); got != fields.Level(mode) {
				t.Errorf("%v records %s as %v", fields, mode, got)
			}
		}
	}
}
