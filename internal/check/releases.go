package check

import (
	"cmp"
	"embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

//go:embed tables
var tableFiles embed.FS

func generated(name string) func() table {
	return sync.OnceValue(func() table {
		text, _ := tableFiles.ReadFile("tables/" + name + ".txt") // a test sees that each has rows
		return parseTable(string(text))
	})
}

var (
	flagTables = map[rke2.Program]func() table{
		rke2.KubeAPIServer:     generated("kube-apiserver"),
		rke2.ControllerManager: generated("kube-controller-manager"),
		rke2.Scheduler:         generated("kube-scheduler"),
		rke2.KubeProxy:         generated("kube-proxy"),
		rke2.Kubelet:           generated("kubelet"),
	}
	gateTable   = generated("gates")
	pluginTable = sync.OnceValue(tabulatePlugins)
)

// Marks of the tables. Any other means that the release has the name.
const (
	absent      = '.'
	lockedTrue  = 'T'
	lockedFalse = 'F'

	// These are the types of flags.
	plain    = 'y'
	addsUp   = 'l'
	boolean  = 'b'
	integer  = 'i'
	unsigned = 'u'
	fraction = 'f'
	duration = 'd'
)

// table says which of some minors have a name. Of the minors between and after them it knows only what follows.
type table struct {
	minors []int
	rows   map[string]string
}

func parseTable(text string) table {
	t := table{rows: map[string]string{}}
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); fields[0] {
		case "#":
		case "minors":
			for _, field := range fields[1:] {
				minor, _ := strconv.Atoi(strings.TrimPrefix(field, "1."))
				t.minors = append(t.minors, minor)
			}
		default:
			t.rows[fields[1]] = fields[0]
		}
	}
	return t
}

func tabulatePlugins() table {
	t, plugins := table{rows: map[string]string{}}, admission.Plugins()
	for minor := admission.OldestMinor; minor <= admission.NewestMinor; minor++ {
		t.minors = append(t.minors, minor)
		for name, plugin := range plugins {
			mark := absent
			if plugin.First <= minor && minor <= plugin.Last {
				mark = 'y'
			}
			t.rows[name] += string(mark)
		}
	}
	return t
}

// mark returns a name's mark for a minor, or 0 if the table has no column for that minor.
func (t table) mark(name string, minor int) byte {
	if column := slices.Index(t.minors, minor); column >= 0 && t.rows[name] != "" {
		return t.rows[name][column]
	}
	return 0
}

// nearestMark returns a name's mark for the newest minor that has it, up to the given one. Types seldom change.
func (t table) nearestMark(name string, minor int) byte {
	var nearest byte
	for column, mark := range []byte(t.rows[name]) {
		isLater := minor != 0 && t.minors[column] > minor
		if mark != absent && (nearest == 0 || !isLater) {
			nearest = mark
		}
	}
	return nearest
}

// has reports whether a minor is likely to have a name.
func (t table) has(name string, minor int) bool {
	return t.nearestMark(name, minor) != 0 && t.mark(name, cmp.Or(minor, slices.Max(t.minors))) != absent && !t.isGone(name, minor)
}

func (t table) isGone(name string, minor int) bool {
	return minor > slices.Max(t.minors) && strings.HasSuffix(t.rows[name], string(absent))
}

// names lists those that a minor is likely to have.
func (t table) names(minor int) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(t.rows)), func(name string) bool { return !t.has(name, minor) })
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
	has := func(mark rune) bool { return mark != absent }
	row := t.rows[name]
	first, last := strings.IndexFunc(row, has), strings.LastIndexFunc(row, has)
	switch {
	case first < 0 && row != "" && (minor < 26 || minor > 28):
		return lack{cause: "was removed from Kubernetes", fix: "remove it", certain: true}, true
	case first < 0:
		known := t.names(minor)
		return lack{
			cause: "is not a known " + what, fix: finding.Suggest(name, known, "check the spelling, or remove it"),
			certain: slices.Contains(t.minors, minor), misspelt: finding.Nearest(name, known) != "",
		}, true
	case last+1 < len(t.minors) && minor >= t.minors[last+1]:
		return lack{cause: fmt.Sprintf("is gone from Kubernetes 1.%d on", t.minors[last+1]), fix: "remove it", certain: true}, true
	case first > 0 && minor != 0 && minor <= t.minors[first-1]:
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
	for what, t := range map[string]table{"the components' flags": flagTables[rke2.KubeAPIServer](), "feature gates": gateTable(), "admission plugins": pluginTable()} {
		if !slices.Contains(t.minors, version.Minor) {
			gaps = append(gaps, fmt.Sprintf("%s: the steward has no table for Kubernetes 1.%d, and goes by the releases around it", what, version.Minor))
		}
	}
	slices.Sort(gaps)
	return gaps
}
