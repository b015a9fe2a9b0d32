package prove

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func TestWhatAHealthyNodeIsShownToDo(t *testing.T) {
	const (
		kubelet        = "the kubelet is healthy"
		member         = "the etcd member is healthy"
		ready          = "the API server is ready"
		active         = rke2.ServerUnit + " is active"
		manager        = "the controller manager is healthy"
		scheduler      = "the scheduler is healthy"
		proxy          = "kube-proxy is healthy"
		answers        = "the API server that answers runs that manifest"
		proxysFlags    = "kube-proxy was started with the policy's flags"
		managerLeads   = "the Lease of the controller manager is being renewed"
		schedulerLeads = "the Lease of the scheduler is being renewed"
	)
	for _, c := range []struct {
		role             rke2.Role
		health, onlyFull []string
	}{
		{rke2.Server, []string{ready, kubelet, member, active, manager, scheduler, proxy}, []string{answers, proxysFlags, managerLeads, schedulerLeads}},
		{rke2.ControlPlane, []string{ready, kubelet, active, manager, scheduler, proxy}, []string{answers, proxysFlags, managerLeads, schedulerLeads}},
		{rke2.EtcdOnly, []string{kubelet, member, active, proxy}, []string{proxysFlags}},
		{rke2.Worker, []string{kubelet, rke2.AgentUnit + " is active", proxy, "the Node is Ready"}, []string{proxysFlags}},
	} {
		f := newFake(t, c.role)
		then(blockGives(rke2.KubeProxy, "v=2"), startedWith(rke2.KubeProxy, "--v=2"))(f)
		s := f.subject()
		for scope, want := range map[Scope][]string{HealthCheck: c.health, FullProof: slices.Concat(c.health, c.onlyFull)} {
			got := run(t.Context(), s, scope)
			if got.Result != Passed || !slices.Equal(got.Evidence, want) {
				t.Errorf("%s, scope %d: %+v", c.role, scope, got)
			}
			if started := f.processes[rke2.KubeAPIServer].Started; !got.Started.Equal(started) {
				t.Errorf("%s: the API server started at %v, want %v", c.role, got.Started, started)
			}
		}
	}
}

