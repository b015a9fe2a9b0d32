package change

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	strict = "podSecurity: {enforce: restricted}\naudit: {preset: recommended}\n"
	// The world begins on a Monday at noon.
	onSaturdays = "restart: {windows: ['Sat 02:00-05:00 UTC']}\n"
)

// sections are what random policies are made of. Each has a form that cuts leave valid, and nothing that only loosens.
var sections = [][]string{
	{"podSecurity:\n  enforce: restricted\n  warn: restricted\n", "podSecurity:\n  enforce: baseline:v1.33\n  audit: restricted\n"},
	{"audit:\n  preset: recommended\n  log:\n    maxAge: 365\n", "audit:\n  preset: stig\n"},
	{"admission:\n  enable:\n    - AlwaysPullImages\n    - DenyServiceExternalIPs\n"},
	{"apiServer:\n  args:\n    tls-min-version: VersionTLS13\n    max-requests-inflight: 800\n"},
	{
		"namespaces:\n  test:\n    nodeSelector: env=test,disk=ssd\n  team-*:\n    podSecurity: restricted\n",
		"namespaces:\n  team-*:\n    podSecurity:\n      enforce: restricted\n    nodeSelector: env=teams\n",
	},
	{"registries:\n  mirrors:\n    docker.io:\n      endpoint:\n        - https://cache.example.test:5000\n"},
	{"restart:\n  maxPerHour: 100\n", "restart:\n  maxPerHour: 100\n  mode: manual\n"},
}

func randomPolicy(random *rand.Rand) string {
	var text strings.Builder
	for i, at := range random.Perm(len(sections)) {
		if i < 2 || random.IntN(3) > 0 {
			text.WriteString(pick(random, sections[at]...))
		}
	}
	return text.String()
}

// protects lists what the fake node really enforces. It reads RKE2's files and the namespaces, and knows nothing of package protection.
func (m *machine) protects() []string {
	var facts []string
	admission, _ := yamldoc.Parse("", []byte(m.disk.text(m.admissionFile)))
	var defaults yamldoc.Node
	for _, plugin := range admission.Get("plugins").Items {
		if plugin.Get("name").Text == "PodSecurity" {
			defaults = plugin.Get("configuration", "defaults")
		}
	}
	for _, namespace := range []string{"test", "team-a", "unlabelled"} {
		fields := m.world.api.namespaces[namespace].Fields
		level, isLabelled := fields[enforceLabel]
		if !isLabelled {
			level = defaults.Get("enforce").Text
		}
		for _, refused := range map[string][]string{"baseline": {"privileged"}, "restricted": {"privileged", "root"}}[level] {
			facts = append(facts, namespace+" refuses "+refused)
		}
		if fields[deploy.SelectorAnnotation] != "" && strings.Contains(m.loaded, "PodNodeSelector") {
			facts = append(facts, namespace+" has a selector")
		}
	}
	for _, setting := range []string{"audit-policy-file", "blocking-strict", "maxage=365", "AlwaysPullImages", "DenyServiceExternalIPs", "VersionTLS13", "private-registry"} {
		if strings.Contains(m.loaded, setting) {
			facts = append(facts, setting)
		}
	}
	return facts
}

func worldWithTeam(t *testing.T, policy string) (*world, *machine) {
	w, m := liveOn(t, policy)
	w.api.addNamespace("team-a")
	w.settle()
	return w, m
}

func TestProtectionNeverFallsWithoutAnAcceptance(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 29))
			whole := randomPolicy(random)
			w, m := worldWithTeam(t, whole)
			for range 12 {
				before := m.protects()
				lines := slices.Collect(strings.Lines(whole))
				from := random.IntN(len(lines))
				damaged := pick(random,
					whole[:random.IntN(len(whole))],
					strings.Join(slices.Delete(lines, from, min(len(lines), from+1+random.IntN(3))), ""),
					randomPolicy(random))
				m.save(damaged)
				if random.IntN(2) == 0 {
					m.run(intent(store.Apply))
				}
				w.settle()
				after := m.protects()
				if lost := slices.DeleteFunc(before, func(fact string) bool { return slices.Contains(after, fact) }); len(lost) > 0 {
					t.Fatalf("no longer so: %q, after\n%s\nbecame\n%s", lost, whole, damaged)
				}
				if string(m.state().Current.Policy) == m.policyDigest() {
					whole = damaged
				}
			}
		})
	}
}

