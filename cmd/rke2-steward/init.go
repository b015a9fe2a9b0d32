package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/adopt"
	"github.com/rke2-steward/rke2-steward/internal/policy/starter"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

type initReport struct {
	// Changed says that the policy was saved.
	Changed bool   `json:"changed"`
	Policy  string `json:"policy"`
	Next    string `json:"next"`
}

func (a *app) initCommand() *cobra.Command {
	var write bool
	command := &cobra.Command{
		Use: "init", Short: "Print a starting policy that fits this node", Args: cobra.NoArgs,
		Long: `Print a short starting policy that fits this server: its profile, CNI, Rancher, add-ons
and workloads. It refuses nothing that runs, and loosens nothing that is in force. Where the
cluster's workloads cannot be seen, as with --root, the policy only warns.

--write saves it, unless there is a policy already. A running daemon then makes it live,
which most often restarts RKE2 on this node.`,
		Example: "  rke2-steward init >draft.yaml\n  rke2-steward init --write",
		RunE: func(command *cobra.Command, _ []string) error {
			if write && a.configDir != "" {
				return usageError{errors.New("--config-dir is only read; send the output to steward.yaml in that folder instead")}
			}
			return a.initPolicy(command.Context(), write)
		},
	}
	command.Flags().BoolVar(&write, "write", false, "save it as "+policy.Path+"; this never overwrites")
	a.addConfigDirFlags(command)
	return command
}

func (a *app) initPolicy(ctx context.Context, write bool) error {
	a.awaitNode()
	node, err := a.engine.Observer.Observe(ctx, nil)
	if err != nil {
		return err
	}
	obstacle := a.obstacleToFirstPolicy(node)
	if write && obstacle != "" {
		return errors.New("nothing was saved: " + obstacle)
	}
	workloads, err := workloadsOf(ctx, node)
	if err != nil {
		return err
	}
	text, err := starter.Policy(node, workloads)
	if err != nil {
		return err
	}
	if write {
		return a.saveFirstPolicy(ctx, text)
	}
	result := initReport{Policy: text, Next: a.nextAfterInit(obstacle)}
	return report(a, result, func() {
		fmt.Fprint(stdout, text)
		fmt.Fprintln(stderr)
		if a.configDir == "" && adopt.HasOwnSettings(node.Snapshot) {
			fmt.Fprintln(stderr, a.offerOfOwnSettings())
		}
		fmt.Fprintln(stderr, "Nothing was saved. Next:", finding.Printable(result.Next))
	}, nil)
}

// obstacleToFirstPolicy says why a starting policy must not be saved here, or is "".
func (a *app) obstacleToFirstPolicy(node *observe.Node) string {
	file, inForce := node.Files.Stat(policy.Path), pending.InForce(node.Run)
	switch {
	case file.Symlink || !file.Missing():
		return policy.Path + " exists, and init never overwrites it. Take from this one what you need."
	case node.PeerWithPolicy() != "" || inForce.Policy != "" || inForce.Revision != "":
		return a.firstPolicy(node)
	case len(plan.FindHandEdits(node).Present) > 0:
		return "this policy leaves out the node's hand edits. " + a.adoptEdits()
	}
	return ""
}

func (a *app) nextAfterInit(obstacle string) string {
	switch {
	case obstacle != "":
		return obstacle
	case a.configDir != "":
		return fmt.Sprintf("save it as steward.yaml in that folder, and run %s.", a.spell("plan"))
	}
	return fmt.Sprintf("%s saves it, and says what that sets off. To edit it first, send it to a file, and run %s.", a.spell("init --write"), a.spell("plan -f FILE"))
}

// workloadsOf is nil for a node that has no cluster to ask.
func workloadsOf(ctx context.Context, node *observe.Node) (starter.Workloads, error) {
	if node.Cluster == nil || !node.Role.HasAPIServer() {
		return nil, nil
	}
	client, err := observe.Dial(node)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	screen.Await("listing the cluster's workloads", "")
	levels, err := impact.Suggest(ctx, client, slices.Collect(maps.Keys(node.Cluster.Namespaces)), node.Version.Minor)
	if err != nil {
		return nil, fmt.Errorf("cannot list the cluster's workloads, which the policy must not break: %w", err)
	}
	return levels, nil
}

