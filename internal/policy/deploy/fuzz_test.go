package deploy

import (
	"regexp"
	"testing"
)

func FuzzPatternsThatShareANameOverlap(f *testing.F) {
	f.Add("team-*", "*-prod", "team-a-prod")
	f.Add("a*b*c", "a*c", "abc")
	pattern, name := regexp.MustCompile(`^[a-z0-9-]*(\*[a-z0-9-]+){0,4}\*[a-z0-9-]*$`), regexp.MustCompile(`^[a-z0-9-]+$`)
	f.Fuzz(func(t *testing.T, first, second, namespace string) {
		a, b := Pattern(first), Pattern(second)
		if !pattern.MatchString(first) || !pattern.MatchString(second) || !name.MatchString(namespace) || !b.Matches(namespace) {
			return
		}
		if a.Matches(namespace) && a.Overlap(b) == "" {
			t.Errorf("%s and %s both match %s, and are said not to overlap", a, b, namespace)
		}
		if a.Contains(b) && !a.Matches(namespace) {
			t.Errorf("%s is said to contain %s, and does not match %s", a, b, namespace)
		}
	})
}