func TestAFileThatIsCutOffAtAnyByteDoesNothing(t *testing.T) {
	const body = "podSecurity:\n  enforce: restricted\n  exempt:\n    namespaces:\n      - legacy\nnamespaces:\n  test:\n    podSecurity: baseline\napiServer:\n  args:\n    max-requests-inflight: 800\n"
	for name, whole := range map[string]string{
		"automatic": body,
		"manual":    body + "restart:\n  mode: manual\n  maxPerHour: 20\n",
		"window":    "audit:\n  preset: stig\nnamespaces:\n  test:\n    podSecurity: privileged\nrestart:\n  windows:\n    - Mon 11:00-12:30 UTC\n    - Sat 02:00-05:00 UTC\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, m := liveOn(t, whole)
			w.wait(time.Hour)
			before, writes := m.state(), w.api.namespaceWrites
			for length := range len(whole) {
				m.save(whole[:length])
				w.wait(10 * time.Second)
			}
			m.save(whole)
			w.settle()
			m.is("live")
			equal(t, "restarts", m.restarts, 1)
			equal(t, "writes of namespaces", w.api.namespaceWrites, writes)
			equal(t, "the history", len(m.state().History), len(before.History))
			equal(t, "the restart section in force", m.state().Restart.Equal(*before.Restart), true)
		})
	}
}

func TestALossWaitsForAPersonAndTheWayBackIsFree(t *testing.T) {
	w, m := liveOn(t, strict)
	m.save("namespaces: {test: {podSecurity: baseline}}\n")
	w.settle()
	m.is("refused", "Pod Security: restricted -\\u003e privileged", "Audit log: on -\\u003e off")
	m.run(intent(store.Apply)).ends(Failed)
	equal(t, "restarts", m.restarts, 1)

	m.run(accepting(store.Apply)).ends(Done)
	m.save(strict + "namespaces: {test: {podSecurity: baseline}}\n")
	w.settle()
	m.is("live")
	m.run(intent(store.Rollback)).ends(Done)
	m.run(intent(store.Rollback)).ends(Done)
	m.run(intent(store.Release)).ends(Done)
	equal(t, "config.yaml", m.config(), originalConfig)
}

func TestAnEntryUnderAcceptIsUsedOnceOnEachNode(t *testing.T) {
	w := liveEverywhere(t, 3, 0, strict+oftenEnough)
	w.saveAccepted(baseline+oftenEnough, w.machines...)
	loosened := w.servers[0].disk.text("/etc/rancher/rke2/steward.yaml")
	w.settle()
	equal(t, "restarts", w.restarts(), []int{2, 2, 2})
	w.servers[0].run(intent(store.Rollback)).ends(Done)
	w.saveEverywhere(strict + oftenEnough)
	w.settle()
	w.saveEverywhere(loosened)
	w.settle()
	equal(t, "restarts", w.restarts(), []int{3, 3, 3})
	for _, m := range w.servers {
		m.is("refused", "came with an earlier change")
	}
}

func TestAnAcceptanceForTheClusterCoversOnlyTheLossesThatWereShown(t *testing.T) {
	w := liveEverywhere(t, 3, 0, "podSecurity: {enforce: restricted}\n")
	w.servers[1].save(strict)
	w.settle()
	w.saveEverywhere(baseline)
	w.settle()
	w.servers[0].ask(acceptAll).says("not shown on server-1 (Audit log: on -> off)")
	w.servers[1].is("refused")
}

