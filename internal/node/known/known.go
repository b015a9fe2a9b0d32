// Package known has the tables of flags and feature gates that each release of Kubernetes knows.
package known

import (
	"embed"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Marks of the tables. Any mark but Absent means that the release has the name.
const (
	Absent      = '.'
	LockedTrue  = 'T'
	LockedFalse = 'F'

	// These are the types of flags.
	Plain    = 'y'
	AddsUp   = 'l'
	Boolean  = 'b'
	Integer  = 'i'
	Unsigned = 'u'
	Fraction = 'f'
	Duration = 'd'
)

// Table says which of some minors have a name. Each row has one mark for each minor.
type Table struct {
	Minors []int
	Rows   map[string]string
}

//go:embed tables
var tableFiles embed.FS

func generated(name string) func() Table {
	return sync.OnceValue(func() Table {
		text, _ := tableFiles.ReadFile("tables/" + name + ".txt") // a test sees that each has rows
		return parseTable(string(text))
	})
}

var (
	flagTables = map[string]func() Table{
		"kube-apiserver":          generated("kube-apiserver"),
		"kube-controller-manager": generated("kube-controller-manager"),
		"kube-scheduler":          generated("kube-scheduler"),
		"kube-proxy":              generated("kube-proxy"),
		"kubelet":                 generated("kubelet"),
	}
	gateTable = generated("gates")
)

// Flags returns the table of a program's flags. It has no rows for any other program than Kubernetes' own.
func Flags(program string) Table {
	if load := flagTables[program]; load != nil {
		return load()
	}
	return Table{}
}

// Gates returns the table of feature gates, which all components share.
func Gates() Table { return gateTable() }

func parseTable(text string) Table {
	t := Table{Rows: map[string]string{}}
	for line := range strings.Lines(text) {
		switch fields := strings.Fields(line); fields[0] {
		case "#":
		case "minors":
			for _, field := range fields[1:] {
				minor, _ := strconv.Atoi(strings.TrimPrefix(field, "1."))
				t.Minors = append(t.Minors, minor)
			}
		default:
			t.Rows[fields[1]] = fields[0]
		}
	}
	return t
}

// Mark returns a name's mark for a minor, or 0 if the table has no column for that minor.
func (t Table) Mark(name string, minor int) byte {
	if column := slices.Index(t.Minors, minor); column >= 0 && t.Rows[name] != "" {
		return t.Rows[name][column]
	}
	return 0
}

// NearestMark returns a name's mark for the newest minor that has it, up to the given one. Types seldom change.
func (t Table) NearestMark(name string, minor int) byte {
	var nearest byte
	for column, mark := range []byte(t.Rows[name]) {
		isLater := minor != 0 && t.Minors[column] > minor
		if mark != Absent && (nearest == 0 || !isLater) {
			nearest = mark
		}
	}
	return nearest
}
