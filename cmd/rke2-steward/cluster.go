package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

type clusterReport struct {
	Nodes    []nodeRow    `json:"nodes"`
	Lock     lockReport   `json:"lock"`
	Findings finding.List `json:"findings"`
	// Wait is how --wait has ended.
	Wait *waitReport `json:"wait,omitempty"`
}

type nodeRow struct {
	Name     string              `json:"name"`
	Role     rke2.Role           `json:"role"`
	Ready    bool                `json:"ready"`
	Policy   deploy.PolicyDigest `json:"policy"`
	Revision deploy.Revision     `json:"revision"`
	State    status.State        `json:"state"`
	Reason   string              `json:"reason"`
	// Live is the policy that runs there, which is not that of its file after a rollback.
	Live          deploy.PolicyDigest `json:"live"`
	TakesRequests bool                `json:"takesRequests"`
	// CertificatesEnd is when the first of its certificates expires.
	CertificatesEnd time.Time `json:"certificatesEnd,omitzero"`
	// NextStart is nil where the node does not say.
	NextStart *kube.NextStart `json:"nextStart,omitempty"`
}

type lockReport struct {
	Holder      string       `json:"holder"`
	AgeSeconds  int          `json:"ageSeconds"`
	Halts       []kube.Halt  `json:"halts,omitempty"`
	Paused      string       `json:"paused,omitempty"`
	WorkerHalts []kube.Halt  `json:"workerHalts,omitempty"`
	Workers     []kube.Grant `json:"workers,omitempty"`
	// WayOut is what to do about a holder that may never free the lock.
	WayOut string `json:"wayOut,omitempty"`
}

// connect is for commands that act on the whole cluster, which only a server's credentials can.
func (a *app) connect(ctx context.Context, what string) (*observe.Node, *kube.Client, error) {
	if err := a.needLive(what); err != nil {
		return nil, nil, err
	}
	a.awaitNode()
	node, err := a.engine.Observer.Observe(ctx, nil)
	switch {
	case err != nil:
		return nil, nil, err
	case node.Role == rke2.Worker:
		return nil, nil, needsServer(what)
	case node.Cluster == nil:
		return nil, nil, fmt.Errorf("%s needs the cluster: %w", what, node.ClusterErr)
	}
	client, err := observe.Dial(node)
	return node, client, err
}

var errNoAPIServer = errors.New("no API server runs on this node; run it on a server that has one")

func needsServer(what string) error {
	return errors.New(what + " needs a server; a worker may see only its own Node")
}

func (a *app) clusterStatus(ctx context.Context) error {
	cluster, err := a.readCluster(ctx)
	if err != nil {
		return err
	}
	return report(a, cluster, func() { a.printCluster(cluster) }, nil)
}

func (a *app) readCluster(ctx context.Context) (clusterReport, error) {
	self, client, err := a.connect(ctx, "status --cluster")
	if err != nil {
		return clusterReport{}, err
	}
	defer client.Close()
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return clusterReport{}, err
	}
	cluster := clusterReportOf(fleet.View{Lock: self.Cluster.Lock, Nodes: nodes})
	stopped, err := client.StoppedComponents(ctx)
	if err != nil {
		return clusterReport{}, err
	}
	found, err := a.engine.Look(ctx)
	if err != nil {
		return clusterReport{}, err
	}
	own := found.Status()
	for i, node := range nodes {
		row := &cluster.Nodes[i]
		if node.Name == self.Name {
			row.NextStart = own.NextStart
		}
		if node.Name == self.Name && node.Report != nil && row.State != fleet.DaemonStopped {
			row.State, row.Reason = own.State, own.Reason
		} else if row.State == status.Live {
			row.Reason += qualification(node, stopped[node.Name], own)
		}
	}
	cluster.noteNextStarts()
	return cluster, nil
}

// noteNextStarts gives the cause for each node whose next start would not go well.
func (c *clusterReport) noteNextStarts() {
	for _, node := range c.Nodes {
		start := node.NextStart
		if start == nil || start.Result != kube.StartFails && start.Result != kube.StartHarms {
			continue
		}
		found := finding.NextStartAtRisk.At(finding.Place{}, "RKE2's next start on %s would fail: %s", node.Name, start.Cause)
		if start.Result == kube.StartHarms {
			found = finding.NextStartAtRisk.At(finding.Place{}, "RKE2's next start on %s would do harm: %s", node.Name, start.Cause).As(finding.Warning)
		}
		c.Findings.Add(found.So("A reboot is such a start.").Do("see `rke2-steward status` on that node"))
	}
}

