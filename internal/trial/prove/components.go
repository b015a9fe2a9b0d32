package prove

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// podRuns finds the process of a static pod, or else the error with which it exited.
func podRuns(s Subject, component rke2.Component, manifest rke2.Manifest) Verdict {
	process, err := s.ProcessOf(component.Name)
	if err == nil && component.Name == rke2.KubeAPIServer {
		return Verdict{Result: Passed, Started: process.Started}
	}
	if err == nil {
		return passed()
	}
	if !errors.Is(err, rke2.ErrNoProcess) {
		return notRunning(component, err)
	}
	// A manifest from before this start may be about to be replaced, and then its exits say nothing of the new config.
	isOfThisStart := manifest.Written.Add(clockSlack).After(s.Service.Started) || component.Name == rke2.KubeAPIServer
	words, crashed := lastWords(component.Name, manifest)
	switch {
	case !crashed:
		return notRunning(component, err)
	case passingTrouble.MatchString(words) || !isOfThisStart:
		return verdict(Pending, "%s exited, and will be started again: %s", component.Title, words)
	}
	return exited(component.Name, "%s exited: %s", component.Title, words)
}

// etcdSurvives comes before the API server's proofs, which would only wait for ever without etcd.
func etcdSurvives(_ context.Context, s Subject) Verdict {
	manifest := s.ManifestOf(rke2.Etcd)
	if !manifest.Exists() {
		return passed()
	}
	runs := podRuns(s, rke2.ComponentNamed(rke2.Etcd), manifest)
	if runs.Result == Failed {
		return runs
	}
	return passed()
}

// auxiliaries are the controller manager, the scheduler and kube-proxy, where the node's own files say that it should run them.
func auxiliaries(node *observe.Node) []rke2.Component {
	return slices.DeleteFunc(node.Components(), func(component rke2.Component) bool {
		if !component.Auxiliary {
			return true
		}
		// Also go by the manifest if the disable key was removed after RKE2 started.
		goesByManifest := !node.Role.HasAPIServer() || wasDisabled(node, component)
		return goesByManifest && !node.ManifestOf(component.Name).Exists()
	})
}

func wasDisabled(node *observe.Node, component rke2.Component) bool {
	var asLoaded []hostfs.Edit
	for path, input := range node.Loaded().Files {
		if bytes.Contains(input.Data, []byte(component.DisableKey)) {
			asLoaded = append(asLoaded, hostfs.Edit{Path: path, After: input.Data})
		}
	}
	return node.With(asLoaded...).Config.On(component.DisableKey)
}

func auxiliariesHealthy(ctx context.Context, s Subject) Verdict {
	all := passed()
	for _, component := range auxiliaries(s.Node) {
		manifest := s.ManifestOf(component.Name)
		one := auxiliaryHealthy(ctx, s, component, manifest)
		uid, wasDown := s.Before.Down[component.Name]
		switch {
		case one.Result == Passed:
			all.add(one)
		case wasDown && uid == manifest.UID:
			all.add(Doubtful(component.Title+" is down, as it was before the change", one.Reason))
			all.About = component.Name
		default:
			one.About = component.Name
			return one
		}
	}
	return all
}

const withoutKubeProxy = "Pods on this node may not reach Services."

// kubeProxyIsBack is for a node with no API server, whose servers decide whether it runs kube-proxy.
// If the manifest is missing, they may have turned it off, or RKE2 may have failed to write it again.
func kubeProxyIsBack(ctx context.Context, s Subject) Verdict {
	if s.Role.HasAPIServer() || s.ManifestOf(rke2.KubeProxy).Exists() {
		return passed()
	}
	isWanted, err := observe.ServersWantKubeProxy(ctx, s.Node)
	wasSettled := s.Verified() && s.State.Current.Doubt == ""
	switch {
	case err != nil && wasSettled:
		return passed()
	case err != nil:
		return doubtful(Doubt{
			Cause:  "kube-proxy does not run, and it is not known whether the servers have turned it off",
			Detail: err.Error(),
			Effect: withoutKubeProxy,
			Fix:    "see that this node reaches a server on port 9345",
		})
	case !isWanted:
		return passed("the servers have turned kube-proxy off")
	case s.Verified():
		// The servers may have turned it on since this node started.
		return doubtful(Doubt{
			Cause:  "the servers ask for kube-proxy, and it does not run on this node",
			Detail: "RKE2 starts it only when it starts itself",
			Effect: withoutKubeProxy,
			Fix:    "run `rke2-steward restart`",
		})
	}
	missing := verdict(Pending, "the servers ask for kube-proxy, and RKE2 has not written its manifest")
	missing.About = rke2.KubeProxy
	return missing
}

func auxiliaryHealthy(ctx context.Context, s Subject, component rke2.Component, manifest rke2.Manifest) Verdict {
	if !manifest.Exists() || awaitsNewManifest(s, component, manifest) {
		return verdict(Pending, "RKE2 has not written the manifest of %s yet", component.Title)
	}
	if runs := podRuns(s, component, manifest); runs.Result != Passed {
		return runs
	}
	process, err := s.ProcessOf(component.Name)
	if err != nil {
		return notRunning(component, err)
	}
	endpoint := component.Health(process.Flags)
	if endpoint.Port == "" {
		return passed(component.Title + " is running")
	}
	if err := healthzOf(ctx, process, endpoint, "/healthz"); err != nil {
		return verdict(Pending, "%s is not healthy: %v", component.Title, err)
	}
	return passed(component.Title + " is healthy")
}

// awaitsNewManifest reports whether a change has given the component flags that its manifest lacks so far.
// RKE2 writes these manifests late, and until then the old pod answers.
func awaitsNewManifest(s Subject, component rke2.Component, manifest rke2.Manifest) bool {
	given := manifest.Flags.Args()
	isNew := manifest.Written.Add(clockSlack).After(s.Service.Started)
	return !isNew && slices.ContainsFunc(s.Expect.AuxiliaryArgs[component.Name], func(arg string) bool { return !slices.Contains(given, arg) })
}

// downAuxiliaries gives the manifest's uid for each one that is not healthy now.
func downAuxiliaries(ctx context.Context, node *observe.Node) map[rke2.Program]string {
	down := map[rke2.Program]string{}
	for _, component := range auxiliaries(node) {
		manifest := node.ManifestOf(component.Name)
		if manifest.Exists() && auxiliaryHealthy(ctx, Subject{Node: node}, component, manifest).Result != Passed {
			down[component.Name] = manifest.UID
		}
	}
	return down
}
