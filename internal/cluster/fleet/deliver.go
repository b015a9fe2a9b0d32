package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

// Delivery is a policy's file that is to be judged by every node, and then installed.
type Delivery struct {
	// Request is of the kind Plan. The request that installs the file is made from it.
	Request store.Request
	Parcel  kube.Parcel
	// AtOnce is the policy's restart.maxUnavailable.
	AtOnce restart.Share
	// OnlyPlans stops the delivery once the nodes have judged the file.
	OnlyPlans bool
	// Show, if set, hears what the nodes have made of the file, before any installs it.
	Show func(Survey)
	// Prepare is called just before the first node is asked to install the file.
	Prepare func() error
}

// Survey is what the nodes have made of a file.
type Survey struct {
	Summary
	// Names are those of all the cluster's nodes, asked or not.
	Names []string
	// Obstacle is why no node may install the file, or "".
	Obstacle string
}

// Deliver has every node judge the file and, unless one objects, install and apply it. installed is nil if no node was asked to.
func (f *Fleet) Deliver(ctx context.Context, delivery Delivery) (survey Survey, installed *Summary, err error) {
	file := &cargo{parcel: delivery.Parcel}
	survey, installed, err = f.runRounds(ctx, delivery, file)
	if file.mayBeInCluster {
		f.Discard(ctx)
	}
	return survey, installed, err
}

// cargo is a file on its way into the cluster. The cluster holds one at a time, so it is sent only once no other request is under way.
type cargo struct {
	parcel         kube.Parcel
	shipment       kube.Shipment
	mayBeInCluster bool
}

// send does nothing once it has succeeded.
func (c *cargo) send(ctx context.Context, cluster Cluster) (err error) {
	if c.shipment.Digest == "" {
		c.mayBeInCluster = true
		c.shipment, err = cluster.Ship(ctx, c.parcel)
	}
	return err
}

func (f *Fleet) runRounds(ctx context.Context, delivery Delivery, file *cargo) (survey Survey, installed *Summary, err error) {
	send := func() error { return file.send(ctx, f.Cluster) }
	planning := &round{Fleet: f, request: delivery.Request, scope: Scope{Only: f.Scope.Only}, shipment: &file.shipment, isQuiet: true}
	if survey.Summary, err = planning.run(ctx, send); err != nil {
		return survey, nil, err
	}
	survey.judge(delivery.Request, planning.last, f.Scope)
	if delivery.Show != nil {
		delivery.Show(survey)
	}
	if survey.Obstacle != "" || delivery.OnlyPlans {
		return survey, nil, nil
	}

	request := delivery.Request
	request.ID, request.Kind, request.Made = InstallID(request.ID), store.Deliver, f.Clock.Now()
	installing := &round{Fleet: f, request: request, scope: f.Scope, shipment: &file.shipment, surveyed: map[string]NodeResult{}}
	for _, node := range survey.Nodes {
		installing.surveyed[node.Name] = node
	}
	// A few more than may restart are asked, so that one is always ready for the next turn.
	const spare = 2
	workers := slices.DeleteFunc(slices.Clone(planning.last.Nodes), kube.Node.IsServer)
	installing.mostWorkers = delivery.AtOnce.Of(len(workers)) + spare
	summary, err := installing.run(ctx, delivery.Prepare)
	if !installing.mayHaveAsked {
		return survey, nil, err
	}
	return survey, &summary, err
}

// InstallID names the second request of a delivery after the first.
func InstallID(plan store.RequestID) store.RequestID { return plan + "-2" }

// Discard takes a delivery's file out of the cluster. It tries for a short while, also after an interruption.
// A file that stays is encrypted, and goes with the next delivery.
func (f *Fleet) Discard(ctx context.Context) {
	const patience = 15 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*patience)
	defer cancel()
	for deadline := f.Clock.Uptime() + patience; f.Cluster.Discard(ctx) != nil && f.Clock.Uptime() < deadline; {
		f.Clock.Sleep(ctx, time.Second)
	}
}

