package rke2

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// Paths that RKE2 uses unless told otherwise.
const (
	ConfigDir              = "/etc/rancher/rke2"
	DefaultConfigFile      = ConfigDir + "/config.yaml"
	DefaultPodSecurityFile = ConfigDir + "/rke2-pss.yaml"
	defaultAuditPolicyFile = ConfigDir + "/audit-policy.yaml"
	defaultDataDir         = "/var/lib/rancher/rke2"
)

// Exits is the consequence of a config that RKE2 refuses.
const Exits = "RKE2 would exit at start."

// Config is RKE2's settings, merged from its files, command line and environment as RKE2 merges them.
type Config struct {
	Path     string   // of the main file, which need not exist
	Sources  []Source // in the order in which RKE2 reads them
	Problems finding.List
	settings map[string]Setting
}

// Setting is what one key comes to.
type Setting struct {
	Values    []Value
	Displaced []Value // given somewhere, and not in effect
	isNull    bool
}

// DropInDir is the folder of drop-ins.
func (c Config) DropInDir() string { return c.Path + ".d" }

// findSources reads the config files, in the order in which RKE2 does.
func findSources(files *hostfs.View, main string) (sources []hostfs.File, problems finding.List) {
	if file := files.Read(main); !file.Missing() {
		sources = append(sources, file)
	} else if file.Symlink {
		problems.Add(finding.DanglingSymlink.At(finding.In(main), "%s is a symlink to %s, which does not exist", main, file.Target).
			So("RKE2 would start without it and log nothing.").Do("fix the link, or remove it"))
	}
	dir := main + ".d"
	entries, err := files.List(dir)
	if err != nil {
		problems.Add(finding.FileUnreadable.At(finding.In(dir), "%s cannot be listed: %v", dir, err).
			So(Exits).Do("make it a folder; and run this as root"))
	}
	for _, entry := range entries {
		if entry.Dir || !IsDropInName(entry.Name) {
			continue
		}
		if file := files.Read(filepath.Join(dir, entry.Name)); file.Missing() {
			problems.Add(finding.DanglingSymlink.At(finding.In(file.Path), "%s is a symlink to %s, which does not exist", entry.Name, file.Target).
				So("RKE2 would start with every config file ignored, token and profile included, and log nothing.").Do("fix the link, or remove it"))
		} else {
			sources = append(sources, file)
		}
	}
	return sources, problems
}

// merge builds the config. With a dangling drop-in RKE2 ignores every file; we report
// that as an error and merge the rest, so that the other findings are of what was meant.
func merge(path string, sources []Source, problems finding.List, unit Unit, version Version) Config {
	c := Config{Path: path, Sources: sources, Problems: slices.Clone(problems), settings: map[string]Setting{}}
	for _, source := range sources {
		c.Problems.Add(source.Problems...)
		for _, entry := range source.Entries {
			c.mergeEntry(entry)
		}
	}
	for _, entry := range unit.Args {
		setting := c.settings[entry.Key]
		setting.Values = slices.Concat(setting.Values, entry.Values)
		c.settings[entry.Key] = setting
	}
	for key, name := range keyVariables {
		if variable := unit.Env[name]; variable.Text != "" {
			c.mergeVariable(key, variable, version)
		}
	}
	return c
}

func (c Config) mergeEntry(entry Entry) {
	setting, seen := c.settings[entry.Key]
	if !seen || !entry.Appends {
		c.settings[entry.Key] = Setting{entry.Values, slices.Concat(setting.Displaced, setting.Values), entry.isNull}
		return
	}
	if setting.isNull {
		setting.Values, setting.isNull = nil, false
	}
	if !entry.isNull {
		setting.Values = slices.Concat(setting.Values, entry.Values)
	}
	c.settings[entry.Key] = setting
}

func (c Config) mergeVariable(key string, variable Value, version Version) {
	setting := c.settings[key]
	switch {
	case TypeOf(key) == ListKey && !version.Has(ListsDiscardVariables):
		var items []Value
		for item := range strings.SplitSeq(variable.Text, ",") {
			items = append(items, textAt(strings.TrimSpace(item), variable.Place))
		}
		setting.Values = append(items, setting.Values...)
	case len(setting.Values) == 0:
		setting.Values = []Value{variable}
	default:
		setting.Displaced = append(setting.Displaced, variable)
	}
	c.settings[key] = setting
}

// Keys lists the keys that are set, known to RKE2 or not.
func (c Config) Keys() []string { return slices.Sorted(maps.Keys(c.settings)) }

// Given is every value that RKE2's flag parser is given for a key.
func (c Config) Given(key string) []Value { return c.settings[key].Values }

// Setting is what is in effect for a key: all the values of a list, and the last of anything else.
func (c Config) Setting(key string) Setting {
	setting := c.settings[key]
	if last := len(setting.Values) - 1; TypeOf(key) != ListKey && last > 0 {
		setting.Values, setting.Displaced = setting.Values[last:], slices.Concat(setting.Displaced, setting.Values[:last])
	}
	return setting
}

// Value is the last value of a key.
func (c Config) Value(key string) Value {
	if values := c.Given(key); len(values) > 0 {
		return values[len(values)-1]
	}
	return Value{}
}

// Text is the text of Value.
func (c Config) Text(key string) string { return c.Value(key).Text }

// Texts are the texts of the values in effect.
func (c Config) Texts(key string) []string { return texts(c.Setting(key).Values) }

func texts(values []Value) []string {
	var texts []string
	for _, value := range values {
		texts = append(texts, value.Text)
	}
	return texts
}

// Items are the values in effect, split at commas. Nothing is trimmed, and an empty value has none.
func (c Config) Items(key string) []Value {
	var items []Value
	for _, value := range c.Setting(key).Values {
		items = append(items, value.Items()...)
	}
	return items
}

// On reports whether a boolean key is true.
func (c Config) On(key string) bool {
	on, _ := strconv.ParseBool(c.Text(key))
	return on
}

// DataPath is a path below RKE2's data folder.
func (c Config) DataPath(path string) string {
	return filepath.Join("/", cmp.Or(c.Text(KeyDataDir), defaultDataDir), path)
}

// Differences lists the keys, of those that RKE2 knows, whose effect differs between two configs.
func (c Config) Differences(other Config) []string {
	set := slices.Concat(c.Keys(), other.Keys())
	slices.Sort(set)
	return slices.DeleteFunc(slices.Compact(set), func(key string) bool { return TypeOf(key) == NoKey || slices.Equal(c.Texts(key), other.Texts(key)) })
}

// Source returns the config file at a path, or the zero Source.
func (c Config) Source(path string) Source {
	for _, source := range c.Sources {
		if source.Path == path {
			return source
		}
	}
	return Source{}
}

// Ours reports whether a place is inside the steward's block.
func (c Config) Ours(place finding.Place) bool { return c.Source(place.File).Ours(place) }
