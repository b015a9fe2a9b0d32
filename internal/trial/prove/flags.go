package prove

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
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

// policysFlags are those that the steward's block gives a component, and that the start being proven has read.
func (s Subject) policysFlags(component rke2.Component) rke2.Flags {
	return slices.DeleteFunc(s.ItemsOf(component), func(flag rke2.Flag) bool {
		return !s.Config.Ours(flag.Place) || !slices.Contains(s.Expect.ComponentArgs[component.Name], flag.String())
	})
}

func kubeletHasFlags(_ context.Context, s Subject) Verdict {
	kubelet := rke2.ComponentNamed(rke2.Kubelet)
	ours := s.policysFlags(kubelet)
	if len(ours) == 0 {
		return passed()
	}
	process, err := s.target.ProcessOf(rke2.Kubelet)
	if err != nil {
		return notRunning(kubelet, err)
	}
	return hasFlags(kubelet, process.Flags, ours.Args(), kubelet.Title)
}

// etcdHasSettings goes by the file that RKE2 writes for etcd, and by whether the member runs.
func etcdHasSettings(_ context.Context, s Subject) Verdict {
	etcd := rke2.ComponentNamed(rke2.Etcd)
	ours := s.policysFlags(etcd)
	if len(ours) == 0 {
		return passed()
	}
	// RKE2 leaves etcd's manifest alone while nothing in it changes, so an old manifest is only waited for if a setting is missing.
	mayBeOfLastStart := !s.Verified() && !s.isOfThisStart(s.ManifestOf(rke2.Etcd))
	file := s.target.Files.Read(s.Base.EtcdConfigFile())
	written, _ := yamldoc.Parse(file.Path, file.Data) // A file that does not parse has none of the settings.
	wanted := s.Config.EtcdSettings()
	for _, flag := range ours {
		key := flag.Spelling()
		switch {
		case written.Has(key) && slices.Equal(written.Get(key).Texts(), wanted.Get(key).Texts()):
		case mayBeOfLastStart:
			return verdict(Pending, "RKE2 has not written the manifest of etcd yet")
		case !written.Has(key):
			return verdict(Wrong, "RKE2 has not given etcd %s", flag.Shown())
		default:
			// RKE2 guesses each value's type, and may only have spelled it otherwise.
			return doubtful(Doubt{
				Cause:  "etcd's config has another value than " + flag.Shown(),
				Detail: file.Path,
				Effect: "etcd may not run as the policy says.",
				Fix:    "write the value as that file has it, if that means the same",
			})
		}
	}
	if _, err := s.target.ProcessOf(rke2.Etcd); err != nil {
		return notRunning(etcd, err)
	}
	return passed("etcd was started with the policy's settings")
}

// auxiliariesHaveFlags is apiServerHasFlags for the flags that the steward's block gives the other components.
func auxiliariesHaveFlags(_ context.Context, s Subject) Verdict {
	all := passed()
	for _, component := range auxiliaries(s) {
		ours := s.policysFlags(component)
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