// judge finds the obstacle. A worker that is away is none, since it can be brought up to date later.
// A server that is away is one, since it would serve under another policy.
func (s *Survey) judge(request store.Request, view View, scope Scope) {
	isServer := map[string]bool{}
	for _, node := range view.Nodes {
		isServer[node.Name] = node.IsServer()
		s.Names = append(s.Names, node.Name)
	}
	var refusing, unfinished, away, atRisk, ready []string
	var first NodeResult
	for _, node := range s.Nodes {
		switch {
		case node.Result == store.RequestReady && node.Outlook != nil:
			ready = append(ready, node.Name)
			if len(node.Outlook.Risks) > 0 {
				atRisk = append(atRisk, node.Name)
			}
		case node.Result == Unfinished:
			unfinished = append(unfinished, node.Name)
		case node.Result != Unable && node.Result != Skipped:
			refusing = append(refusing, node.Name)
		case isServer[node.Name]:
			away = append(away, node.Name)
		}
		if node.Name == scope.First {
			first = node
		}
	}
	halt, isHalted := kube.Rollout{Halts: slices.Concat(view.Lock.Halts, view.Lock.WorkerHalts)}.HaltOf(request.Policy)

	switch {
	case len(refusing) > 0:
		s.Obstacle = "it is refused by " + finding.Some(refusing)
	case len(unfinished) > 0:
		s.Obstacle = "the time was up before " + finding.Some(unfinished) + " had checked it"
	case len(away) > 0:
		s.Obstacle = "every server needs it, and it cannot reach " + finding.Some(away) + "; to go on without a server, name the other nodes with --only"
	case len(ready) == 0:
		s.Obstacle = "it can reach no node"
	case isHalted && !request.Retry:
		s.Obstacle = fmt.Sprintf("this policy failed on %s: %s; change it, or give `apply` --retry", halt.Node, halt.Reason)
	case scope.First != "" && !slices.Contains(ready, scope.First):
		s.Obstacle = "it cannot reach " + scope.First + ", which is to go first"
	case scope.First != "" && first.Outlook.NeedsAgreement:
		s.Obstacle = scope.First + " cannot go first, since the policy loosens what all servers share, and so they all need the file"
	case len(atRisk) > 0 && !request.Accept:
		s.Obstacle = "its risks on " + finding.Some(atRisk) + " need `apply --accept`"
	}
}

// Group is nodes that make the same of a file. Its JSON form is promised to users.
type Group struct {
	Nodes  []string            `json:"nodes"`
	Result store.RequestResult `json:"result"`
	// Reason is for nodes that are not ready.
	Reason  string   `json:"reason,omitempty"`
	Restart bool     `json:"restart"`
	Changes []string `json:"changes"`
	Risks   []string `json:"risks"`
	Notes   []string `json:"notes"`
}

// Groups returns the nodes by what would change on them, with those that are not ready last.
func (s Survey) Groups() []Group {
	var ready, others []Group
	for _, node := range s.Nodes {
		group := Group{Result: node.Result, Reason: node.Reason, Changes: []string{}, Risks: []string{}, Notes: []string{}}
		groups := &others
		if outlook := node.Outlook; outlook != nil {
			groups = &ready
			group.Reason, group.Restart = "", outlook.Restart
			group.Changes = append(group.Changes, outlook.Changes...)
			group.Risks = append(group.Risks, outlook.Risks...)
			group.Notes = append(group.Notes, outlook.Notes...)
		}
		i := slices.IndexFunc(*groups, group.isLike)
		if i < 0 {
			i, *groups = len(*groups), append(*groups, group)
		}
		(*groups)[i].Nodes = append((*groups)[i].Nodes, node.Name)
	}
	return slices.Concat(ready, others)
}

func (g Group) isLike(other Group) bool {
	hasSameLines := slices.Equal(g.Changes, other.Changes) && slices.Equal(g.Risks, other.Risks) && slices.Equal(g.Notes, other.Notes)
	return g.Result == other.Result && g.Reason == other.Reason && g.Restart == other.Restart && hasSameLines
}
