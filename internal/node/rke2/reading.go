package rke2

import (
	"encoding/csv"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/node/known"
)

// A component does not read its flags as RKE2 passes them on. This file and Flag.Name are the only places that know how it does.

var (
	// pairFlags take key=value,key=value. Nothing takes quotes off a pair, and the last pair with a key counts.
	pairFlags = []string{"feature-gates", "runtime-config"}
	// wholeItemFlags take one item each time they are given, commas and quotes included.
	wholeItemFlags = []string{"service-account-issuer", "service-account-key-file", "tls-sni-cert-key", "oidc-required-claim"}
)

// Parts splits the value of a flag that takes a list. Nothing is trimmed.
func (f Flag) Parts() []string {
	switch {
	case f.Value == "":
		return nil
	case slices.Contains(wholeItemFlags, f.Name):
		return []string{f.Value}
	case slices.Contains(pairFlags, f.Name):
		return strings.Split(f.Value, ",")
	}
	parts, err := csv.NewReader(strings.NewReader(f.Value)).Read()
	if err != nil {
		// The component exits on such a value. With its quotes left in, no part passes for a valid one.
		return strings.Split(f.Value, ",")
	}
	return parts
}

// Items returns the parts of a flag that takes a list. Repeats add up.
func (f Flags) Items(name string) Flags {
	var items Flags
	for _, flag := range f.All(name) {
		for _, part := range flag.Parts() {
			items = append(items, Flag{Name: name, Value: part, Place: flag.Place})
		}
	}
	return items
}

// IsOn reports whether a boolean flag is given as true, in any spelling that the components take, such as True or 1.
func (f Flag) IsOn() bool {
	isOn, _ := strconv.ParseBool(f.Value)
	return isOn
}

// IsOff reports whether a boolean flag is given as false.
func (f Flag) IsOff() bool {
	isOn, err := strconv.ParseBool(f.Value)
	return err == nil && !isOn
}

// TakesOneValue reports whether a program is known to keep only the last value of a flag.
func (p Program) TakesOneValue(flag string) bool {
	rows := known.Flags(string(p)).Rows
	if rows == nil {
		return true
	}
	return rows[flag] != "" && !p.takesList(flag)
}

func (p Program) takesList(flag string) bool {
	row := known.Flags(string(p)).Rows[flag]
	return strings.ContainsRune(row, known.AddsUp) || slices.Contains(pairFlags, flag)
}

// Reading is what a program makes of its flags, by name: the one value that counts, or the items of a list. Flags that
// mean the same give the same values, however they are spelled, quoted or repeated.
type Reading map[string]Flags

// Read takes the flags in the order in which the program gets them.
func (p Program) Read(flags Flags) Reading {
	reading := Reading{}
	for _, flag := range flags {
		reading[flag.Name] = append(reading[flag.Name], flag)
	}
	for name, given := range reading {
		switch {
		case slices.Contains(pairFlags, name):
			reading[name] = lastOfEachKey(given.Items(name))
		case p.takesList(name):
			reading[name] = withoutRepeats(given.Items(name))
		default:
			last := given.Last(name)
			value := inOneSpelling(last.Value, known.Flags(string(p)).NearestMark(name, 0))
			reading[name] = Flags{{Name: name, Value: value, Place: last.Place}}
		}
	}
	return reading
}

// Text is the value of a flag, with commas between the items of a list. It is "" if the flag is not given.
func (r Reading) Text(name string) string { return strings.Join(r[name].Values(), ",") }

// Differences lists the flags that another reading has other values for, or that only one of the two has.
func (r Reading) Differences(other Reading) []string {
	names := sets.List(sets.KeySet(r).Union(sets.KeySet(other)))
	return slices.DeleteFunc(names, func(name string) bool { return slices.Equal(r[name].Values(), other[name].Values()) })
}

// Beyond returns the values of a flag that another reading lacks.
func (r Reading) Beyond(other Reading, name string) Flags {
	others := sets.New(other[name].Values()...)
	return slices.DeleteFunc(slices.Clone(r[name]), func(item Flag) bool { return others.Has(item.Value) })
}

func lastOfEachKey(pairs Flags) Flags {
	byKey := map[string]Flag{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair.Value, "=")
		key = strings.TrimSpace(key)
		pair.Value = key + "=" + inOneSpelling(strings.TrimSpace(value), known.Boolean)
		byKey[key] = pair
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b Flag) int { return strings.Compare(a.Value, b.Value) })
}

func withoutRepeats(items Flags) Flags {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item Flag) bool {
		isRepeat := seen[item.Value]
		seen[item.Value] = true
		return isRepeat
	})
}

// inOneSpelling leaves a value as it is if it is not of the type that the mark stands for.
func inOneSpelling(value string, mark byte) string {
	switch mark {
	case known.Boolean:
		if isOn, err := strconv.ParseBool(value); err == nil {
			return strconv.FormatBool(isOn)
		}
	case known.Integer, known.Unsigned:
		if number, err := strconv.ParseInt(value, 0, 64); err == nil {
			return strconv.FormatInt(number, 10)
		}
	case known.Duration:
		if span, err := time.ParseDuration(value); err == nil {
			return span.String()
		}
	}
	return value
}