func TestANewServerLoosensNothingThatTheOthersRefuse(t *testing.T) {
	const restricted = "podSecurity: {enforce: restricted}\n"
	w := newWorld(t, 1, 3, 0)
	w.servers[0].save(restricted)
	w.servers[1].save(restricted)
	w.settle()
	w.saveEverywhere(restricted + "namespaces: {'*': {podSecurity: privileged}}\n")
	w.settle()
	equal(t, "the level", w.levelOf("test"), "")
	w.servers[2].is("waiting", "is refused on server-1, server-2")

	w.servers[0].ask(acceptAll)
	w.settle()
	equal(t, "the level once it is accepted", w.levelOf("test"), "privileged")
}

func TestManualModeIsInForceAtOnceOutsideTheWindow(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(pinned + onSaturdays)
	w.settle()
	m.save(pinned + strings.Replace(onSaturdays, "{", "{mode: manual, ", 1))
	w.settle()
	equal(t, "manual mode is in force", m.state().Restart.Manual, true)
}

func TestTheEntryOfANamespaceThatIsGoneCanGo(t *testing.T) {
	w, m := liveOn(t, baseline+"namespaces: {gone: {podSecurity: restricted, nodeSelector: env=a, allowedSelectors: env=a}}\n")
	m.save(baseline)
	w.settle()
	m.is("live")
	equal(t, "the policy in force", string(m.state().Current.Policy), m.policyDigest())
}

func TestAPendingEditThatLosesProtectionNeedsAnAcceptance(t *testing.T) {
	const (
		kubeletFile = "/etc/rancher/kubelet.conf"
		kubeletHead = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
		own         = "audit-policy-file: " + namedPath + "\nkubelet-arg: [config=" + kubeletFile + "]\n" +
			"kube-apiserver-arg: [enable-admission-plugins=AlwaysPullImages, tls-min-version=VersionTLS13]\n"
	)
	for words, edit := range map[string]func(*machine){
		"Admission plugin AlwaysPullImages: on": func(m *machine) { m.edit("enable-admission-plugins=AlwaysPullImages, ", "") },
		"VersionTLS13 -":                        func(m *machine) { m.edit("VersionTLS13]", "VersionTLS13, tls_min_version=VersionTLS10]") },
		"Audit log: on":                         func(m *machine) { m.edit("audit-policy-file: "+namedPath+"\n", "") },
		"Audit log of some requests by bob": func(m *machine) {
			m.disk.put(namedPath, []byte("{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None, users: [bob]}, {level: Metadata}]}"))
		},
		"anonymous-auth of the kubelet": func(m *machine) {
			m.disk.put(kubeletFile, []byte(kubeletHead+"authentication: {anonymous: {enabled: true}}\n"))
		},
		"TLS check of registry r": func(m *machine) {
			m.disk.put("/etc/rancher/rke2/registries.yaml", []byte("configs: {r: {tls: {insecure_skip_verify: true}}}\n"))
		},
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			w, m := liveOn(t, pinned+"restart: {onConfigChange: true}\n")
			m.disk.put(namedPath, []byte(auditPolicy))
			m.disk.put(kubeletFile, []byte(kubeletHead))
			m.edit("", own)
			w.settle()
			equal(t, "restarts for what only tightens", m.restarts, 2)
			edit(m)
			m.wake()
			w.settle()
			m.is("refused", "protection-lost", words)
			m.run(intent(store.Restart)).ends(Failed)
			equal(t, "restarts", m.restarts, 2)
			m.run(accepting(store.Restart)).ends(Done)
			equal(t, "restarts", m.restarts, 3)
		})
	}
}

func TestManualModeGovernsTheChangeThatEndsIt(t *testing.T) {
	for name, next := range map[string]string{"by itself": pinned, "with a restart": withTTL(2), "with a label": pinned[:len(pinned)-2] + ", a: {podSecurity: restricted}}\n"} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned+manual)
			inForce := m.state().Current.Policy
			m.save(next)
			w.settle()
			m.is("waiting", "restart.mode is manual", "in force govern")
			equal(t, "the policy in force", m.state().Current.Policy, inForce)
			m.run(intent(store.Apply)).ends(Done)
			restarts := m.restarts
			m.save(strings.Replace(next, "baseline", "restricted", 1))
			w.settle()
			equal(t, "restarts by the daemon", m.restarts-restarts, 1)
		})
	}
}

