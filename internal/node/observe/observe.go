// Package observe reads a node once, into a value: its files, the steward's
// memory of it and, where it is live, its unit and its cluster.
package observe

import (
	"bytes"
	"context"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// Observer knows where and how to look.
type Observer struct {
	FS    hostfs.FS
	Clock clock.Clock
	// Systemd is nil for a tree of files, which has no systemd and no cluster.
	Systemd Systemd
	// ListPods asks the container runtime. Where it is nil, no component's process is found.
	ListPods rke2.PodLister
	// Version, if known, is assumed instead of the node's.
	Version rke2.Version
	// Unit, if set, is taken for the one that a tree's node runs.
	Unit string
	// NodeName, if set, is taken for the name of a tree's node.
	NodeName string
	// Previous, if set, is taken for the policy in force. It is for a folder of config, which has no state.
	Previous *Draft
	// Secrets learns those of every file that is read. It is made at the first look, unless it is set.
	Secrets *secret.Filter

	// These spare a look at the node the work that the last one did on the same bytes.
	installed  versionCache
	parsed     *rke2.Parsed
	lastPolicy decodedPolicy
}

// Systemd tells the state of a unit.
type Systemd interface {
	Look(ctx context.Context, unit string) (systemd.Unit, error)
}

// Live reports whether the observer looks at a running machine.
func (o *Observer) Live() bool { return o.Systemd != nil }

// Store is the node's store.
func (o *Observer) Store() store.Store {
	if o.Live() {
		return store.OnLiveNode(o.FS)
	}
	return store.New(o.FS)
}

// Draft is a policy that is not the node's, or not yet.
type Draft struct {
	Name string
	Data []byte
}

// Observe reads the node. It fails only for a store, or a Previous policy, that cannot be read.
func (o *Observer) Observe(ctx context.Context, draft *Draft) (*Node, error) {
	node, err := o.Files(ctx, draft)
	if err != nil || !node.Live {
		return node, err
	}
	if node.Up() {
		node = node.WithServed(Served(ctx, node))
	}
	client, err := Dial(node)
	if err != nil {
		return node.WithoutCluster(err), nil
	}
	defer client.Close()
	return node.WithCluster(ctx, client), nil
}

// Files is Observe without the cluster, for what must not wait on an API server that may be down.
func (o *Observer) Files(ctx context.Context, draft *Draft) (*Node, error) {
	state, err := o.Store().Load()
	if err != nil {
		return nil, err
	}
	node := o.filesWith(ctx, state, draft)
	if o.Previous != nil {
		err = node.putInForce(*o.Previous)
	}
	return node, err
}

// WithoutState is Files for a node whose store cannot be read. It is only for telling of that node, never for changing it.
func (o *Observer) WithoutState(ctx context.Context) *Node {
	return o.filesWith(ctx, &store.State{}, nil)
}

func (o *Observer) filesWith(ctx context.Context, state *store.State, draft *Draft) *Node {
	node := o.readRKE2(ctx, state)
	node.Certificates = certs.Read(node.Snapshot, o.FS)
	node.Paused, _ = o.Store().Paused() // one that cannot be read counts as set
	node.Policy, node.PolicyFindings = o.readPolicy(node.Machine)
	node.Installation = node.installation() // a draft says nothing of that
	if draft != nil {
		Learn(node.Secrets, draft.Data)
		node.Policy, node.PolicyFindings = policy.Decode(draft.Name, draft.Data)
		node.IsDraft = true
	}
	if node.Installation == Gone {
		node.State = state.Forgotten(node.Now)
	}
	return node
}

// ForDialling reads only what Dial needs. It leaves out the policy and what was rendered from it, which may be large.
func (o *Observer) ForDialling(ctx context.Context) (*Node, error) {
	state, err := o.Store().Outline()
	if err != nil {
		return nil, err
	}
	return o.readRKE2(ctx, state), nil
}

// WithoutPolicy is Files for work that goes by the deployment in force alone.
func (o *Observer) WithoutPolicy(ctx context.Context) (*Node, error) {
	state, err := o.Store().Load()
	if err != nil {
		return nil, err
	}
	return o.readRKE2(ctx, state), nil
}

func (o *Observer) readRKE2(ctx context.Context, state *store.State) *Node {
	if o.Secrets == nil {
		o.Secrets = &secret.Filter{}
	}
	for _, input := range state.Inputs.Files {
		Learn(o.Secrets, input.Data)
	}
	node := &Node{Run: Run{Machine: Machine{FS: o.FS, Live: o.Live(), Now: o.Clock.Now(), Secrets: o.Secrets}, State: state}}
	hints := rke2.Hints{Unit: o.Unit, NodeName: o.NodeName, Version: func(binary string) rke2.Version { return o.version(ctx, binary) }, Earlier: o.parsed}
	var services map[string]systemd.Unit
	if node.Live {
		node.Boot = o.Clock.Boot()
		services, hints.Unit, node.ServiceErr = o.lookAtServices(ctx)
	}
	if o.ListPods != nil {
		hints.Machine = rke2.NewMachine(o.ListPods, services[hints.Unit].PID)
	}
	node.Snapshot = rke2.Read(hostfs.NewView(learningReader{o.FS, o.Secrets}), hints)
	o.parsed = node.Parsed()
	node.Service = services[node.Unit.Name]
	if node.Live {
		node.Name = node.CertifiedName()
	}
	return node
}

// lookAtServices returns RKE2's two units, and the name of the one that is up, if one is.
func (o *Observer) lookAtServices(ctx context.Context) (services map[string]systemd.Unit, up string, err error) {
	services = map[string]systemd.Unit{}
	for _, name := range []string{rke2.AgentUnit, rke2.ServerUnit} {
		if services[name], err = o.Systemd.Look(ctx, name); err != nil {
			return nil, "", err
		} else if !services[name].Stopped() {
			up = name
		}
	}
	return services, up, nil
}

type decodedPolicy struct {
	data     []byte
	policy   *policy.Policy
	findings finding.List
}

func (o *Observer) decode(data []byte) (*policy.Policy, finding.List) {
	if !bytes.Equal(o.lastPolicy.data, data) {
		o.lastPolicy = decodedPolicy{data: data}
		o.lastPolicy.policy, o.lastPolicy.findings = policy.Decode(policy.Path, data)
	}
	return o.lastPolicy.policy, o.lastPolicy.findings
}

func (o *Observer) readPolicy(n Machine) (*policy.Policy, finding.List) {
	file := n.Files.Read(policy.Path)
	place := finding.In(policy.Path)
	switch {
	case file.Missing() && !file.Symlink:
		return nil, nil
	case file.Err != nil:
		return nil, finding.List{finding.FileUnreadable.At(place, "the policy cannot be read: %v", file.Err).Do("make it a regular file, or a link to one")}
	}
	if unsafe := n.WritableByOthers(policy.Path); unsafe != "" {
		return nil, finding.List{finding.PolicyUnsafe.At(place, "others than root may write %s", unsafe).
			So("Whoever can change the policy can take over the cluster, so it is not used.").Do("chown root %s; chmod go-w %s", unsafe, unsafe)}
	}
	return o.decode(file.Data)
}
