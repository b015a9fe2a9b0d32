package prove

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// apiServerHasFlags goes by the process, since a hand edit may have put another value after the policy's.
func apiServerHasFlags(_ context.Context, s Subject) Verdict {
	process, err := s.target.ProcessOf(rke2.KubeAPIServer)
	if err != nil {
		return verdict(Pending, "%v", err)
	}
	return hasFlags(rke2.ComponentNamed(rke2.KubeAPIServer), process.Flags, s.Expect.Args, "it")
}

// auxiliariesHaveFlags is apiServerHasFlags for the flags that the steward's block gives the other components.
func auxiliariesHaveFlags(_ context.Context, s Subject) Verdict {
	all := passed()
	for _, component := range auxiliaries(s) {
		ours := slices.DeleteFunc(s.Config.Flags(component.ArgKey), func(flag rke2.Flag) bool {
			return !s.Config.Ours(flag.Place) || !slices.Contains(s.Expect.AuxiliaryArgs[component.Name], flag.String())
		})
		process, err := s.target.ProcessOf(component.Name)
		if err != nil {
			continue // auxiliariesHealthy has judged a component that is down.
		}
		found := hasFlags(component, process.Flags, ours.Args(), component.Title)
		if found.Result == Wrong {
			found.About = component.Name
			manifest := s.ManifestOf(component.Name)
			manifestHasFlags := hasFlags(component, manifest.Flags, ours.Args(), "").Healthy()
			if manifestHasFlags && process.Started.Before(manifest.Written) {
				found.Result = Pending // The kubelet has yet to replace the process.
			}
		}
		all.add(found)
	}
	return all
}

// hasFlags fails if an expected flag is missing, or a later value overrides it. The evidence begins with calledAs.
func hasFlags(component rke2.Component, given rke2.Flags, expected []string, calledAs string) Verdict {
	lastOf, args, wanted := given.LastOfEach(), sets.New(given.Args()...), sets.New(expected...)
	for _, arg := range expected {
		want := rke2.ParseFlag(arg, finding.Place{})
		last := lastOf[want.Name]
		isLastWanted := last.Value == want.Value || wanted.Has(last.String())
		switch {
		case !args.Has(arg):
			return verdict(Wrong, "%s runs without %s", component.Title, want.Shown())
		case component.Name.TakesOneValue(want.Name) && !isLastWanted:
			return verdict(Wrong, "%s runs with %s, not %s", component.Title, last.Shown(), want.Shown())
		}
	}
	if len(expected) == 0 {
		return passed()
	}
	return passed(calledAs + " was started with the policy's flags")
}
