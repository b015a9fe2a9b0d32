package store

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func TestTransitionsOfAHold(t *testing.T) {
	type step = func(*State)
	apply := Record{Kind: Apply, By: Daemon, Asked: "new", From: deploy.Deployment{Policy: "old"}, To: deploy.Deployment{Policy: "new"}}
	ends := func(edit func(*Record)) step {
		record := apply
		edit(&record)
		return func(s *State) { s.EndChange(record) }
	}
	goesLive := ends(func(*Record) {})
	fails := ends(func(r *Record) { r.Failure = "exited" })
	goesBack := ends(func(r *Record) { r.Kind = Rollback })
	retry := func(policy deploy.PolicyDigest) step { return func(s *State) { s.Retry(policy) } }
	for name, c := range map[string]struct {
		steps     []step
		cause     HoldCause
		hasFailed bool
	}{
		"a change goes live":                {[]step{goesLive}, "", false},
		"it fails":                          {[]step{fails}, PolicyFailed, true},
		"the old revision fails alike":      {[]step{ends(func(r *Record) { r.Failure, r.Cleared = "refused", true })}, "", false},
		"a person aborts it":                {[]step{ends(func(r *Record) { r.Failure, r.Aborted = "asked", true })}, PersonWentBack, false},
		"a person rolls back":               {[]step{goesBack}, PersonWentBack, false},
		"a release ends the failure":        {[]step{fails, ends(func(r *Record) { r.Kind = Release })}, NodeReleased, false},
		"a release fails":                   {[]step{ends(func(r *Record) { r.Kind, r.Failure = Release, "exited" })}, "", false},
		"a release as is":                   {[]step{fails, (*State).ReleaseAsIs}, NodeReleasedAsIs, false},
		"the failure outlives its hold":     {[]step{fails, (*State).LiftHold}, "", true},
		"until the policy goes live":        {[]step{fails, (*State).LiftHold, goesLive}, "", false},
		"a retry":                           {[]step{fails, retry("new")}, "", false},
		"a retry of another policy":         {[]step{fails, retry("other")}, "", true},
		"a retry elsewhere":                 {[]step{fails, (*State).ForgetFailure}, "", false},
		"leaves a person's rollback":        {[]step{fails, goesBack, (*State).ForgetFailure}, PersonWentBack, false},
		"the cluster's retry of a rollback": {[]step{goesBack, (*State).RetryRolledBack}, "", false},
		"leaves a failure":                  {[]step{fails, (*State).RetryRolledBack}, PolicyFailed, true},
	} {
		state := &State{}
		for _, step := range c.steps {
			step(state)
		}
		var cause HoldCause
		if state.Held != nil {
			cause = state.Held.Cause
		}
		if cause != c.cause || state.HasFailed("new") != c.hasFailed {
			t.Errorf("%s: held for %q, with the failure %v", name, cause, state.Failure)
		}
	}
}
