package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// The lab has a real API server run the CEL. These tests read the tables in it as that CEL does, for more policies than the lab could try.

var lastText = regexp.MustCompile(`find\((".*")\)$|^(".*")\.split`)

func tablesIn(t interface{ Fatal(...any) }, rule deploy.Rule) (tables []string) {
	for _, variable := range rule.Spec.Variables {
		if match := lastText.FindStringSubmatch(variable.Expression); match != nil {
			table, err := strconv.Unquote(match[1] + match[2])
			if err != nil {
				t.Fatal(err)
			}
			tables = append(tables, table)
		}
	}
	return tables
}

func holds(tables []string, name string) bool {
	for _, table := range tables {
		if match := regexp.MustCompile(table).FindString(name + isFree); match != "" {
			return strings.HasSuffix(match, isHeld)
		}
	}
	return false
}

func floorsIn(tables []string, name string) []string {
	floors := slices.Repeat([]string{passesOn}, selectorColumn)
	for line := range strings.SplitSeq(strings.Join(tables, "\n"), "\n") {
		words := strings.Split(line, " ")
		for i, floor := range floors {
			if floor == passesOn && regexp.MustCompile(words[0]).MatchString(name) {
				floors[i] = words[1+i]
			}
		}
	}
	return floors
}

func floorsFor(objects deploy.Objects, name string) (floors []string) {
	fields := objects.For(name)
	for _, mode := range admission.Modes {
		floors = append(floors, fields.Level(mode).Or(admission.Level{Name: "privileged"}).String())
	}
	return append(floors, fields[deploy.SelectorAnnotation])
}

func TestTheGuardsGiveEachNamespaceWhatThePolicyDoes(t *testing.T) {
	names := []string{"a", "ab", "a-b", "abc", "b", "cb", "free", "kube-system", "kube-b", "default"}
	patterns := []deploy.Pattern{"*", "a*", "ab*", "*b", "a*b", "*e", "k*"}
	slices.SortFunc(patterns, deploy.NarrowestFirst)
	entry := rapid.Custom(func(t *rapid.T) deploy.Fields {
		fields := deploy.Fields{}
		for _, mode := range rapid.SliceOfDistinct(rapid.SampledFrom(admission.Modes), rapid.ID).Draw(t, "modes") {
			fields.SetLevel(mode, rapid.SampledFrom([]admission.Level{{Name: "privileged"}, {Name: "baseline"}, {Name: "restricted", Version: "v1.30"}}).Draw(t, "level"))
		}
		if selector := rapid.SampledFrom([]string{"none", "none", "", "a=b,c.d/e=f"}).Draw(t, "selector"); selector != "none" {
			fields[deploy.SelectorAnnotation] = selector
		}
		return fields
	})
	testtree.Seed(t, 100)
	rapid.Check(t, func(t *rapid.T) {
		objects := deploy.Objects{Guard: deploy.GuardOn, Namespaces: rapid.MapOfN(rapid.SampledFrom(names), entry, 0, 4).Draw(t, "names")}
		objects.Protected = rapid.SampledFrom([][]string{nil, {"ab"}, append([]string{"ab"}, deploy.SystemNamespaces...)}).Draw(t, "protected")
		for _, pattern := range patterns {
			if rapid.Bool().Draw(t, "has") {
				objects.Patterns = append(objects.Patterns, deploy.Entry{Key: string(pattern), Fields: entry.Draw(t, "entry")})
			}
		}
		ofHold, ofFloor := tablesIn(t, hold(objects)), tablesIn(t, floor(objects))
		for _, name := range names {
			if got, want := holds(ofHold, name), objects.Covers(name); got != want {
				t.Errorf("%s is held: %t, and covered: %t", name, got, want)
			}
			if got, want := floorsIn(ofFloor, name), floorsFor(objects, name); !slices.Equal(got, want) {
				t.Errorf("%s has the floors %q, want %q", name, got, want)
			}
		}
	})
}

func TestTheLargestPolicyFitsInCELAndInOneObject(t *testing.T) {
	objects := deploy.Objects{Guard: deploy.GuardOn, Namespaces: map[string]deploy.Fields{}}
	for i := range 15_000 {
		objects.Namespaces[fmt.Sprint("a-team-with-a-name-", i)] = deploy.Fields{deploy.SelectorAnnotation: fmt.Sprint("example.test/team=", i)}
	}
	for _, rule := range Of(objects) {
		size := 0
		for _, variable := range rule.Spec.Variables {
			size += len(variable.Expression)
			if len(variable.Expression) > 100_000 {
				t.Errorf("%s of %s has %d characters", variable.Name, rule.Name, len(variable.Expression))
			}
		}
		if size > 1<<20 {
			t.Errorf("%s has %d bytes", rule.Name, size)
		}
	}
	if !holds(tablesIn(t, hold(objects)), "a-team-with-a-name-9999") {
		t.Error("a name in the last part is not held")
	}
}