// qualification adds to another node's report, which may be minutes old, what is known against it now.
func qualification(node kube.Node, stopped []string, own *status.Status) string {
	// Webhooks and namespaces are the cluster's, so what this server finds holds on the others too.
	said := node.Said()
	sharesProof := node.APIServer && own.State == status.Live && said.Live == own.Policy
	switch {
	case len(stopped) > 0:
		return ", but its kubelet reports as not running: " + strings.Join(stopped, ", ")
	case sharesProof && !said.Qualified:
		return own.Proof.SharedQualification()
	}
	return ""
}

func clusterReportOf(view fleet.View) clusterReport {
	lock := view.Lock
	cluster := clusterReport{Findings: rollout.Differences(view.Nodes)}
	cluster.Lock = lockReport{
		Holder:      lock.Holder,
		Halts:       rollout.Relevant(lock.Halts, view.Nodes),
		Paused:      lock.Paused,
		WorkerHalts: lock.WorkerHalts,
		Workers:     lock.Workers,
		WayOut:      gate.WayOut(lock, view.Nodes, time.Now()),
	}
	if lock.Holder != "" {
		cluster.Lock.AgeSeconds = int(time.Since(lock.Since).Seconds())
	}
	for _, node := range view.Nodes {
		cluster.Nodes = append(cluster.Nodes, rowOf(node))
	}
	return cluster
}

func rowOf(node kube.Node) nodeRow {
	standing := fleet.StandingOf(node)
	row := nodeRow{
		Name:          node.Name,
		Role:          rollout.RoleOf(node),
		Ready:         node.Ready,
		State:         standing.State,
		Reason:        standing.Reason,
		TakesRequests: node.TakesRequests(),
	}
	if said := node.Said(); said != nil {
		row.Policy, row.Revision, row.Live = said.Policy, said.Revision, said.Live
		row.CertificatesEnd = said.CertificatesEnd
		if said.Daemon == kube.DaemonRunning {
			row.NextStart = said.NextStart // Nothing keeps it up to date otherwise.
		}
	}
	return row
}

func (a *app) printCluster(c clusterReport) {
	told := &a.told
	rows := [][]string{{"NODE", "ROLE", "POLICY", "REVISION", "CERTS-EXPIRE", "NEXT-START", "STATE", "REASON"}}
	firstToSay := map[string]string{}
	for _, node := range c.Nodes {
		if !node.Ready {
			node.Reason = "the Node is not Ready; it last said: " + cmp.Or(node.Reason, string(node.State))
		}
		if node.Reason == deploy.NameOf(node.Live, node.Revision) {
			node.Reason = "" // The column POLICY has that.
		}
		if first := firstToSay[node.Reason]; first != "" && len(node.Reason) >= shortestCause {
			node.Reason = "the same as " + first
		} else {
			firstToSay[node.Reason] = node.Name
		}
		nextStart := cmp.Or(node.NextStart, &kube.NextStart{}).Result
		name := string(node.Live)
		if node.Policy != "" && node.Policy != node.Live {
			name = cmp.Or(name, "-") + "(file:" + string(node.Policy) + ")"
		}
		expires := ""
		if !node.CertificatesEnd.IsZero() {
			expires = clock.Date(node.CertificatesEnd)
		}
		rows = append(rows, []string{
			node.Name, string(node.Role), name, string(node.Revision), expires, string(nextStart), string(node.State), told.news(node.Reason),
		})
	}
	a.printPolicyTable(rows)
	fmt.Fprintln(stdout)
	if c.Lock.Holder == "" {
		printLine("The lock is free.")
	} else {
		printLine("%s has held the lock for %s.", c.Lock.Holder, time.Duration(c.Lock.AgeSeconds)*time.Second)
	}
	if c.Lock.WayOut != "" {
		printLine("%s.", c.Lock.WayOut)
	}
	if c.Lock.Paused != "" {
		printLine("The cluster was paused by %s.", c.Lock.Paused)
	}
	for _, grant := range c.Lock.Workers {
		printLine("Worker %s has its turn, until %s.", grant.Node, stamp(grant.Until))
	}
	for _, halt := range slices.Concat(c.Lock.Halts, c.Lock.WorkerHalts) {
		if !halt.Retried {
			printLine("%s", told.news(fmt.Sprintf("Policy %s is halted, since it failed on %s: %s", halt.Policy, halt.Node, halt.Reason)))
		}
	}
	printFindings(c.Findings)
}
