package prove

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// podRuns finds the process of a static pod, or else the error with which it exited.
func podRuns(s Subject, component rke2.Component, manifest rke2.Manifest) (rke2.Process, Verdict) {
	process, err := s.target.ProcessOf(component.Name)
	if err == nil {
		return process, staysUp(s, component, manifest, process)
	}
	words, crashed := s.lastWords(component.Name, manifest, time.Time{})
	// A manifest from before this start may be about to be replaced, and then its exits say nothing of the new config.
	isOfThisStart := s.isOfThisStart(manifest) || component.Name == rke2.KubeAPIServer
	switch {
	case !crashed || !errors.Is(err, rke2.ErrNoProcess):
		return process, notRunning(component, err)
	case passingTrouble.MatchString(words) || !isOfThisStart:
		return process, verdict(Pending, "%s exited, and will be started again: %s", component.Title, words)
	}
	return process, exited(component.Name, "%s exited: %s", component.Title, words)
}

// staysUp fails a component that is only between two exits. The kubelet starts it again and again, and each time it answers for a while.
func staysUp(s Subject, component rke2.Component, manifest rke2.Manifest, process rke2.Process) Verdict {
	const settled = time.Minute
	if s.Now.Sub(process.Started) > settled || !s.isOfThisStart(manifest) {
		return passed()
	}
	words, crashed := s.lastWords(component.Name, manifest, process.Started)
	if crashed && !passingTrouble.MatchString(words) {
		return exited(component.Name, "%s exited: %s", component.Title, words)
	}
	return passed()
}

// etcdSurvives comes before the API server's exercises, which would only wait for ever without etcd.
func etcdSurvives(_ context.Context, s Subject) Verdict {
	manifest := s.ManifestOf(rke2.Etcd)
	_, runs := podRuns(s, rke2.ComponentNamed(rke2.Etcd), manifest)
	if manifest.Exists() && runs.Result == Failed {
		return runs
	}
	return passed()
}

// auxiliaries are the controller manager, the scheduler and kube-proxy, where the node's own files say that it should run them.
func auxiliaries(s Subject) []rke2.Component {
	return slices.DeleteFunc(s.Components(), func(component rke2.Component) bool {
		if !component.Auxiliary {
			return true
		}
		// Also go by the manifest if the disable key was removed after RKE2 started.
		goesByManifest := !s.Role.HasAPIServer() || wasDisabled(s, component)
		return goesByManifest && !s.ManifestOf(component.Name).Exists()
	})
}

func wasDisabled(s Subject, component rke2.Component) bool {
	var asLoaded []hostfs.Edit
	for path, input := range s.Loaded().Files {
		if bytes.Contains(input.Data, []byte(component.DisableKey)) {
			asLoaded = append(asLoaded, hostfs.Edit{Path: path, After: input.Data})
		}
	}
	return s.With(asLoaded...).Config.On(component.DisableKey)
}

func auxiliariesHealthy(ctx context.Context, s Subject) Verdict {
	all := passed()
	for _, component := range auxiliaries(s) {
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
	if s.ManifestOf(rke2.KubeProxy).Exists() {
		return passed()
	}
	isWanted, err := s.target.WantsKubeProxy(ctx, s.Node)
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
	return Verdict{Result: Pending, Reason: "the servers ask for kube-proxy, and RKE2 has not written its manifest", About: rke2.KubeProxy}
}

func auxiliaryHealthy(ctx context.Context, s Subject, component rke2.Component, manifest rke2.Manifest) Verdict {
	if !manifest.Exists() || awaitsNewManifest(s, component, manifest) {
		return verdict(Pending, "RKE2 has not written the manifest of %s yet", component.Title)
	}
	process, runs := podRuns(s, component, manifest)
	if runs.Result != Passed {
		return runs
	}
	endpoint := component.Health(process.Flags)
	if endpoint.Port == "" {
		return passed(component.Title + " is running")
	}
	health := s.askHealth(ctx, component.Title, process, endpoint, "/healthz")
	if port := probedPort(manifest); health.Healthy() && port != "" {
		probed := rke2.Endpoint{Hosts: rke2.Loopbacks(), Port: port}
		if len(s.target.HostsOf(process, probed)) == 0 {
			const reason = "the kubelet probes %s at localhost:%s, where it does not listen, and so kills it every few minutes"
			return exited(component.Name, reason, component.Title, port)
		}
	}
	return health
}

// probedPort is the one on localhost at which the kubelet asks whether a pod is alive, or "".
func probedPort(manifest rke2.Manifest) string {
	probe := manifest.Container().Get("livenessProbe", "httpGet")
	host := probe.Get("host").Text
	if host != "localhost" && !slices.Contains(rke2.Loopbacks(), host) {
		return ""
	}
	return probe.Get("port").Text
}

// awaitsNewManifest reports whether a change has given the component flags that its manifest lacks so far.
// RKE2 writes these manifests late, and until then the old pod answers.
func awaitsNewManifest(s Subject, component rke2.Component, manifest rke2.Manifest) bool {
	isMissing := func(arg string) bool { return !slices.Contains(manifest.Flags.Args(), arg) }
	return !s.isOfThisStart(manifest) && slices.ContainsFunc(s.Expect.ComponentArgs[component.Name], isMissing)
}
