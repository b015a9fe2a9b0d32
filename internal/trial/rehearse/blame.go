package rehearse

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// suspect is a setting that a component does not run with yet: a flag, or a value in a file.
type suspect struct {
	finding.Place
	name, value string
}

func newItems(flags rke2.Flags, process rke2.Process) []suspect {
	var suspects []suspect
	for _, flag := range flags {
		if isNew(flag, process) {
			suspects = append(suspects, suspect{flag.Place, flag.Name, flag.Value})
		}
	}
	return suspects
}

// editedFiles returns what may be new in the files that a component reads.
func editedFiles(component rke2.Component, process rke2.Process, after, loaded *rke2.Snapshot) []suspect {
	var suspects []suspect
	earlier := loaded.NamedFiles().ReadBy(component.Name)
	for _, named := range after.NamedFiles().ReadBy(component.Name) {
		isNewlyNamed := earlier.At(named.Path).Path == ""
		if !isNewlyNamed && !after.Files.Stat(named.Path).Changed.After(process.Started) {
			continue
		}
		suspects = append(suspects, suspect{Place: finding.In(named.Path), value: named.Path})
		if named.Kind != rke2.Settings {
			continue
		}
		var before []suspect
		if data, isKnown := loaded.Files.Planned(named.Path); isKnown {
			doc, _ := yamldoc.Parse(named.Path, data)
			before = leaves(doc.Node, "")
		}
		now, _ := yamldoc.Parse(named.Path, after.Files.Read(named.Path).Data)
		settings := now.Without("apiVersion").Without("kind") // many an error names the kind of its file
		suspects = append(suspects, without(leaves(settings, ""), before)...)
	}
	return suspects
}

// leaves lists the single values below a node, each with the key that it stands under.
func leaves(node yamldoc.Node, key string) []suspect {
	if node.Kind == yamldoc.Scalar {
		return []suspect{{node.Place, key, node.Text}}
	}
	var all []suspect
	for _, item := range node.Items {
		all = append(all, leaves(item, key)...)
	}
	for _, field := range node.Fields {
		all = append(all, leaves(field.Value, field.Key)...)
	}
	return all
}

func without(suspects, unchanged []suspect) []suspect {
	known := map[suspect]bool{}
	for _, one := range unchanged {
		known[suspect{name: one.name, value: one.value}] = true
	}
	return slices.DeleteFunc(suspects, func(one suspect) bool { return known[suspect{name: one.name, value: one.value}] })
}

// blame returns the place of the suspect that a component's error says most of. If it names none, the place is as
// much as all suspects have in common.
func blame(refusal string, suspects []suspect) finding.Place {
	said := fold(refusal)
	var named finding.Place
	best := 0
	for _, one := range suspects {
		if weight := one.weightIn(said); weight > best {
			named, best = one.Place, weight
		}
	}
	if best > 0 && named.Line > 0 || len(suspects) == 0 {
		return named
	}
	// An error that names only a file narrows the search to that.
	if best > 0 {
		suspects = slices.DeleteFunc(slices.Clone(suspects), func(one suspect) bool { return one.File != named.File })
	}
	return commonPlace(suspects)
}

// blameOrGuess is for an error from late in a start, which seldom names a flag. Failing blame, it takes the one
// suspect with the most words of its name in the error, as proxy-client-cert-file has in "no PEM data in certificate input".
func blameOrGuess(refusal string, suspects []suspect) finding.Place {
	place := blame(refusal, suspects)
	if place.Line > 0 {
		return place
	}
	said := fold(refusal)
	guess, best := place, 0
	for _, one := range suspects {
		words := slices.DeleteFunc(strings.Split(one.name, "-"), func(word string) bool {
			const shortestWord = 3
			return len(word) < shortestWord || word == "file" || !strings.Contains(said, word)
		})
		switch {
		case one.Line == 0: // A whole file has no name to go by.
		case len(words) > best:
			guess, best = one.Place, len(words)
		case len(words) == best && one.Place != guess:
			guess = place // Two lines fit equally well.
		}
	}
	return guess
}

func commonPlace(suspects []suspect) finding.Place {
	common := finding.In(suspects[0].File)
	lines := map[int]bool{}
	for _, one := range suspects {
		if one.File != common.File {
			return finding.Place{}
		}
		if one.Line > 0 {
			common.Line = one.Line
			lines[one.Line] = true
		}
	}
	if len(lines) > 1 {
		common.Line = 0
	}
	return common
}

// weightIn is how many letters of the suspect's name and value an error repeats. A whole file counts for least.
func (s suspect) weightIn(said string) int {
	const shortestWord = 3
	if s.Line == 0 && strings.Contains(said, fold(s.value)) {
		return 1
	}
	weight := 0
	for _, word := range append(strings.FieldsFunc(s.value, isSeparator), s.endingIn(said)) {
		word = fold(word)
		tellsNothing := len(word) < shortestWord || word == "true" || word == "false"
		if s.Line > 0 && !tellsNothing && strings.Contains(said, word) {
			weight += len(word)
		}
	}
	return weight
}

// endingIn is the longest end of the suspect's name that an error has, as SyncPeriod is of iptables-sync-period.
func (s suspect) endingIn(said string) string {
	ending := s.name
	for ending != "" && !strings.Contains(said, fold(ending)) {
		_, ending, _ = strings.Cut(ending, "-")
	}
	return ending
}

func isSeparator(r rune) bool { return r == ',' || r == '=' }

var punctuation = regexp.MustCompile(`[^\pL\pN]+`)

// fold makes max-pods, maxPods and MaxPods the same, since a component may call a setting by any of them.
func fold(text string) string { return punctuation.ReplaceAllString(strings.ToLower(text), "") }
