package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/known"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// table is a known.Table. Of the minors between and after its columns it knows only what follows.
type table struct{ known.Table }

func flagTable(program rke2.Program) table { return table{known.Flags(string(program))} }
func gateTable() table                     { return table{known.Gates()} }

var pluginTable = sync.OnceValue(tabulatePlugins)

func tabulatePlugins() table {
	t, plugins := table{known.Table{Rows: map[string]string{}}}, admission.Plugins()
	for minor := admission.OldestMinor; minor <= admission.NewestMinor; minor++ {
		t.Minors = append(t.Minors, minor)
		for name, plugin := range plugins {
			mark := known.Absent
			if plugin.First <= minor && minor <= plugin.Last {
				mark = 'y'
			}
			t.Rows[name] += string(mark)
		}
	}
	return t
}

// has reports whether a minor is likely to have a name.
func (t table) has(name string, minor int) bool {
	return t.NearestMark(name, minor) != 0 && t.Mark(name, cmp.Or(minor, slices.Max(t.Minors))) != known.Absent && !t.isGone(name, minor)
}

func (t table) isGone(name string, minor int) bool {
	return minor > slices.Max(t.Minors) && strings.HasSuffix(t.Rows[name], string(known.Absent))
}

// names lists those that a minor is likely to have.
func (t table) names(minor int) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(t.Rows)), func(name string) bool { return !t.has(name, minor) })
}

// lack is why a release would not know a name.
type lack struct {
	cause    string // a phrase to follow the name
	fix      string
	certain  bool
	misspelt bool
}

// lacks reports whether a minor may lack a name. Minor 0 is an unknown one.
func (t table) lacks(name string, minor int, what string) (lack, bool) {
	has := func(mark rune) bool { return mark != known.Absent }
	row := t.Rows[name]
	first, last := strings.IndexFunc(row, has), strings.LastIndexFunc(row, has)
	switch {
	case first < 0 && row != "" && (minor < 26 || minor > 28):
		return lack{cause: "was removed from Kubernetes", fix: "remove it", certain: true}, true
	case first < 0:
		names := t.names(minor)
		return lack{
			cause: "is not a known " + what, fix: finding.Suggest(name, names, "check the spelling, or remove it"),
			certain: slices.Contains(t.Minors, minor), misspelt: finding.Nearest(name, names) != "",
		}, true
	case last+1 < len(t.Minors) && minor >= t.Minors[last+1]:
		return lack{cause: fmt.Sprintf("is gone from Kubernetes 1.%d on", t.Minors[last+1]), fix: "remove it", certain: true}, true
	case first > 0 && minor != 0 && minor <= t.Minors[first-1]:
		return lack{cause: fmt.Sprintf("is newer than Kubernetes 1.%d", minor), fix: "remove it until the node is upgraded", certain: true}, true
	}
	return lack{}, false
}

// finding is an error only where the release is known to lack the name.
func (l lack) finding(code finding.Code, place finding.Place, name, effect string) finding.Finding {
	problem := code.At(place, "%q %s", name, l.cause).Do("%s", l.fix)
	switch {
	case l.certain:
		return problem.So("%s", effect)
	case l.misspelt:
		problem = problem.As(finding.Warning)
	default:
		problem = problem.As(finding.Info)
	}
	return problem.So("The steward's tables cannot rule it out for this release.")
}

func (c *checker) release() {
	switch version := c.Node.Version; {
	case !version.Known():
		c.found.Add(finding.ReleaseUnknown.At(finding.Place{}, "the node's RKE2 release is not known").
			So("Only what is true of every release is checked, and defaults are those of v1.%d.", rke2.NewestMinor).Do("name it with --rke2-version"))
	case version.Minor > rke2.NewestMinor || version.Minor < admission.OldestMinor:
		c.found.Add(finding.ReleaseUnknown.At(finding.Place{}, "RKE2 %s is outside the steward's tables, v1.%d to v1.%d", version, admission.OldestMinor, rke2.NewestMinor).
			So("Its defaults are taken to be those of the nearest release.").Do("upgrade the steward, or RKE2"))
	}
}

// Gaps says which of the steward's tables have nothing on a node's release.
func Gaps(version rke2.Version) []string {
	if !version.Known() {
		return []string{"flags, feature gates and plugins by release: the release is not known; name it with --rke2-version"}
	}
	var gaps []string
	for what, t := range map[string]table{"the components' flags": flagTable(rke2.KubeAPIServer), "feature gates": gateTable(), "admission plugins": pluginTable()} {
		if !slices.Contains(t.Minors, version.Minor) {
			gaps = append(gaps, fmt.Sprintf("%s: the steward has no table for Kubernetes 1.%d, and goes by the releases around it", what, version.Minor))
		}
	}
	slices.Sort(gaps)
	return gaps
}