func TestTheFirstFaultEndsAProofAndKeepsTheEarlierEvidence(t *testing.T) {
	f := newFake(t, rke2.Server)
	then(crashed(rke2.Scheduler, "bad flag"), sick("10256"))(f)
	got := run(t.Context(), f.subject(), FullProof)
	want := Verdict{
		Result: Failed, Reason: "the scheduler exited: bad flag", About: rke2.Scheduler,
		Evidence: []string{"the API server is ready", "the kubelet is healthy", "the etcd member is healthy", rke2.ServerUnit + " is active"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%+v", got)
	}
	if count := f.api.requestCount.Load(); count != 1 {
		t.Errorf("%d requests were sent, want only the one for /readyz", count)
	}
	if got.Obstacle(true) != want.Reason || got.Obstacle(false) != "" {
		t.Errorf("it stops the daemon with %q, and a person with %q", got.Obstacle(true), got.Obstacle(false))
	}
}

func TestADoubtDoesNotEndAProofAndHasNoSecret(t *testing.T) {
	const token = "planted-cluster-token"
	f := newFake(t, rke2.Server)
	then(configured("token: "+token), enforcesBaseline, refusesPods("no, "+token), hasIssuer)(f)
	got := run(t.Context(), f.subject(), FullProof)
	want := "the test pod is refused: no, " + secret.Masked
	if got.Doubt() != want || len(got.DistinctDoubts()) != 1 || !got.HasDoubt(want) {
		t.Errorf("the doubt is %q, of %v", got.Doubt(), got.Doubts)
	}
	if received := got.Exchanges[0].Received; received != "403: no, "+secret.Masked {
		t.Errorf("the first exchange has received %q", received)
	}
	if !slices.Contains(got.Evidence, "an anonymous request is refused with 401") {
		t.Errorf("the evidence is %q", got.Evidence)
	}
}

func TestTheHealthCheckSendsOnlyHarmlessPodsAndTheProofSendsNoneTwice(t *testing.T) {
	for scope, want := range map[Scope]int{HealthCheck: 2, FullProof: 6} {
		f := newFake(t, rke2.Server)
		var pods atomic.Int32
		then(enforcesBaseline, changesPods(func(*corev1.Pod) { pods.Add(1) }))(f)
		got := run(t.Context(), f.subject(), scope)
		if got.Result != Passed || int(pods.Load()) != want {
			t.Errorf("scope %d: %d pods, want %d: %+v", scope, pods.Load(), want, got)
		}
	}
}

func TestAnAuxiliarysWrongFlagIsAboutThatComponent(t *testing.T) {
	f := newFake(t, rke2.Server)
	blockGives(rke2.Scheduler, "v=2")(f)
	if got := run(t.Context(), f.subject(), FullProof); got.Result != Wrong || got.About != rke2.Scheduler {
		t.Errorf("%+v", got)
	}
}

func TestAChangeClaimsNothingOfANamespaceWhoseLabelsItIsAboutToChange(t *testing.T) {
	for level, want := range map[string][]string{"privileged": {`a privileged pod in "team" is admitted`}, "baseline": nil} {
		f := newFake(t, rke2.Server)
		f.Cluster.Namespaces = map[string]kube.Namespace{}
		hasPrivilegedTeam(f)
		f.Expect.AdmissionFile = admissionFile
		f.Coming = teamObjects(level)
		if got := behaves(t.Context(), f.subject()); got.Result != Passed || !slices.Equal(got.Evidence, want) {
			t.Errorf("with %s to come: %+v", level, got)
		}
	}
}

func TestHowAnExchangeIsFiled(t *testing.T) {
	for _, c := range []struct {
		verdict Verdict
		want    Outcome
	}{
		{passed("it is refused"), AsConfigured},
		{verdict(Wrong, "it is admitted"), NotAsConfigured},
		{Doubtful("a webhook", "refuses it"), ShowsNothing},
		{notTested("it has no answer"), ShowsNothing},
	} {
		if got := c.verdict.of(Exchange{}).Exchanges[0]; got.Outcome != c.want {
			t.Errorf("%+v is filed as %s", c.verdict, got.Outcome)
		}
	}
}

func TestAWrongAuditEventIsTheLastExchange(t *testing.T) {
	f := newFake(t, rke2.Server)
	auditsAtMetadata(f)
	f.api.logsBodies = true
	var outcomes []Outcome
	for _, exchange := range audits(t.Context(), f.subject()).Exchanges {
		outcomes = append(outcomes, exchange.Outcome)
	}
	if want := []Outcome{AsConfigured, NotAsConfigured}; !slices.Equal(outcomes, want) {
		t.Errorf("%v, want %v", outcomes, want)
	}
}

func TestDelays(t *testing.T) {
	const notReady = "is not ready: etcd"
	importing := func(f *fake) { f.importing = "/images/a.tar" }
	waiting := func(f *fake) { f.api.notReady = "etcd" }
	inChange := func(f *fake) { f.changes() }
	onlyPolicy := func(f *fake) { f.IsNarrow = true }
	cannotJoin := then(rke2IsDown, func(f *fake) { f.joinErr = errors.New("no route") })
	hasRunBefore := func(f *fake) { f.State.Inputs.Invocation = "old" }
	etcdIsDown := func(f *fake) { f.etcdErr = errors.New("etcd has no leader") }
	strictLog := then(waiting, auditsAtMetadata, auditMode(audit.Strict))
	bringsFlag := func(flag string) func(*fake) {
		return func(f *fake) { f.changes().To.Settings = []block.Setting{{Values: []string{flag}}} }
	}
	for role, cases := range map[rke2.Role][]trialCase{
		rke2.Server: {
			{"images are imported", then(waiting, importing), Delayed, "RKE2 is importing /images/a.tar"},
			{"an import holds nothing up", importing, Passed, "the API server is ready"},
			{"an import does not excuse an exit", then(importing, crashed(rke2.KubeAPIServer, "bad flag")), Failed, "exited: bad flag"},
			{"this start was healthy", then(waiting, importing, (*fake).wasHealthy), Pending, notReady},

			{"a strict log's disk is full", then(strictLog, diskIsFull), Delayed, "the disk of " + auditLog + " is full"},
			{"a strict log's disk has room", strictLog, Pending, notReady},
			{"the change brings the strict mode", then(strictLog, diskIsFull, bringsFlag(audit.FlagMode+"="+audit.Strict)), Pending, notReady},
			{"the change moves the log to a full disk", then(strictLog, diskIsFull, bringsFlag(audit.FlagPath+"="+auditLog)), Pending, notReady},
			{"the disk is full outside a change", then(strictLog, diskIsFull, noChange), Pending, notReady},

			{"etcd is unhealthy", then(waiting, onlyPolicy, sick("2381")), Delayed, "this node's etcd member is not healthy"},
			{"an edit may have harmed etcd", then(waiting, sick("2381")), Pending, notReady},
			{"the kubelet is down too", then(waiting, onlyPolicy, sick("2381"), stopped(rke2.Kubelet)), Pending, notReady},
			{"etcd is healthy", then(waiting, onlyPolicy), Pending, notReady},
		},
		rke2.ControlPlane: {
			{"the other servers' etcd is down", then(waiting, onlyPolicy, etcdIsDown), Delayed, "etcd has no leader"},
		},
		rke2.Worker: {
			{"it cannot join at its first start", cannotJoin, Delayed, "RKE2 cannot join its cluster: no route"},
			{"it cannot join in a change", then(cannotJoin, hasRunBefore, inChange), Delayed, "RKE2 cannot join its cluster"},
			{"it exits since it cannot join", then(cannotJoin, func(f *fake) { f.Service.Restarts = 3 }), Delayed, "RKE2 cannot join its cluster"},
			{"it cannot come back", then(cannotJoin, hasRunBefore), Pending, "RKE2 is not running"},
			{"systemd has given up", then(cannotJoin, func(f *fake) { f.Service.GaveUp = true }), Failed, "systemd has given up"},
			{"no server answers", then(onlyPolicy, noCluster), Delayed, "no server answers this worker"},
		},
	} {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				f := newFake(t, role)
				c.spoil(f)
				got := run(t.Context(), f.subject(), HealthCheck)
				c.judge(t, got)
				if got.Result == Delayed && got.About != "" {
					t.Errorf("the delay is about %s", got.About)
				}
			})
		}
	}
}

