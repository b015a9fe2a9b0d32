package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// isFirstSightOfRKE2 reports whether RKE2 has been installed since a policy was put in place for its first start.
func isFirstSightOfRKE2(node observe.Run) bool {
	return node.BeforeFirstStart() && node.State.Managed() && node.Unit.Installed && !node.State.RKE2Seen
}

func (j *job) takeOnRestart(found *status.Assessment) {
	node := found.Node
	if loosening := node.RestartLoosening(); loosening != "" {
		j.say(Message{Name: "settings", Detail: "the policy " + loosening + ", and that is now in force"})
		j.progress.Wrote = true
	}
	node.State.Restart = &node.Policy.Restart
}

// rememberPeers keeps the other API servers' addresses, for when this node's own is down.
func rememberPeers(node *observe.Node) {
	node.State.Peers = nil
	for _, peer := range node.Cluster.Peers() {
		if peer.APIServer && peer.Address != "" {
			node.State.Peers = append(node.State.Peers, peer.Endpoint())
		}
	}
}

func (j *job) rememberRequest(facts gathered) {
	if facts.hasNewAcceptance(j.intent) {
		facts.State.Accepted = facts.Plan.Acceptance
	}
	if facts.mustAskForTurn(j.intent) {
		turn, _ := facts.turn()
		facts.State.Asking = store.Asking{Turn: turn, Until: facts.Now.Add(store.AskingFor)}
	}
}

func (j *job) retry(ctx context.Context, node *observe.Node) error {
	state := node.State
	if state.Released() {
		state.Restart = nil // Nothing has been in force since the release.
	}
	state.ForgetTries()
	state.Retry(node.PolicyDigest())
	j.progress.Retried = true
	return j.retryEverywhere(ctx, node, node.PolicyDigest())
}

// recordHealth takes the last proven state anew.
func (j *job) recordHealth(ctx context.Context, facts gathered) {
	node, state := facts.Node, facts.State
	isFirstProof := facts.runsUnproven()
	doubt := finding.Clip(facts.Assessment.Health.Doubt(), store.LongestText)
	if hasEdits := replaceInputs(node.Run, j.loadedInputs(ctx, node)); hasEdits {
		forgetVerdict(state, rehearse.Passed)
	}
	if state.Managed() && node.Running() == state.Current.Revision {
		state.Current.Proven, state.Current.Doubt = node.Now, doubt
	}
	if !isFirstProof {
		return
	}
	event := store.Event{Time: node.Now, Kind: store.Apply, By: store.FirstStart, Policy: state.Current.Policy, Revision: state.Current.Revision, Outcome: store.Live}
	event = event.WithDoubt(doubt)
	state.Log(event)
	j.say(Message{Name: "prove", Detail: state.Current.Name() + " is " + event.OutcomeInWords(), Trouble: event.Inconclusive})
	j.announce(ctx, node.Link, event)
}
