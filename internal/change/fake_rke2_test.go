package change

import (
	"context"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/systemd"
)

const (
	configPath   = "/etc/rancher/rke2/config.yaml"
	dropInPath   = configPath + ".d/zz-rke2-steward.yaml"
	manifestPath = "/var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml"

	// fatal passes every check and the rehearsal, and a start that loads it does not survive.
	fatal      = "/fatal"
	fatalWords = "the API server exited: it was given " + fatal
	// lateFault passes the proof too. The component that is given it exits later. The API server is back at once, and serves.
	lateFault = "/late"
	lateWords = "a component exited: it was given " + lateFault
	// schedulerTypo keeps the scheduler down, and nothing else.
	schedulerTypo = "kube-scheduler-arg: [master=typo]\n"
	// kubeletIsDown is an ailment through which the API server goes on serving.
	kubeletIsDown = "the kubelet is down"
	// fatalVersion is a version of the audit level, under which a webhook refuses every pod.
	fatalVersion = "v1.13"
	// unrehearsable is a value that the rehearsal refuses.
	unrehearsable = "event-ttl=13h"
)

// A start is one invocation of the fake RKE2.
type start struct {
	invocation    string
	began         time.Time
	readyAt       time.Duration
	loaded        string // all of its config
	revision      deploy.Revision
	admissionFile string

	schedulerIsDown bool
}

var (
	admissionKey  = regexp.MustCompile(`pod-security-admission-config-file: (\S+)`)
	registriesKey = regexp.MustCompile(`private-registry: (\S+)`)
	apiServerItem = regexp.MustCompile(`(?m)^  - "?([a-z-]+?)-?=([^"\n]*)`)
)

// startRKE2 reads the config as it is now, and writes the API server's manifest from it.
func (m *machine) startRKE2() {
	w := m.world
	m.starts++
	m.unitState = ""
	m.start = start{
		invocation: fmt.Sprint(m.name, "/", m.starts),
		began:      m.Now(),
		readyAt:    w.elapsed + time.Duration(1+w.random.IntN(4))*time.Second,
		loaded:     m.config(),
	}
	if !m.keepsPod {
		m.podStarted = m.Now()
	}
	m.revision, m.startedAt = rke2.Read(hostfs.NewView(m.disk), rke2.Hints{}).Config.Revision(), w.elapsed
	if match := registriesKey.FindStringSubmatch(m.loaded); match != nil {
		m.loaded += m.disk.text(match[1])
	}
	w.note("%s: RKE2 starts; fatal: %t", m.name, m.isDoomed())
	m.disk.put("/var/lib/rancher/rke2/agent/kubelet.kubeconfig", nil)
	m.renewCertificates()
	if m.isServer {
		m.writeManifest()
	}
	m.wake()
}

func (m *machine) writeManifest() {
	m.admissionFile = "/etc/rancher/rke2/rke2-pss.yaml"
	if match := admissionKey.FindStringSubmatch(m.loaded); match != nil {
		m.admissionFile = match[1]
	}
	args := []string{"--admission-control-config-file=" + m.admissionFile, "--enable-admission-plugins=NodeRestriction"}
	for _, item := range apiServerItem.FindAllStringSubmatch(m.loaded, -1) {
		args = append(args, "--"+item[1]+"="+item[2])
	}
	uid := fnv.New32()
	fmt.Fprint(uid, args)
	m.disk.put(manifestPath, fmt.Appendf(nil, "metadata: {uid: u%x}\nspec: {containers: [{args: %s}]}\n", uid.Sum32(), encoded(args)))
}

func (m *machine) config() string { return m.disk.text(configPath) + m.disk.text(dropInPath) }
func (m *machine) isDoomed() bool { return strings.Contains(m.loaded, fatal) }

// hasLateExit is true from some time after a start with a lateFault, as when a stand-by comes to lead.
func (m *machine) hasLateExit() bool {
	return strings.Contains(m.loaded, lateFault) && m.world.elapsed >= m.readyAt+m.world.lateAfter
}

func (m *machine) hasStarted() bool {
	return !m.isOff && m.unitState == "" && m.starts > 0 && m.world.elapsed >= m.readyAt
}

func (m *machine) isHealthy() bool { return m.hasStarted() && !m.isDoomed() && m.ailment == "" }

func (m *machine) Look(_ context.Context, name string) (systemd.Unit, error) {
	if (name == rke2.ServerUnit) != m.isServer || m.starts == 0 {
		return systemd.Unit{State: "inactive"}, nil
	}
	unit := systemd.Unit{State: "activating", Invocation: m.invocation, Started: m.began, PID: 100}
	switch {
	case m.unitState != "":
		unit.State, unit.PID = m.unitState, 0
		unit.GaveUp = m.unitState == "failed"
	case m.isHealthy() || m.hasStarted() && m.ailment != "":
		unit.State = "active"
	}
	return unit, nil
}

func (m *machine) Restart(context.Context, string) error {
	return m.world.do(effect{m, unitRestart, "RKE2"}, func() error {
		m.world.checkRestart(m)
		m.restarts++
		m.startRKE2()
		return nil
	})
}