func TestBaseline(t *testing.T) {
	const refused = `the test pod is refused: violates PodSecurity "baseline:latest"`
	admitted := []string{"default/restricted", "default/baseline", "kube-system/restricted", "kube-system/baseline"}
	for _, c := range []struct {
		name     string
		role     rke2.Role
		spoil    func(*fake)
		cluster  string
		admitted []string
		refused  []string
		down     map[rke2.Program]string
	}{
		{"a server", rke2.Server, asItIs, "cluster-1", admitted, []string{"default/privileged", "kube-system/privileged"}, nil},
		{"pods get no answer", rke2.Server, func(f *fake) { f.api.downOn = "/pods" }, "cluster-1", nil, nil, nil},
		{"no server answers", rke2.Server, noCluster, "", nil, nil, nil},
		{"a worker", rke2.Worker, asItIs, "cluster-1", nil, nil, nil},
		{"kube-proxy is down", rke2.Worker, sick("10256"), "cluster-1", nil, nil, map[rke2.Program]string{rke2.KubeProxy: "uid-of-kube-proxy"}},
		{"kube-proxy is to get a flag", rke2.Worker, then(oldManifest(rke2.KubeProxy), blockGives(rke2.KubeProxy, "v=2")), "cluster-1", nil, nil, nil},
	} {
		f := newFake(t, c.role)
		then(enforcesBaseline, c.spoil)(f)
		got := baseline(t.Context(), f.subject())
		hasPods := slices.Equal(got.Admitted, c.admitted) && slices.Equal(slices.Sorted(maps.Keys(got.Refused)), c.refused)
		if got.Cluster != c.cluster || !hasPods || !maps.Equal(got.Down, c.down) {
			t.Errorf("%s: %+v", c.name, got)
		}
		for pod, cause := range got.Refused {
			if !strings.HasPrefix(cause, refused) {
				t.Errorf("%s: %s is refused with %q", c.name, pod, cause)
			}
		}
	}
}

