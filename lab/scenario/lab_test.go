// Package scenario_test uses the steward as an operator would, installed from its package on lab nodes.
package scenario_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	policyPath = "/etc/rancher/rke2/steward.yaml"
	configPath = "/etc/rancher/rke2/config.yaml"

	pinned = "podSecurity:\n  enforce: baseline\nnamespaces:\n  test: {nodeSelector: env=test}\n"
	// lateExit passes every rule: the API server loads its plugins, and only then exits. The twin finds that.
	lateExit   = "apiServer:\n  args: {proxy-client-cert-file: /etc/hostname, proxy-client-key-file: /etc/hostname}\n"
	twinWaived = "waive: {rehearsal-failed: a test}\n"
	// fatal gets as far as the restart.
	fatal      = lateExit + twinWaived
	fatalWords = "failed to find any PEM data"

	// patience ends a wait on a lab that stays at work. Several labs share the machine.
	patience = 6 * time.Minute
)

type lab struct {
	rig.Lab
	t       testing.TB
	cluster *cluster
	// steps, if set, gets the result of each step.
	steps *[]stepResult
}

// atRKE2sPace are the tests in which a start takes as long as RKE2's does, as it does in every benchmark. The others would spend
// most of their time in its 20 s poll, and have a quick one.
var atRKE2sPace = []string{"TestPolicyHolds", "TestTheFirstHour", "TestDelaysAreNoEvidence", "TestServerThatStartsBeforeTheFirst", "TestSoak"}

// booting keeps labs from starving each other at their heaviest.
var booting = make(chan struct{}, 4)

func up(t testing.TB, options rig.Options) lab { return upAs(t, t.Name(), options) }

func upAs(t testing.TB, name string, options rig.Options) lab {
	// A worker costs too little to count.
	needLab(t, options.Servers)
	l := lab{Lab: rig.Lab{Name: strings.ToLower(strings.ReplaceAll(name, "/", "-")), Progress: io.Discard}, t: t}
	if options.Kubernetes == "" {
		options.Kubernetes = rig.DefaultKubernetes
	}
	_, isBenchmark := t.(*testing.B)
	options.QuickPoll = !isBenchmark && !slices.Contains(atRKE2sPace, t.Name())
	l.cluster = &cluster{owner: t, options: options}
	for i := range options.Servers {
		l.cluster.machines = append(l.cluster.machines, l.Node(fmt.Sprint("server-", i+1)))
	}
	for i := range options.Workers {
		l.cluster.machines = append(l.cluster.machines, l.Node(fmt.Sprint("worker-", i+1)))
	}
	// The looks would show in a benchmark's figures.
	if !isBenchmark {
		l.cluster.lookout = lookoutOver(l.cluster.machines...)
	}

	must(t, l.Down())
	t.Cleanup(func() {
		if t.Failed() && !l.cluster.hasShownLogs {
			l.showLogs()
		}
		must(t, l.Down())
	})
	l.boot()
	return l
}

func (l lab) boot() {
	booting <- struct{}{}
	defer func() { <-booting }()
	must(l.t, l.Up(l.t.Context(), l.cluster.options))
}

// step runs one part of a story. The parts build on each other, so the first to fail ends it.
func (l lab) step(name string, do func()) {
	began := time.Now()
	l.t.Helper()
	l.t.Log(name)
	if l.steps != nil {
		defer func() { *l.steps = append(*l.steps, stepResult{name, time.Since(began), !l.t.Failed()}) }()
	}
	if do(); l.t.Failed() {
		l.t.FailNow()
	}
	l.t.Logf("  held, %.0fs", time.Since(began).Seconds())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q in:\n%s", part, text)
		}
	}
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

type node struct {
	rig.Node
	t       testing.TB
	api     rig.API
	lookout lookout
}

func (l lab) server(n int) node {
	server := asServer(l.t, l.Node(fmt.Sprint("server-", n)))
	server.lookout = l.cluster.lookout
	return server
}

func (l lab) worker(n int) node {
	return node{Node: l.Node(fmt.Sprint("worker-", n)), t: l.t, lookout: l.cluster.lookout}
}

// patiently is for a wait on another program's timer, which may leave the lab idle for a minute or more.
func (n node) patiently() node {
	n.lookout = nil
	return n
}

func asServer(t testing.TB, machine rig.Node) node {
	api, err := machine.API("lab", "system:masters")
	must(t, err)
	return node{Node: machine, t: t, api: api}
}

const namespacePath = "/api/v1/namespaces/default"

// reader is a user whose right to get namespacePath comes from RBAC, so that a server that has not loaded its roles refuses them.
func (n node) reader() rig.API {
	n.sh(`kubectl get clusterrole reader || {
		kubectl create clusterrolebinding reader --clusterrole=reader --group=readers
		kubectl create clusterrole reader --verb=get --resource=namespaces
	}`)
	api, err := n.API("reader", "readers")
	must(n.t, err)
	n.until(func() error { return api.Get(namespacePath) })
	return api
}

func (n node) sh(script string) string {
	n.t.Helper()
	output, err := n.run(script)
	must(n.t, err)
	return output
}

// run is sh for a script that may fail, or that runs beside the test's own goroutine.
func (n node) run(script string) (output string, err error) {
	err = n.lookout.command(n.t.Context(), func(ctx context.Context) error {
		output, err = n.Sh(ctx, script)
		return err
	})
	return output, err
}