func TestTheWindowInForceGovernsTheChangeThatMovesIt(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(pinned + onSaturdays)
	w.settle()
	m.save(withTTL(2) + "restart: {windows: ['Sun-Mon 02:00-23:00 UTC']}\n")
	w.settle()
	m.is("waiting", "the next window opens on Sat")
	m.run(intent(store.Apply)).ends(StillWaiting)
	m.setClock(4*24*time.Hour + 15*time.Hour)
	m.wake()
	w.settle()
	m.is("waiting", "the next window opens on Sun")
	equal(t, "restarts by Saturday night", m.restarts, 1)
	m.setClock(24 * time.Hour)
	m.wake()
	w.settle()
	equal(t, "restarts by Sunday", m.restarts, 2)
}

func TestARefusedFileLeavesNoRestartSectionBehind(t *testing.T) {
	w, m := liveOn(t, strict)
	m.save(baseline + manual)
	w.settle()
	m.save(strict + "apiServer: {args: {event-ttl: 2h}}\n")
	w.settle()
	m.is("live")
	equal(t, "restarts", m.restarts, 2)
}

func TestAStricterLabelStaysAndARollbackGivesBackWhatWasDisplaced(t *testing.T) {
	w, m := liveOn(t, pinnedElsewhere)
	own := map[string]deploy.Fields{
		"team-strict": {enforceLabel: "restricted"},
		"team-loose":  {enforceLabel: "privileged", enforceLabel + "-version": "v1.30", deploy.SelectorAnnotation: "env=own"},
		"team-later":  {},
	}
	for name, fields := range own {
		w.api.addNamespace(name)
		for key, value := range fields {
			w.api.editNamespace(name, "helm", key, &value)
		}
	}
	m.save(pinnedElsewhere + "namespaces: {team-*: {podSecurity: baseline, nodeSelector: env=teams}}\n" + restoring)
	w.settle()
	w.api.editNamespace("team-later", "tenant", enforceLabel, new("privileged"))
	w.settle()
	m.is("live", "A stricter label stays")
	equal(t, "the levels", []string{w.levelOf("team-strict"), w.levelOf("team-loose"), w.levelOf("team-later")}, []string{"restricted", "baseline", "baseline"})

	m.run(intent(store.Rollback)).ends(Done)
	w.settle()
	for name, fields := range own {
		equal(t, name+" after the rollback", w.api.namespaces[name].Fields, fields)
		equal(t, name+"'s fields that are still the steward's", len(w.api.namespaces[name].Owned), 0)
	}
}

func TestRemovingAnEntryBringsNoLooserLabelBack(t *testing.T) {
	const restricted = "podSecurity: {enforce: restricted}\n"
	w, m := worldWithTeam(t, restricted)
	w.api.editNamespace("team-a", "helm", enforceLabel, new("privileged"))
	m.save(restricted + restrictedTeams + restoring)
	w.settle()
	equal(t, "the level", w.levelOf("team-a"), "restricted")
	m.save(restricted)
	w.settle()
	equal(t, "the fields", w.api.namespaces["team-a"].Fields, deploy.Fields{})
}

func TestTheDaemonAndStatusAgreeOnceARefusedWorkloadIsGone(t *testing.T) {
	w, m := liveOn(t, "version: 1\n")
	w.api.workloads = []kube.Workload{{Namespace: "test", Name: "Pod/root", Pod: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: true}}}}
	m.save("namespaces: {test: {podSecurity: baseline}}\n")
	w.wait(10 * time.Second)
	m.is("refused")
	equal(t, "the daemon is told what to watch", m.status().Blocker != nil, true)
	w.api.workloads = nil
	m.wake() // as its watch of that workload does
	w.promptly("test", "baseline")
}