func TestWatch(t *testing.T) {
	const works, lost = issuerURL + " works", "GET /api/v1/namespaces/kube-system is not in " + auditLog
	for _, c := range []struct {
		name      string
		spoil     func(*fake)
		isHealthy bool
		want      []string
	}{
		{"all is well", asItIs, true, []string{auditLog, works}},
		{"an issuer is down", reviewSays(noKeys), true, []string{auditLog, cannotReach}},
		{"an issuer is still looked up", reviewSays(notDiscovered), true, []string{auditLog}},
		{"events are lost", logsNothing, true, []string{auditLog, works, lost}},
		{"events come in batches", then(logsNothing, auditMode("batch")), true, []string{auditLog, works}},
		{"reads are not to be logged", then(logsNothing, auditPolicyIs("rules: [{level: Metadata, verbs: [create]}]")), true, []string{auditLog, works}},
		{"the operator's events are lost", then(logsNothing, operatorAudits(allAtMetadata)), true, []string{auditLog, works}},
		{"there is no log", startedWith(rke2.KubeAPIServer, "--"+audit.FlagPath+"="), true, []string{works}},
		{"the node is unhealthy", logsNothing, false, []string{auditLog}},
		{"there are no certificates", noCertificates, true, []string{auditLog}},
	} {
		f := newFake(t, rke2.Server)
		then(hasIssuer, auditsAtMetadata, c.spoil)(f)
		watched := watch(t.Context(), f.subject(), c.isHealthy)
		var got []string
		if watched.AuditLog != nil {
			got = append(got, watched.AuditLog.Path)
		}
		for _, issuer := range watched.Issuers {
			if issuer.Refusal == nil {
				got = append(got, issuer.URL+" works")
			} else {
				got = append(got, issuer.Doubt().Cause)
			}
		}
		if watched.AuditLoss != nil {
			got = append(got, watched.AuditLoss.Detail)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q, want %q", c.name, got, c.want)
		}
	}
}

func TestTheSpaceThatALogNeedsIsWhatItsRotationHasNotTakenYet(t *testing.T) {
	for backups, want := range map[string]int64{"2": 38 * mebibyte, "0": 1024 * mebibyte} {
		f := newFake(t, rke2.Server)
		f.freeBytes = 100 * mebibyte
		f.start(rke2.KubeAPIServer, "--"+audit.FlagMaxSize+"=10", "--"+audit.FlagMaxBackup+"="+backups)
		for _, name := range []string{"audit.log", "audit-2026-01-01T00-00-00.000.log", "other.log"} {
			f.files["/var/log/audit/"+name] = strings.Repeat("x", mebibyte)
		}
		got := f.subject().spaceOf(auditLog)
		if *got != (LogSpace{Path: auditLog, Free: f.freeBytes, Needed: want}) || got.IsLow() != (want > f.freeBytes) {
			t.Errorf("with %s backups: %+v", backups, got)
		}
	}
}

