package rehearse

import (
	"context"
	"errors"
	"fmt"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
)

// Rules tries the operator's new rules on a twin of the control plane that runs. loaded is the node as RKE2 started on it.
// wanted is all that the policy wants in the cluster.
func Rules(ctx context.Context, node *observe.Node, loaded *rke2.Snapshot, rules []deploy.Rule, wanted deploy.Objects) store.RuleVerdict {
	if reason := whyNoTwin(loaded, loaded); reason != "" {
		return store.RuleVerdict{Untried: reason, Cause: NoTwin}
	}
	if reason := whyNoRoom(); reason != "" {
		return store.RuleVerdict{Untried: reason, Cause: LowMemory}
	}
	both, err := planesOf(loaded, loaded)
	defer both.close()
	if err != nil {
		return store.RuleVerdict{Untried: err.Error(), Cause: NoProcess}
	}
	live, err := observe.Dial(node)
	if err != nil {
		return store.RuleVerdict{Untried: err.Error(), Cause: NoProcess}
	}
	defer live.Close()

	ctx, cancel := context.WithTimeout(ctx, twinLimit)
	defer cancel()
	p := forRules(both.live)
	_, checksTypes := p.trials[rke2.ControllerManager]
	verdict, err := runRules(ctx, p, twin.RuleTrial{Rules: rules, Objects: wanted, Live: live, ChecksTypes: checksTypes})
	switch {
	case len(verdict.Faults) > 0:
	case ctx.Err() != nil:
		verdict.Untried, verdict.Cause = fmt.Sprintf("the twin has not finished within %s, after %d workloads", twinLimit, verdict.Tried), TwinStalls
	case err != nil:
		verdict.Untried, verdict.Cause = err.Error(), NoSandbox
	case !checksTypes:
		verdict.Untried, verdict.Cause = "no controller manager runs here to check their types", NoProcess
	}
	return verdict
}

// forRules leaves out all that would refuse the live cluster's workloads for lack of its other objects, and every controller but the one that checks types.
func forRules(p plane) plane {
	server := p.trials[rke2.KubeAPIServer]
	server.flags = server.flags.Without(rke2.FlagEnablePlugins, rke2.FlagAdmissionFile)
	server.set(rke2.FlagDisablePlugins, "ServiceAccount,Priority,RuntimeClass,PodSecurity")
	p.trials[rke2.KubeAPIServer] = server

	if manager, runs := p.trials[rke2.ControllerManager]; runs {
		manager.set("controllers", "validatingadmissionpolicy-status-controller")
		manager.set("leader-elect", "false")
		p.trials[rke2.ControllerManager] = manager
	}
	return p
}

func runRules(ctx context.Context, p plane, trial twin.RuleTrial) (verdict store.RuleVerdict, err error) {
	ran := onPlane(ctx, p, func(e *enclosure, admin *kube.Client, result *run) {
		if result.err = e.start(ctx, p, rke2.ControllerManager); result.err == nil {
			result.exit = e.while(ctx, twinLimit, func(ctx context.Context) { verdict, err = twin.TryRules(ctx, admin, trial) })
		}
	})
	switch {
	case ran.err != nil:
		return verdict, ran.err
	case ran.exit != nil:
		return verdict, fmt.Errorf("the twin's %s has ended: %s", ran.exit.name, ran.exit.words)
	case len(ran.failures()) > 0:
		return verdict, errors.New("in the twin, " + ran.failures()[0].String())
	}
	return verdict, err
}

// WithRules joins the result of the components, which is empty if none was rehearsed, with the verdict on the rules.
func WithRules(components store.Rehearsal, verdict store.RuleVerdict) store.Rehearsal {
	ofRules := store.Rehearsal{Result: Passed, OfRules: true, Detail: describeTrial(verdict)}
	switch {
	case len(verdict.Faults) > 0:
		ofRules.Result, ofRules.Detail = Failed, "on a twin, the rule "+verdict.Faults[0].Rule+" "+verdict.Faults[0].What
	case verdict.Untried != "":
		ofRules.Result, ofRules.Cause, ofRules.Detail = Unavailable, verdict.Cause, "the new rules could not be tried: "+verdict.Untried
	case verdict.Denies():
		ofRules.Result, ofRules.Detail = Harmful, "on a twin, the new rules refuse workloads of the cluster's"
	}

	result := components
	switch {
	case components.Result == Passed && ofRules.Result == Passed:
		result.Detail += "; " + ofRules.Detail
	case components.Result == "", components.Result == Passed:
		result = ofRules
	}
	result.Rules = &verdict
	return result
}

func describeTrial(verdict store.RuleVerdict) string {
	detail := "on a twin, the new rules compile, and spare the steward, the kubelets and the control plane"
	if verdict.Tried > 0 {
		detail += fmt.Sprintf("; they refuse none of %d workloads", verdict.Tried)
	}
	if verdict.Skipped > 0 {
		detail += fmt.Sprintf("; %d workloads could not be tried", verdict.Skipped)
	}
	return detail
}