func (m *machine) Health(_ context.Context, subject prove.Subject) prove.Verdict {
	if !subject.State.ChangeInProgress() && m.lockHolder == m.world.running {
		m.openedWhileDown = !m.isHealthy() || subject.Cluster == nil
	}
	switch {
	case subject.Service.GaveUp:
		m.sawFailure = true
		return prove.Verdict{Result: prove.Failed, Reason: "systemd has given up", About: rke2.Supervisor}
	case !m.hasStarted() || subject.Service.Invocation != m.invocation:
		return prove.Verdict{Reason: "RKE2 is not running yet"}
	case m.isDoomed():
		m.sawFailure = true
		return prove.Verdict{Result: prove.Failed, Reason: fatalWords, About: rke2.KubeAPIServer}
	case m.ailment != "":
		return prove.Verdict{Reason: m.ailment}
	case subject.Cluster == nil:
		return prove.Verdict{Reason: subject.ClusterErr.Error()}
	case m.hasLateExit():
		m.sawFailure = true
		exited := rke2.ControllerManager
		if strings.Contains(m.loaded, "runtime-config="+lateFault) {
			exited = rke2.KubeAPIServer
		}
		return prove.Verdict{Result: prove.Failed, Reason: lateWords, About: exited}
	case m.schedulerIsDown || strings.Contains(m.loaded, schedulerTypo):
		if len(subject.Before.Down) > 0 {
			return prove.Verdict{Result: prove.Inconclusive, Reason: "the scheduler is down, as it was before", About: rke2.Scheduler}
		}
		return prove.Verdict{Reason: "the scheduler is not running", About: rke2.Scheduler}
	case m.world.podRefuser() != "":
		return prove.Doubtful(m.world.podRefuser(), "a restricted pod")
	}
	return prove.Verdict{Result: prove.Passed, Started: m.podStarted}
}

func (m *machine) Prove(ctx context.Context, subject prove.Subject) prove.Verdict {
	verdict := m.Health(ctx, subject)
	if !verdict.Healthy() {
		return verdict
	}
	if m.isServer && m.world.api.hasFatalRule() && subject.Coming != nil && !subject.Undoing {
		m.sawFailure = true
		return prove.Verdict{Result: prove.Wrong, Reason: "a rule refuses the Leases", IsOfRule: true}
	}
	if verdict.Result == prove.Inconclusive && len(subject.Before.Admitted) > 0 && !subject.Undoing {
		m.sawFailure = true
		return prove.Verdict{Result: prove.Wrong, Reason: "a pod is newly refused", Suspect: verdict.Reason}
	}
	if expected := subject.Expect.AdmissionFile; expected != "" && expected != m.admissionFile {
		m.sawFailure = true
		return prove.Verdict{Result: prove.Wrong, Reason: "RKE2 gave the API server another admission file"}
	}
	if len(subject.Expect.Registries) > 0 && !registriesKey.MatchString(m.loaded) {
		m.sawFailure = true
		return prove.Verdict{Result: prove.Wrong, Reason: "RKE2 has not written containerd's hosts files"}
	}
	m.world.sawProof(m)
	verdict.Evidence = []string{"all is well"}
	return verdict
}

func (m *machine) Watch(context.Context, *observe.Node, bool) prove.Watched {
	m.watches++
	return m.watched
}

func (m *machine) Baseline(context.Context, *observe.Node, store.Expectation) store.Baseline {
	if strings.Contains(m.loaded, schedulerTypo) {
		return store.Baseline{Down: map[rke2.Program]string{rke2.Scheduler: "uid"}}
	}
	if m.world.podRefuser() != "" {
		return store.Baseline{}
	}
	return store.Baseline{Admitted: []string{"test/restricted"}}
}

func (m *machine) InUse(_ context.Context, _ *observe.Node, files rke2.NamedFiles) []string {
	return slices.DeleteFunc(files.Paths(rke2.Settings, rke2.Credentials), func(path string) bool {
		return m.disk.text(path) != m.reloaded && m.disk.entries[path].Changed.After(m.podStarted)
	})
}

func (m *machine) CanJoin(context.Context, *observe.Node) error { return m.joinErr }

func (m *machine) etcd(context.Context, *observe.Node) (health etcd.Health, _ error) {
	for _, server := range m.world.servers {
		if m.world.api.nodes[server.name].isDeleted {
			continue
		}
		member := etcd.Member{Name: server.name}
		if !server.hasStarted() {
			member.Problem = "does not answer"
		}
		health.Members = append(health.Members, member)
	}
	return health, nil
}

func (m *machine) rehearse(_ context.Context, after, _ *rke2.Snapshot) store.Rehearsal {
	m.world.pause(time.Second)
	m.rehearsals++
	switch args := fmt.Sprint(after.Config.Texts(rke2.KeyAPIServerArg), after.Config.Texts(rke2.KeyKubeletArg)); {
	case m.cannotRehearse:
		return store.Rehearsal{Result: "unavailable", Cause: "sandbox", Detail: "systemd cannot start it"}
	case m.liveFlagsFail:
		return store.Rehearsal{Result: "unavailable", Cause: "live-flags-fail", Component: "kube-apiserver", Detail: "the flags that it runs with now fail it too"}
	case strings.Contains(args, unrehearsable):
		return store.Rehearsal{Result: "failed", Detail: "13 is unlucky"}
	case m.twinShows != nil:
		return store.Rehearsal{Result: "harmful", Effects: slices.Clone(m.twinShows)}
	}
	return store.Rehearsal{Result: "passed"}
}

// podRefuser is what refuses the test pods now, or "".
func (w *world) podRefuser() string {
	for _, namespace := range w.api.namespaces {
		if namespace.Fields[deploy.LevelLabel("audit")+"-version"] == fatalVersion {
			return "a webhook refuses pods in " + namespace.Name
		}
	}
	return w.podsRefusedBy
}
