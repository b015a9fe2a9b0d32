package prove

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// probe is a dry-run pod that meets one Pod Security level and no stricter one.
type probe struct {
	namespace kube.Namespace
	level     psa.Level
	// outside asks for a node selector that no whitelist has.
	outside bool
}

// probeName is fixed, so that a refusal has the same words each time. The policy's own rules let a dry run of this name by.
const probeName = rules.ProbeName

func (p probe) key() string { return p.namespace.Name + "/" + string(p.level) }

func (p probe) String() string { return fmt.Sprintf("a %s pod in %q", p.level, p.namespace.Name) }

func (p probe) violates(level psa.LevelVersion) bool {
	return level.Level != "" && psa.CompareLevels(p.level, level.Level) < 0
}

func (p probe) securityContext() *corev1.SecurityContext {
	if p.level == psa.LevelRestricted {
		return &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}
	}
	// Both are spelled out, since webhooks commonly fill in what a pod leaves open.
	return &corev1.SecurityContext{Privileged: new(p.level == psa.LevelPrivileged), AllowPrivilegeEscalation: new(true)}
}

func (p probe) pod(s Subject) *corev1.Pod {
	asked := s.testPod()
	container := corev1.Container{
		Name: "probe",
		// The API server's own image is the one that an image policy is surest to allow.
		Image:           cmp.Or(asked.Image, s.Manifest.Image),
		ImagePullPolicy: corev1.PullIfNotPresent,
		Resources:       asked.Resources,
		SecurityContext: p.securityContext(),
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: probeName, Namespace: p.namespace.Name, Labels: asked.Labels,
			// A mirror pod needs no ServiceAccount, and still goes through every other plugin.
			Annotations: map[string]string{corev1.MirrorPodAnnotationKey: kube.Manager},
		},
		Spec: corev1.PodSpec{NodeName: s.Name, Containers: []corev1.Container{container}},
	}
	if p.outside {
		pod.Spec.NodeSelector = map[string]string{kube.Manager + "/probe": "outside"}
	}
	return pod
}

// testPod stays as it was for the baseline, whatever happens to the policy's file during the change.
func (s Subject) testPod() store.TestPod {
	switch {
	case s.Before.Pod != nil:
		return *s.Before.Pod
	case s.Policy != nil:
		return s.Policy.Proof
	}
	// The file has a mistake, or is gone.
	if inForce := policy.OfDeployment(s.State.Current); inForce != nil {
		return inForce.Proof
	}
	return store.TestPod{}
}

func (s Subject) send(ctx context.Context, p probe) answer {
	pod, warnings, err := s.client.Local().DryRun(ctx, p.pod(s))
	return answer{probe: p, pod: pod, warnings: warnings, refusal: err}
}

// sendAll gives up on the rest once they have taken long, as they do when each waits for a webhook's timeout.
func (s Subject) sendAll(ctx context.Context, probes []probe) (answers []answer, isComplete bool) {
	const patience = 15 * time.Second
	began := s.target.Clock.Uptime()
	for _, p := range probes {
		if s.target.Clock.Uptime()-began > patience {
			return answers, false
		}
		answers = append(answers, s.send(ctx, p))
	}
	return answers, true
}

// plainNamespace finds one that has only the cluster's defaults: the policy's choice, or else default, or else the first by name.
func plainNamespace(s Subject) (kube.Namespace, bool) {
	isPlain := func(namespace kube.Namespace) bool {
		isSpecial := namespace.Name == "kube-system" || s.Expect.Security.Exempts(namespace.Name) || s.Expect.Selectors.Whitelists[namespace.Name] != ""
		return namespace.Name != "" && !namespace.Terminating && len(namespace.Fields) == 0 && !isSpecial
	}
	all := s.Cluster.Namespaces
	preferred := []string{s.testPod().Namespace, "default"}
	for _, name := range slices.Concat(preferred, slices.Sorted(maps.Keys(all))) {
		if isPlain(all[name]) {
			return all[name], true
		}
	}
	return kube.Namespace{}, false
}

// basicNamespaces are a plain one, if there is one, and kube-system.
func basicNamespaces(s Subject) []kube.Namespace {
	var basic []kube.Namespace
	if plain, found := plainNamespace(s); found {
		basic = append(basic, plain)
	}
	if system, found := s.Cluster.Namespaces["kube-system"]; found {
		basic = append(basic, system)
	}
	return basic
}

// namedNamespaces are the first few that the policy has settings for.
func namedNamespaces(s Subject) []kube.Namespace {
	const most = 8
	var named []kube.Namespace
	basic := basicNamespaces(s)
	for _, name := range slices.Sorted(maps.Keys(s.Cluster.Namespaces)) {
		namespace := s.Cluster.Namespaces[name]
		isOnlyProtected := len(namespace.Owned) == 1 && namespace.Owned.Selector() != nil && *namespace.Owned.Selector() == ""
		isNamed := s.Expect.Selectors.Whitelists[name] != "" || len(namespace.Owned) > 0 && !isOnlyProtected
		// On the way back a namespace may have lost its fields. Its pods still tell whether the change was to blame.
		wasProbed := s.Undoing && slices.Contains(s.Before.Admitted, probe{namespace: namespace, level: psa.LevelRestricted}.key())
		isBasic := slices.ContainsFunc(basic, func(other kube.Namespace) bool { return other.Name == name })
		if (isNamed || wasProbed) && !isBasic && !namespace.Terminating && len(named) < most {
			named = append(named, namespace)
		}
	}
	return named
}

// probesFor has each namespace's harmless pod first.
func probesFor(s Subject) []probe {
	var probes []probe
	for _, namespace := range slices.Concat(basicNamespaces(s), namedNamespaces(s)) {
		for _, level := range []psa.Level{psa.LevelRestricted, psa.LevelBaseline, psa.LevelPrivileged} {
			probes = append(probes, probe{namespace: namespace, level: level})
		}
		if s.Expect.Selectors.Whitelists[namespace.Name] != "" {
			probes = append(probes, probe{namespace: namespace, level: psa.LevelRestricted, outside: true})
		}
	}
	return probes
}
