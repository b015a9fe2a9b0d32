package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// Step is news of one node.
type Step struct {
	Node, Text string
	// IsDetail says that the node is only going through the usual steps, or that the command's result will have this.
	IsDetail bool
}

// say passes a step on, if it is new.
func (f *Fleet) say(step Step) {
	known := f.progressOf(step.Node)
	hasComeToMatter := known.step.IsDetail && !step.IsDetail
	if known.step.Text == step.Text && !hasComeToMatter {
		return
	}
	known.step = step
	if f.Say != nil {
		f.Say(step)
	}
}

// sayIfItLasts is for what holds a rollout up. A good rollout has some of that too, for a moment.
func (f *Fleet) sayIfItLasts(node, text string) {
	const moment = 20 * time.Second
	known, now := f.progressOf(node), f.Clock.Uptime()
	known.heldUpSince = cmp.Or(known.heldUpSince, now)
	f.say(Step{Node: node, Text: text, IsDetail: now-known.heldUpSince < moment})
}

// sayStanding takes a node's wait for a detail while some other node is changing, since that is how turns go.
func (f *Fleet) sayStanding(node kube.Node, isAnyChanging bool) {
	standing := StandingOf(node)
	isHeldUp := standing.State == status.Waiting && !isAnyChanging
	if isHeldUp {
		f.sayIfItLasts(node.Name, standing.String())
		return
	}
	f.progressOf(node.Name).heldUpSince = 0
	f.say(Step{Node: node.Name, Text: standing.String(), IsDetail: true})
}

// isChanging reports whether a node is seen to be at work. One that is not Ready may have died in its change.
func (v View) isChanging() bool {
	return slices.ContainsFunc(v.Nodes, func(node kube.Node) bool { return node.Ready && StandingOf(node).State == status.Changing })
}
