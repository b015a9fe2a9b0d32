package secret

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
)

// Filter hides the secrets that it has learnt. The zero Filter has learnt none. It is safe for concurrent use.
//
// It keeps a secret as its words, since parsers cut a value at punctuation, and encoders escape that.
type Filter struct {
	mutex      sync.Mutex
	words      map[string]bool
	hasNumbers bool
	replacer   *strings.Replacer // nil until it is needed
}

var (
	word = regexp.MustCompile(`[\pL\pN_-]+`)
	// opensBlock matches a line whose secret is on the lines below it.
	opensBlock   = regexp.MustCompile(`(?i)(?:` + names + `)\+?["']?[ \t]*:[ \t]*(?:[|>][-+]?)?\s*$|-----BEGIN [A-Z ]*PRIVATE KEY`)
	takesAddress = regexp.MustCompile(`(?i)(?:proxy|endpoint)["']?\s*[=:]`)
	isSetting    = regexp.MustCompile(`^\s*(?:- +)?["']?[\w./-]+\+?["']?:(?:\s|$)|-----END `)
)

// Learn remembers the secrets in a file's text, whether or not that parses.
func (f *Filter) Learn(text string) {
	if !mayHoldOne(text) {
		return
	}
	isInBlock := false
	for line := range strings.Lines(lineend.ToLF(text)) {
		line = strings.TrimSpace(line)
		isComment := strings.HasPrefix(line, "#")
		isInBlock = isInBlock && !isSetting.MatchString(line)
		if isInBlock && !isComment {
			f.remember(line)
		}
		done := 0 // Secrets may overlap, and each part of the line is learnt once.
		for _, found := range secretsIn(line) {
			isProse := isComment && strings.Contains(line[found.from:found.to], " ")
			if !isProse && found.to > done {
				f.remember(line[max(found.from, done):found.to])
				done = found.to
			}
		}
		isInBlock = isInBlock || !isComment && mayHoldOne(line) && opensBlock.MatchString(line)
	}
}

// secretsIn is stricter than Mask, since a word that is learnt by mistake is hidden everywhere.
func secretsIn(line string) []span {
	if !mayHoldOne(line) {
		return nil
	}
	return inOrder(namedValues(line), keys(line), passwords(line), queryValues(line, signsRequests.MatchString))
}

func passwords(line string) []span {
	all := logins(line)
	isOfAddress := len(all) > 0 && takesAddress.MatchString(line)
	var spans []span
	for _, found := range all {
		// With no scheme, it may as well be a user such as oidc:me@example.test.
		if !isOfAddress && !strings.HasSuffix(line[:found.from], "://") {
			continue
		}
		if user, _, hasUser := strings.Cut(line[found.from:found.to], ":"); hasUser {
			found.from += len(user) + len(":")
		}
		spans = append(spans, found)
	}
	return spans
}

func (f *Filter) remember(value string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, found := range word.FindAllString(value, -1) {
		if !standsOut(found) || f.words[found] {
			continue
		}
		if f.words == nil {
			f.words = map[string]bool{}
		}
		f.words[strings.Clone(found)] = true
		f.hasNumbers = f.hasNumbers || isNumber(found)
		f.replacer = nil
	}
}

// standsOut reports whether a word is unlike ordinary ones. To hide a password such as "rancher" everywhere would
// garble every path, and would give it away. Such a one is hidden by Mask, where it stands beside its name.
func standsOut(word string) bool {
	const shortestWithDigits, shortestMixed, shortestPlain = 7, 10, 16
	hasDigits := strings.ContainsFunc(word, unicode.IsDigit)
	isPlain := !strings.ContainsFunc(word[1:], func(r rune) bool { return !unicode.IsLower(r) })
	switch {
	case hasDigits:
		return len(word) >= shortestWithDigits
	case isPlain:
		return len(word) >= shortestPlain
	}
	return len(word) >= shortestMixed
}

// Scrub hides the secrets that have been learnt.
func (f *Filter) Scrub(text string) string {
	if f == nil {
		return text // no file has been read
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if len(f.words) == 0 {
		return text
	}
	if f.replacer == nil {
		longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
		var pairs []string
		for _, known := range slices.SortedFunc(maps.Keys(f.words), longestFirst) {
			if !isNumber(known) {
				pairs = append(pairs, known, Masked)
			}
		}
		f.replacer = strings.NewReplacer(pairs...)
	}
	text = f.replacer.Replace(text)
	if !f.hasNumbers {
		return text
	}
	// Digits inside a longer number are no sign of the secret, and to hide them would give it away.
	return digits.ReplaceAllStringFunc(text, func(number string) string {
		if f.words[number] {
			return Masked
		}
		return number
	})
}

var lastWord = regexp.MustCompile(word.String() + `$`)

// WithoutLastWord is for a text that has been cut short. Its last word may be half of a secret, which Scrub would not recognise.
func WithoutLastWord(text string) string { return lastWord.ReplaceAllString(text, "") }

var digits = regexp.MustCompile(`\d+`)

func isNumber(text string) bool { return digits.FindString(text) == text }

// Writer returns a writer that scrubs, and escapes what could drive a terminal. Each write must end between two words.
// JSON stays valid through it, unless one of its numbers is a secret of digits alone.
func (f *Filter) Writer(out io.Writer) io.Writer { return writer{f, out} }

type writer struct {
	filter *Filter
	out    io.Writer
}

func (w writer) Write(data []byte) (int, error) {
	var safe strings.Builder
	for _, r := range w.filter.Scrub(string(data)) {
		isLayout := r == '\n' || r == '\t'
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && !isLayout {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	if _, err := io.WriteString(w.out, safe.String()); err != nil {
		return 0, err
	}
	return len(data), nil
}
