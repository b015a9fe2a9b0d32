package rke2

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
)

// A block has two kinds of key. Some point at what the steward renders. The others are RKE2's own keys, which the policy
// passes on as they are. The base with those is the ground: what the rest of the policy is laid over.

// IsRenderedKey reports whether a key is of the first kind.
func IsRenderedKey(key string) bool {
	return slices.Contains([]string{KeyPodSecurityFile, KeyAPIServerArg, KeyAPIServerMount, KeyPrivateRegistry}, key)
}

// Ground is the base, with RKE2's own keys from the block on the disk.
func (s *Snapshot) Ground() Config {
	var own []Entry
	for _, source := range s.Config.Sources {
		for _, entry := range source.Entries {
			if source.Ours(entry.Place) && !IsRenderedKey(entry.Key) {
				own = append(own, entry)
			}
		}
	}
	return s.Base.with(own)
}

// Over returns the node with some settings in its base, as if the operator had written them last.
func (s *Snapshot) Over(settings []block.Setting) *Snapshot {
	node := *s
	node.Base = s.Base.WithSettings(settings)
	return &node
}

// WithSettings returns the config with a block's settings after its own. Their values have no place.
func (c Config) WithSettings(settings []block.Setting) Config {
	var entries []Entry
	for _, setting := range settings {
		entry := Entry{Written: setting.Key}
		entry.Key, entry.Appends = strings.CutSuffix(setting.Key, "+")
		for _, text := range setting.Values {
			entry.Values = append(entry.Values, textAt(text, finding.Place{}))
		}
		entries = append(entries, entry)
	}
	return c.with(entries)
}

func (c Config) with(entries []Entry) Config {
	if len(entries) == 0 {
		return c
	}
	c.settings = maps.Clone(c.settings)
	for _, entry := range entries {
		c.mergeEntry(entry)
	}
	return c
}
