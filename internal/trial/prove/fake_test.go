package prove

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/signon"
	"github.com/rke2-steward/rke2-steward/systemd"
)

const (
	revision     deploy.Revision = "0123456789ab"
	dataDir                      = "/var/lib/rancher/rke2"
	kubeletLog                   = dataDir + "/agent/logs/kubelet.log"
	auditLog                     = "/var/log/audit/audit.log"
	agentEnabled                 = "/etc/systemd/system/multi-user.target.wants/" + rke2.AgentUnit
)

var (
	admissionFile = revision.Path("admission.yaml")
	// The names of the sections' files are whatever the product asks for.
	auditFile          = string(auditing.Policy(func(name string) []byte { return []byte(name) }))
	authenticationFile = string(signon.Config(func(name string) []byte { return []byte(name) }))
)

// fake is a healthy node just after a start of RKE2, and the target that goes with it. A test spoils it, and then calls subject.
type fake struct {
	Subject
	t     *testing.T
	api   *fakeAPI
	clock *fakeClock

	config string
	files  testtree.Files
	// manifests has the arguments of each static pod, and written the time of each manifest.
	manifests map[rke2.Program][]string
	written   map[rke2.Program]time.Time
	// processes are those that run. A component that is in notFound has that error instead.
	processes map[rke2.Program]rke2.Process
	notFound  map[rke2.Program]error
	hasRival  bool
	// deafPort is one that its process does not listen on, and sickPort one whose health check fails.
	deafPort, sickPort string
	journal            []string
	freeBytes          int64
	importing          string
	wantsKubeProxy     bool

	dialErr, etcdErr, joinErr, supervisorErr error
}

func newFake(t *testing.T, role rke2.Role) *fake {
	// Files have real change times, so the fake's day is one in which they are an hour old.
	now := time.Now().Add(time.Hour).Truncate(time.Second)
	f := &fake{
		t: t, clock: &fakeClock{now: now}, files: testtree.Files{}, freeBytes: 1 << 40, wantsKubeProxy: true,
		manifests: map[rke2.Program][]string{}, written: map[rke2.Program]time.Time{},
		processes: map[rke2.Program]rke2.Process{}, notFound: map[rke2.Program]error{},
	}
	f.api = &fakeAPI{clock: f.clock, started: f.ago(10), anonymous: http.StatusUnauthorized}
	f.Node = &observe.Node{
		Run: observe.Run{Machine: observe.Machine{Live: true, Now: now, Secrets: &secret.Filter{}, Service: systemd.Unit{State: "active", Invocation: "new", PID: 100, Started: f.ago(30)}}, State: &store.State{}},
		Link: observe.Link{Name: "node-1", Cluster: &kube.Cluster{Self: kube.Node{Ready: true}, Namespaces: map[string]kube.Namespace{
			"default":     {Name: "default"},
			"kube-system": {Name: "kube-system", UID: "cluster-1"},
		}}},
	}
	switch role {
	case rke2.Worker:
		f.files[agentEnabled] = ""
	case rke2.EtcdOnly:
		f.config = "disable-apiserver: true\n"
	case rke2.ControlPlane:
		f.config = "disable-etcd: true\nserver: https://server.test:9345\n"
	}
	f.processes[rke2.Kubelet] = rke2.Process{Started: f.ago(25)}
	f.start(rke2.KubeProxy)
	if role.HasEtcd() {
		f.start(rke2.Etcd)
	}
	if role.HasAPIServer() {
		f.start(rke2.KubeAPIServer, "--"+rke2.FlagAdmissionFile+"="+admissionFile)
		f.start(rke2.ControllerManager)
		f.start(rke2.Scheduler)
	}
	return f
}

func (f *fake) ago(seconds int) time.Time {
	return f.clock.Now().Add(-time.Duration(seconds) * time.Second)
}

// start gives a static pod more arguments, in its manifest and in a new process.
func (f *fake) start(name rke2.Program, args ...string) {
	f.manifests[name] = append(f.manifests[name], args...)
	f.written[name] = f.ago(20)
	f.runs(name, f.ago(10), f.manifests[name]...)
}

// runs replaces a component's process, and leaves its manifest alone.
func (f *fake) runs(name rke2.Program, started time.Time, args ...string) {
	process := rke2.Process{Started: started}
	for _, arg := range args {
		process.Flags = append(process.Flags, rke2.ParseFlag(arg, finding.Place{}))
	}
	f.processes[name] = process
}

// logs has a static pod write a line to its standard error.
func (f *fake) logs(name rke2.Program, line string) {
	f.files[podLog(name)] += f.ago(5).Format(time.RFC3339Nano) + " stderr F " + line + "\n"
}

func (f *fake) crashes(name rke2.Program, words string) {
	delete(f.processes, name)
	f.logs(name, "Error: "+words)
}

func podLog(name rke2.Program) string { return "/var/log/pods/" + string(name) + ".log" }

// wasHealthy makes this start of RKE2 one that has been seen healthy.
func (f *fake) wasHealthy() { f.State.Inputs.Invocation = f.Service.Invocation }

// changes opens the journal of a change, unless it is open, and returns it.
func (f *fake) changes() *store.Record {
	if f.State.Journal == nil {
		f.State.Journal = &store.Record{Kind: store.Apply, To: deploy.Deployment{Policy: "new"}}
		f.State.Journal.From.Files = map[string][]byte{}
		f.State.Journal.To.Files = map[string][]byte{}
	}
	return f.State.Journal
}