// exits runs a command that must end with a status.
func (n node) exits(status int, command string) string {
	n.t.Helper()
	if strings.Contains(command, "|") {
		n.t.Fatal("a pipe has the status of its last command, whatever becomes of the first; use lacks: " + command)
	}
	return n.sh(fmt.Sprintf("status=0; %s || status=$?; echo exit $status; [ $status = %d ]", command, status))
}

func (n node) eventually(script string) {
	n.t.Helper()
	n.until(func() error {
		_, err := n.run(script)
		return err
	})
}

// eventuallyLacks waits until a script works, and does not print a text.
func (n node) eventuallyLacks(script, text string) {
	n.t.Helper()
	n.until(func() error {
		output, err := n.run(script)
		if err == nil && strings.Contains(output, text) {
			return fmt.Errorf("%q in:\n%s", text, output)
		}
		return err
	})
}

func (n node) until(try func() error) {
	n.t.Helper()
	must(n.t, n.lookout.until(n.t.Context(), try))
}

func (n node) write(path, content string) {
	n.t.Helper()
	must(n.t, n.WriteFile(n.t.Context(), path, content))
}

func (n node) save(policy string) { n.write(policyPath, policy) }

func (n node) invocation() string {
	return n.sh("systemctl show -p InvocationID rke2-server rke2-agent")
}

type event struct {
	Time                                time.Time
	Kind, By, Revision, Outcome, Detail string
	Restarted                           bool
}

type status struct {
	State, Reason, Revision, Running, BlockFile string
	RestartPending                              bool
	Rehearsal                                   struct{ Result, Detail string }
	Waits                                       []closedGate
	Last                                        event
	Findings                                    []struct{ Code, Severity, Message string }
	raw                                         string
}

func (n node) status() (s status) {
	s.raw, _ = n.Sh(n.t.Context(), "rke2-steward status -o json")
	_ = json.Unmarshal([]byte(s.raw), &s) // a node that is down has none
	return s
}

// await waits for a state, with some words in the status.
func (n node) await(state string, words ...string) (s status) {
	n.t.Helper()
	// During a change `status` says only changing or stuck, and each run costs a tenth of a second.
	// It is still run now and then, since the journal on the disk may lag behind one in memory.
	const seldom = 10 * time.Second
	needsChangeToEnd := state != "changing" && state != "stuck"
	var asked time.Time
	n.until(func() error {
		isPointless := needsChangeToEnd && n.journal().Phase != "" && time.Since(asked) < seldom
		if !isPointless {
			s, asked = n.status(), time.Now()
		}
		for _, word := range words {
			if !strings.Contains(s.raw, word) {
				return fmt.Errorf("%s says nothing of %q: %s", n.Name, word, s.raw)
			}
		}
		if s.State != state {
			return fmt.Errorf("%s is not %s: %s", n.Name, state, s.raw)
		}
		return nil
	})
	return s
}

// awaitDaemonLive waits for the daemon's own word, which may come later than that of `status`.
func (n node) awaitDaemonLive() {
	n.t.Helper()
	n.eventually(`systemctl status rke2-steward | grep 'Status: "live'`)
}

func (n node) history() []event {
	var report struct{ History []event }
	must(n.t, json.Unmarshal([]byte(n.sh("rke2-steward history -o json")), &report))
	return report.History
}

func (n node) restarts() (count int) {
	for _, event := range n.history() {
		if event.Restarted {
			count++
		}
	}
	return count
}

var errRefused = errors.New("refused")

// offer sends a dry-run pod, and returns its node selector as JSON.
func offer(api rig.API, namespace string, privileged bool) (string, error) {
	code, answer, err := api.Send(http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods?dryRun=All", fmt.Sprintf(
		`{"metadata":{"name":"offered","annotations":{"kubernetes.io/config.mirror":"x"}},
		  "spec":{"nodeName":"x","containers":[{"name":"c","image":"c:1","securityContext":{"privileged":%t}}]}}`, privileged))
	var pod struct {
		Spec struct{ NodeSelector json.RawMessage }
	}
	switch {
	case err != nil:
		return "", err
	case code != http.StatusCreated:
		return "", fmt.Errorf("%w with %d: %s", errRefused, code, answer)
	}
	err = json.Unmarshal([]byte(answer), &pod)
	return string(pod.Spec.NodeSelector), err
}

func (n node) gives(namespace, selector string) {
	n.t.Helper()
	got, err := offer(n.api, namespace, false)
	must(n.t, err)
	equal(n.t, "the selector in "+namespace+" on "+n.Name, got, selector)
}

// enforcesPinned checks the policy `pinned` with real pods, as a user would make them.
func (n node) enforcesPinned() {
	n.t.Helper()
	n.eventually("kubectl get serviceaccount -n test default")
	contains(n.t, n.sh("kubectl run web -n test --image=web -o jsonpath='{.spec.nodeSelector}'; kubectl delete pod -n test web --wait=false"), `{"env":"test"}`)
	contains(n.t, n.exits(1, "kubectl run root -n test --image=web --privileged"), `violates PodSecurity "baseline:latest"`)
	selector, err := offer(n.api, "kube-system", true)
	must(n.t, err)
	equal(n.t, "the selector in kube-system", selector, "")
}

// meanwhile repeats an observation while do runs, and returns how often it was made.
func meanwhile(observe, do func()) int { return every(400*time.Millisecond, observe, do) }

func every(pause time.Duration, observe, do func()) (count int) {
	var group sync.WaitGroup
	ctx, stop := context.WithCancel(context.Background())
	group.Go(func() {
		for ticker := time.NewTicker(pause); ctx.Err() == nil; <-ticker.C {
			observe()
			count++
		}
	})
	defer group.Wait() // before count is returned
	defer stop()
	do()
	return
}
