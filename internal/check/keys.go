package check

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
)

const rke2Exits = "RKE2 would exit at start."

// keys finds keys that RKE2 skips.
func (c *checker) keys() {
	spellings := map[string]string{}
	for _, source := range c.config.Sources {
		if c.servesAnotherPurpose(source.Path) {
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

// servesAnotherPurpose reports whether a file in config.yaml.d is there because a setting names it, as with an audit policy.
func (c *checker) servesAnotherPurpose(path string) bool {
	return slices.ContainsFunc(c.config.Keys(), func(key string) bool {
		return key != "config" && slices.ContainsFunc(c.config.Texts(key), func(text string) bool { return text == path || strings.HasSuffix(text, "="+path) })
	})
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

// values finds values that reach RKE2 as something other than what was written.
func (c *checker) values() {
	for _, key := range c.config.Keys() {
		if rke2.TypeOf(key) == rke2.NoKey || c.Node.Role == rke2.Worker && !isForAgents(key) {
			continue
		}
		for _, value := range c.config.Given(key) {
			c.value(key, value)
		}
	}
}

func isForAgents(key string) bool {
	return !strings.HasPrefix(key, "etcd-") && !strings.HasPrefix(key, "tls-san") &&
		(!strings.HasSuffix(key, "-arg") || key == "kubelet-arg" || key == "kube-proxy-arg")
}

func (c *checker) value(key string, value rke2.Value) {
	_, boolErr := strconv.ParseBool(value.Text)
	_, intErr := strconv.Atoi(value.Text)
	switch keyType := rke2.TypeOf(key); {
	case value.Was == yamldoc.Map:
		c.found.Add(finding.ItemIsMap.At(value.Place, "YAML reads a value of %s as a map%s", key, mapKey(value)).
			So("RKE2 passes it on as garbled text.").Do("write name=value with no space after a colon, or put the whole item in quotes"))
	case value.Was == yamldoc.List:
		c.found.Add(finding.ValuesDiscarded.At(value.Place, "an item of %s is itself a list", key).
			So("RKE2 keeps only its first item.").Do("write one flat list"))
	case keyType == rke2.BoolKey && boolErr != nil:
		c.found.Add(finding.WrongType.At(value.Place, "%s must be true or false", key).So(rke2Exits).Do("write true or false, with no quotes"))
	case keyType == rke2.IntKey && intErr != nil:
		c.found.Add(finding.WrongType.At(value.Place, "%s must be a whole number", key).So(rke2Exits).Do("write digits only"))
	case value.Text == "" && strings.HasSuffix(key, "-arg"):
		c.found.Add(finding.InvalidValue.At(value.Place, "%s has an empty item", key).
			So("The component is given --=true, and exits.").Do("remove the key or the item, or write []"))
	case value.Altered && keyType != rke2.IntKey && keyType != rke2.BoolKey:
		c.found.Add(finding.WrongType.At(value.Place, "YAML reads the value of %s as a number", key).As(finding.Warning).
			So("RKE2 gets %s.", rke2.Mask(key, value.Text)).Do("put it in quotes"))
	}
}

// mapKey names the first key of a map that RKE2 has turned into text, as in [{name value}].
func mapKey(value rke2.Value) string {
	key, _, _ := strings.Cut(strings.TrimPrefix(value.Text, "[{"), " ")
	if key == "[]" {
		return ""
	}
	return ", with the key " + yamldoc.ShowKey(key)
}

// discards finds keys that silently replace what was given before.
func (c *checker) discards() {
	collected := map[string][]rke2.Value{}
	for _, source := range c.Node.Base.Sources {
		firstLine := map[string]int{}
		for _, entry := range source.Entries {
			earlier, keyType := collected[entry.Key], rke2.TypeOf(entry.Key)
			lost := slices.DeleteFunc(slices.Clone(earlier), func(old rke2.Value) bool {
				return old.Text == "" || slices.ContainsFunc(entry.Values, func(v rke2.Value) bool { return v.Text == old.Text })
			})
			line, repeated := firstLine[entry.Key]
			switch {
			case keyType == rke2.NoKey:
			case keyType != rke2.ListKey && (len(entry.Values) > 1 || entry.Appends && len(lost) > 0):
				c.found.Add(finding.ValuesDiscarded.At(entry.Place, "%s takes one value, and is given several", entry.Key).
					So("Only the last counts; they are not joined.").Do("give one value, with no + on the key"))
			case entry.Appends:
			case repeated:
				c.found.Add(repeatedKey(entry, line, len(lost) > 0))
			case keyType == rke2.ListKey && len(lost) > 0:
				c.found.Add(finding.ValuesDiscarded.At(entry.Place, "%s replaces the list from %s", entry.Key, lost[0].Place).
					So("Lost: %s.", shown(entry.Key, lost)).Do("%s", c.keepFix(entry)))
			}
			if !entry.Appends {
				earlier = nil
			}
			collected[entry.Key], firstLine[entry.Key] = slices.Concat(earlier, entry.Values), entry.Line
		}
	}
}

func repeatedKey(entry rke2.Entry, firstLine int, loses bool) finding.Finding {
	problem := finding.RepeatedKey.At(entry.Place, "%s is given twice; the first is on line %d", entry.Key, firstLine).Do("merge the two into one")
	if loses {
		return problem.As(finding.Warning).So("RKE2 uses only the last.")
	}
	return problem.As(finding.Info).So("The last has all that the first has, so nothing is lost.")
}

func (c *checker) keepFix(entry rke2.Entry) string {
	if manager := c.Node.Manager(entry.File); manager != "" {
		return "set them through " + manager + ", or under " + entry.Key + "+ in a drop-in that sorts later"
	}
	return "write " + entry.Key + "+ to add to the list, or delete the earlier values"
}

func shown(key string, values []rke2.Value) string {
	var texts []string
	for _, value := range values {
		texts = append(texts, rke2.Mask(key, value.Text))
	}
	return finding.Some(texts)
}