// brings puts a file in the revision that runs, as the change under way has done.
func (f *fake) brings(name, content string) {
	f.files[revision.Path(name)] = content
	f.changes().To.Files[name] = []byte(content)
}

// observe writes the node's files, and reads them as the product does.
func (f *fake) observe() hostfs.Tree {
	f.files["config.yaml"] = f.config
	manifestPath := func(name rke2.Program) string { return dataDir + "/agent/pod-manifests/" + string(name) + ".yaml" }
	for name, args := range f.manifests {
		quoted, err := json.Marshal(append([]string{"--v=0"}, args...))
		check(f.t, err)
		const form = `{metadata: {uid: uid-of-%s}, spec: {containers: [{image: "rancher/hardened-kubernetes:v1.34.3-rke2r1", args: %s, livenessProbe: {%s}}]}}`
		probe := ""
		if name == rke2.Scheduler {
			probe = "httpGet: {host: localhost, port: 10259}"
		}
		f.files[manifestPath(name)] = fmt.Sprintf(form, name, quoted, probe)
	}
	tree := testtree.New(f.t, f.files)
	for name := range f.manifests {
		check(f.t, os.Chtimes(tree.Outside(manifestPath(name)), time.Time{}, f.written[name]))
	}
	if _, hasLog := f.files[kubeletLog]; hasLog {
		check(f.t, os.Chtimes(tree.Outside(kubeletLog), time.Time{}, cmp.Or(f.written[rke2.Kubelet], f.ago(5))))
	}
	f.FS = tree
	f.Snapshot = rke2.Read(hostfs.NewView(tree), rke2.Hints{})
	return tree
}

// subject returns the node on its fake target, with a client if it can be dialled.
func (f *fake) subject() Subject {
	tree := f.observe()
	f.api.namespaces = cmp.Or(f.Cluster, &kube.Cluster{}).Namespaces
	f.api.logFile = tree.Outside(cmp.Or(f.api.logFile, auditLog))
	dial := f.api.serve(f.t)
	s := f.Subject
	s.target = Target{
		Dial: func(*observe.Node) (*kube.Client, error) {
			if f.dialErr != nil {
				return nil, f.dialErr
			}
			return dial(), nil
		},
		ProcessOf: f.processOf,
		HasRival:  func(rke2.Process) bool { return f.hasRival },
		HostsOf:   f.hostsOf,
		Healthz:   f.healthz,

		Files:     tree,
		PodLogs:   func(name rke2.Program, _ rke2.Manifest) []string { return []string{podLog(name)} },
		Journal:   func(context.Context, string) []string { return f.journal },
		FollowLog: func(log string) (*audit.Follower, error) { return audit.Follow(tree.Outside(log)) },
		DiskOf: func(log string) (int64, int64, error) {
			_, used, err := diskOf(tree.Outside(log))
			return f.freeBytes, used, err
		},

		AskEtcd:        func(context.Context, *observe.Node) (etcd.Health, error) { return etcd.Health{}, f.etcdErr },
		CanJoin:        func(context.Context, *observe.Node) error { return f.joinErr },
		WantsKubeProxy: func(context.Context, *observe.Node) (bool, error) { return f.wantsKubeProxy, f.supervisorErr },
		Importing:      func() string { return f.importing },

		Clock:       f.clock,
		WithTimeout: f.clock.withTimeout,
	}
	if s.connect() {
		f.t.Cleanup(s.client.Close)
	}
	return s
}

func (f *fake) processOf(name rke2.Program) (rke2.Process, error) {
	process, runs := f.processes[name]
	if !runs || f.notFound[name] != nil {
		return rke2.Process{}, cmp.Or(f.notFound[name], rke2.ErrNoProcess)
	}
	return process, nil
}

func (f *fake) hostsOf(_ rke2.Process, endpoint rke2.Endpoint) []string {
	if endpoint.Port == f.deafPort {
		return nil
	}
	return endpoint.Hosts
}

// healthz dials nothing. Its error has the URL, so that a test sees what was asked.
func (f *fake) healthz(_ context.Context, address string) error {
	if f.sickPort != "" && strings.Contains(address, ":"+f.sickPort+"/") {
		return errors.New("500 from " + address)
	}
	return nil
}

// fakeClock moves only while someone sleeps, and ends the time-outs that it passes.
type fakeClock struct {
	mutex    sync.Mutex
	now      time.Time
	uptime   time.Duration
	timeouts []fakeTimeout
}

type fakeTimeout struct {
	due    time.Duration
	cancel context.CancelFunc
}

func (c *fakeClock) Boot() string { return "boot" }

func (c *fakeClock) Now() time.Time { return c.now.Add(c.Uptime()) }

func (c *fakeClock) Uptime() time.Duration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return c.uptime
}

func (c *fakeClock) Sleep(_ context.Context, duration time.Duration) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.uptime += duration
	for _, timeout := range c.timeouts {
		if timeout.due <= c.uptime {
			timeout.cancel()
		}
	}
}

func (c *fakeClock) withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	c.timeouts = append(c.timeouts, fakeTimeout{c.uptime + limit, cancel})
	return ctx, cancel
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
