package check

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
)

// keys finds keys that RKE2 skips.
func (c *checker) keys() {
	spellings := map[string]string{}
	for _, source := range c.config.Sources {
		if c.named[source.Path] {
			continue
		}
		if source.More != nil {
			c.found.Add(finding.ExtraDocument.At(*source.More, "RKE2 reads only the first YAML document of a file").
				So("Everything from here on is ignored.").Do("remove the --- or ... line above it"))
		}
		for _, entry := range source.Entries {
			written := strings.TrimSuffix(entry.Written, "+")
			if rke2.TypeOf(entry.Key) == rke2.NoKey {
				c.found.Add(c.unknownKey(entry))
			} else if other, seen := spellings[entry.Key]; seen && other != written {
				c.found.Add(finding.RepeatedKey.At(entry.Place, "%s is also given as %s", written, other).So(rke2Exits).Do("use only %s", entry.Key))
			}
			spellings[entry.Key] = written
		}
	}
}

// namedPaths has the files that a setting names. Such a one may be in config.yaml.d for that alone, as with an audit policy.
func namedPaths(config rke2.Config) map[string]bool {
	named := map[string]bool{}
	for _, key := range config.Keys() {
		for _, text := range config.Texts(key) {
			for more := key != "config"; more; _, text, more = strings.Cut(text, "=") {
				named[text] = true
			}
		}
	}
	return named
}

func (c *checker) unknownKey(entry rke2.Entry) finding.Finding {
	problem := finding.UnknownKey.At(entry.Place, "%s is not a key of RKE2", yamldoc.ShowKey(entry.Written)).
		As(finding.Warning).So("RKE2 skips it with one line in its log.")
	row := flagTable().rows[entry.Key]
	switch nearest := finding.Nearest(entry.Key, rke2.Keys()); {
	case strings.ContainsAny(row, "yl"):
		return problem.Do("it is a flag of the API server; write it as an item of %s, name=value", rke2.KeyAPIServerArg)
	case strings.ContainsRune(row, kubeletOnly):
		return problem.Do("it is a flag of the kubelet; write it as an item of kubelet-arg, name=value")
	case nearest != "":
		return problem.Do("did you mean %s?", nearest)
	case c.Node.Version.Minor > rke2.NewestMinor:
		return problem.As(finding.Info).So("This release is newer than the steward's tables, and may know it.").Do("check the spelling")
	}
	return problem.Do("remove it")
}