// saveFirstPolicy plans the policy and says what will follow. Only then does it save, since the daemon acts on the file at once.
func (a *app) saveFirstPolicy(ctx context.Context, text string) error {
	found, err := a.engine.Plan(ctx, who(), &observe.Draft{Name: policy.Path, Data: []byte(text)})
	if err != nil {
		return err
	}
	screen.Await("", "")
	out := a.progressWriter()
	fmt.Fprintln(out, text)
	printFindingsTo(out, found.Plan.Findings)
	if found.Plan.Findings.HasErrors() {
		return errors.New("nothing was saved, since the policy would be refused for the errors above")
	}
	isDaemonStopped := a.isDaemonStopped(ctx)
	fmt.Fprintln(out, "Saving this sets off the following:")
	for _, effect := range effectsOfSaving(found, isDaemonStopped) {
		fmt.Fprintln(out, "  -", finding.Printable(effect))
	}
	if err := a.engine.Observer.FS.Apply(hostfs.Edit{Path: policy.Path, After: []byte(text)}); err != nil {
		return err
	}
	result := initReport{Changed: true, Policy: text, Next: a.nextAfterSaving(found.Node)}
	return report(a, result, func() {
		printLine("Saved as %s.", policy.Path)
		printNext(result.Next)
	}, nil)
}

func effectsOfSaving(found *status.Assessment, isDaemonStopped bool) (effects []string) {
	node, planned := found.Node, found.Plan
	switch {
	case !node.Live:
		return []string{"Nothing here. On a node with these files, the daemon puts the policy into RKE2's config, and restarts RKE2 if that is running."}
	case isDaemonStopped:
		effects = append(effects, "Nothing yet, since the daemon is not running. The rest follows once it is, or with `rke2-steward apply`.")
	case isHeld(node):
		effects = append(effects, "Nothing yet, since this same policy was rolled back here. The rest follows with `rke2-steward apply --retry`.")
	case node.State.Released():
		effects = append(effects, "Nothing yet, since this node was released. The rest follows with `rke2-steward apply`.")
	}
	if planned.To.Revision != "" {
		effects = append(effects, fmt.Sprintf("The steward adds its block to %s.", planned.File))
		effects = append(effects, planned.Asides()...)
	}
	isOfOther := func(change objects.Change) bool { return !change.IsOfNamespace() }
	if labelled := len(slices.DeleteFunc(slices.Clone(planned.Objects.All), isOfOther)); labelled > 0 {
		effects = append(effects, fmt.Sprintf("It labels %s, for the whole cluster.", count(labelled, "namespace")))
	}
	if planned.To.Objects.Guards() {
		effects = append(effects, "It guards the namespaces that the policy names: only an administrator can loosen one, and a new one gets no pod before its level.")
	}
	if !planned.Restart {
		return append(effects, "RKE2 does not restart.")
	}
	effects = append(effects, "RKE2 restarts on this node.")
	for _, item := range found.Cost.Items {
		effects = append(effects, "Likely cost: "+item.String()+".")
	}
	effects = append(effects, "The result is proven, and rolled back if that fails. `rke2-steward rollback` undoes it later.")
	if found.Cost.StopsClusterForMinutes() {
		effects = append(effects, "The daemon leaves so long an outage to you: the restart waits for `rke2-steward apply`.")
	}
	for _, wait := range found.Waits {
		effects = append(effects, "The restart waits for now: "+wait.Reason+".")
	}
	return effects
}

func (a *app) nextAfterSaving(node *observe.Node) string {
	switch {
	case isHeld(node):
		return fmt.Sprintf("this same policy was rolled back here, and %s tries it again.", a.spell("apply --retry"))
	case !node.Live:
		return fmt.Sprintf("%s puts it into RKE2's config in this tree.", a.spell("apply"))
	case node.Cluster == nil && node.Base.Text("server") != "":
		return "make sure that the cluster's other servers, which could not be asked, have the same policy."
	case node.Cluster != nil && len(node.Cluster.Peers()) > 0:
		return fmt.Sprintf("copy it to the other servers, which enforce it only then. %s follows them all.", a.spell("status --cluster --wait"))
	}
	return fmt.Sprintf("%s makes it live, or waits while the daemon does.", a.spell("apply"))
}

// isHeld reports whether the node's policy is one that it has gone back from.
func isHeld(node *observe.Node) bool {
	return node.State.Held != nil && node.State.Held.Policy == node.PolicyDigest()
}
