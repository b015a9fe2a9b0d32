package store

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// named reads B2 as the second revision of policy B, Bw as a widened one, and N as the node without the steward.
func named(name string) deploy.Deployment {
	if name == "N" {
		return deploy.Deployment{}
	}
	return deploy.Deployment{Policy: deploy.PolicyDigest(name[:1]), Revision: deploy.Revision(name), Widened: strings.HasSuffix(name, "w")}
}

func TestARollbackMarksWhatItLeaves(t *testing.T) {
	// The current deployment comes first, and a star marks one that is undone.
	for name, c := range map[string]struct{ before, held, goal, after string }{
		"one step":                       {"B A N", "", "A", "A B* N"},
		"several steps":                  {"C B A N", "", "A", "A C* B* N"},
		"past the ten that are kept":     {"C B A", "", "N", "N C* B* A*"},
		"an older revision of what goes": {"B2 A B1 N", "", "A", "A B2* B1* N"},
		"within one policy":              {"B2 B3* B1 A", "B", "B1", "B1 B2* B3* A"},
		"from half of a change":          {"Bw A B N", "", "A", "A B* N"},
		"to half of a change":            {"B A N", "", "Aw", "Aw B* A N"},
		"to a new rendering":             {"B A1 N", "", "A2", "A2 B* N"},
		"undoing a rollback":             {"A B* N", "B", "B", "B A N"},
		"to what was undone long ago":    {"C A B* N", "", "B", "B C* A* N"},
		"the first release's rollback":   {"A B N", "B", "A", "A B* N"},
		"from a released node":           {"N A", "", "A", "A N"},
	} {
		names := strings.Fields(c.before)
		state := State{Current: named(names[0])}
		for _, earlier := range names[1:] {
			plain, isUndone := strings.CutSuffix(earlier, "*")
			state.Earlier = append(state.Earlier, Earlier{Deployment: named(plain), Undone: isUndone})
		}
		if c.held != "" {
			state.Held = &Hold{Cause: PersonWentBack, Policy: deploy.PolicyDigest(c.held)}
		}
		state.GoBack(named(c.goal))
		after := state.Current.Revision.Name()
		for _, earlier := range state.Earlier {
			after += " " + earlier.Revision.Name()
			if state.IsUndone(earlier) {
				after += "*"
			}
		}
		if after = strings.ReplaceAll(after, deploy.NoRevision, "N"); after != c.after {
			t.Errorf("%s: got %s, want %s", name, after, c.after)
		}
	}
}