func TestInUse(t *testing.T) {
	const path, content = "/etc/authn.yaml", "jwt: []"
	reloaded := func(text string) func(*fake) {
		return func(f *fake) {
			const form = "apiserver_authentication_config_controller_last_config_info{hash=\"sha256:%x\"} 1\n"
			f.api.metrics = fmt.Sprintf(form, sha256.Sum256([]byte(text)))
		}
	}
	for _, c := range []struct {
		name, flag string
		spoil      func(*fake)
		want       bool
	}{
		{"its pod has started since", "tracing-config-file", asItIs, true},
		{"its pod is older", "tracing-config-file", then(apiServerIsOld, reloaded(content)), false},
		{"its pod is down", "tracing-config-file", stopped(rke2.KubeAPIServer), false},
		{"it was reloaded", "authentication-config", then(apiServerIsOld, reloaded(content)), true},
		{"other content was reloaded", "authentication-config", then(apiServerIsOld, reloaded("other")), false},
		{"there are no metrics", "authentication-config", then(apiServerIsOld, reloaded(content), func(f *fake) { f.api.downOn = "/metrics" }), false},
		{"there are no certificates", "authentication-config", then(apiServerIsOld, reloaded(content), noCertificates), false},
	} {
		f := newFake(t, rke2.Server)
		f.files[path] = content
		c.spoil(f)
		got := inUse(t.Context(), f.subject(), rke2.NamedFiles{{Path: path, By: c.flag, Pod: rke2.KubeAPIServer}})
		if slices.Contains(got, path) != c.want {
			t.Errorf("%s: %q", c.name, got)
		}
	}
}

func TestTryToken(t *testing.T) {
	ours := authn.Canary(authn.Issuer{URL: issuerURL}, time.Time{})
	foreign := authn.Canary(authn.Issuer{URL: "https://other.test"}, time.Time{})
	logsIn := func(f *fake) {
		f.api.review = authenticationv1.TokenReviewStatus{Authenticated: true, User: authenticationv1.UserInfo{Username: "ann"}}
	}
	for _, c := range []struct {
		name, token string
		spoil       func(*fake)
		want        string
		requests    int32
	}{
		{"it logs in", ours, logsIn, "user ann", 1},
		{"its signature is false", ours, asItIs, "bad-signature: " + badSignature, 1},
		{"it is no JWT", "text", reviewSays(""), "not-a-jwt: it does not have three parts", 1},
		{"its issuer is unknown", foreign, reviewSays(""), `unknown-issuer: the token is from "https://other.test"; the policy has "` + issuerURL, 1},
		{"the log says why discovery fails", ours, then(reviewSays(notDiscovered), logsWrongCA), "wrong-ca: ", 1},
		{"the log is about another issuer", foreign, then(reviewSays(notDiscovered), logsWrongCA), "discovery-fails: " + notDiscovered, 1},
		{"the server goes away", ours, func(f *fake) { f.api.downOn = "/tokenreviews" }, "shutting down", 1},
		{"the audit policy is harmless", ours, then(logsIn, operatorAudits(allAtMetadata)), "user ann", 1},
		{"the audit policy would log it", ours, operatorAudits("rules: [{level: Request}]"), "the token was not sent: the audit policy would put it in the log", 0},
		{"the audit policy was edited", ours, then(operatorAudits(allAtMetadata), apiServerIsOld), "so it may log the token", 0},
	} {
		f := newFake(t, rke2.Server)
		then(hasIssuer, c.spoil)(f)
		login, err := tryToken(t.Context(), f.subject(), c.token)
		got := fmt.Sprint(err)
		if login.User != nil {
			got = "user " + login.User.Username
		} else if login.Refusal != nil {
			got = string(login.Refusal.Cause) + ": " + login.Refusal.Words
		}
		if requests := f.api.requestCount.Load(); !strings.Contains(got, c.want) || requests != c.requests {
			t.Errorf("%s: %q after %d requests, want %q after %d", c.name, got, requests, c.want, c.requests)
		}
	}
}
