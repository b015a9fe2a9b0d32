package change

import (
	"context"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// The pods of a new namespace are refused until a steward has given it its fields. That must not wait for a pass, which lists
// every namespace, and may be rehearsing, restarting RKE2 or paused. So Welcome takes no lock, saves nothing, and only adds.
// Whatever it leaves undone is a chore of the next pass.

// Welcome gives those of some namespaces that the policy covers their fields and their mark. It returns what it has changed.
// It may run beside a pass, on an Engine of its own.
func (e *Engine) Welcome(ctx context.Context, names []string) ([]objects.Change, error) {
	node, err := e.Observer.WithoutPolicy(ctx)
	if err != nil || node.State.Released() {
		return nil, err
	}
	deployment := deploymentOfObjects(node.State)
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !deployment.Objects.Covers(name) })
	if len(names) == 0 {
		return nil, nil
	}
	cluster, err := e.Dial(node)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	servers, err := cluster.Servers(ctx)
	if err != nil {
		return nil, err
	}

	// Other servers, and controllers such as Rancher's, write to a new namespace at the same moment.
	const mostTries = 5
	var welcomed []objects.Change
	for range mostTries {
		node.Cluster = &kube.Cluster{Self: kube.Node{Name: node.Name}, Servers: servers}
		if node.Cluster.Namespaces, err = readNamespaces(ctx, cluster, names); err != nil {
			break
		}
		var made []objects.Change
		made, err = objects.Apply(ctx, cluster, e.Observer.Clock.Sleep, rollout.WelcomeFor(node, deployment), node.Selectors())
		welcomed = append(welcomed, made...)
		if err == nil || !isRace(err) {
			break
		}
	}
	return welcomed, err
}

// deploymentOfObjects is the one that the cluster's objects are kept to. A change with no restart moves them before it ends.
func deploymentOfObjects(state *store.State) deploy.Deployment {
	if state.ChangeInProgress() && state.Journal.NoRestart {
		return state.Journal.Goal()
	}
	return state.Current
}

// HasRules reports whether a node keeps any rule in the cluster, or is about to.
func HasRules(stored store.Store) bool {
	state, err := stored.Load()
	return err == nil && len(rules.Of(deploymentOfObjects(state).Objects)) > 0
}

func readNamespaces(ctx context.Context, cluster Cluster, names []string) (map[string]kube.Namespace, error) {
	namespaces := map[string]kube.Namespace{}
	for _, name := range names {
		switch namespace, err := cluster.Namespace(ctx, name); {
		case kube.IsNotFound(err):
		case err != nil:
			return nil, err
		default:
			namespaces[name] = namespace
		}
	}
	return namespaces, nil
}
