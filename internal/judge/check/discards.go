package check

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// discards finds keys that silently replace what was given before.
func (c *checker) discards() {
	collected := map[string][]rke2.Value{}
	for _, source := range c.Node.Base.Sources {
		firstLine := map[string]int{}
		for _, entry := range source.Entries {
			earlier, keyType := collected[entry.Key], rke2.TypeOf(entry.Key)
			var lost []rke2.Value
			if keyType != rke2.ListKey || !entry.Appends {
				lost = lostBy(entry, earlier)
			}
			line, repeated := firstLine[entry.Key]
			switch {
			case !c.Node.Role.Uses(entry.Key):
			case keyType != rke2.ListKey && (len(entry.Values) > 1 || entry.Appends && len(lost) > 0):
				c.found.Add(finding.ValuesDiscarded.At(entry.Place, "%s takes one value, and is given several", entry.Key).
					So("Only the last counts; they are not joined.").Do("give one value, with no + on the key"))
			case entry.Appends:
			case repeated:
				c.found.Add(repeatedKey(entry, line, len(lost) > 0))
			case keyType == rke2.ListKey && len(lost) > 0 && !slices.Contains(choiceKeys, entry.Key):
				c.found.Add(finding.ValuesDiscarded.At(entry.Place, "%s replaces the list from %s", entry.Key, lost[0].Place).
					So("Lost: %s.", shown(entry.Key, lost)).Do("%s", c.keepFix(entry)))
			}
			if !entry.Appends {
				earlier = nil
			}
			collected[entry.Key], firstLine[entry.Key] = append(earlier, entry.Values...), entry.Line
		}
	}
}

// choiceKeys are lists that say one thing as a whole. A drop-in that replaces one has picked another, and to add to it is a fault.
var choiceKeys = []string{"cluster-cidr", "cluster-dns", "cni", "ingress-controller", "node-external-ip", "node-ip", "service-cidr"}

// lostBy returns the earlier values of a key that an entry neither repeats nor gives another value.
func lostBy(entry rke2.Entry, earlier []rke2.Value) []rke2.Value {
	kept := map[string]bool{}
	for _, value := range entry.Values {
		kept[rke2.SubjectOf(entry.Key, value.Text)] = true
	}
	return slices.DeleteFunc(slices.Clone(earlier), func(old rke2.Value) bool { return old.Text == "" || kept[rke2.SubjectOf(entry.Key, old.Text)] })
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
