// Package observe reads a node once, into a value: its files, the steward's
// memory of it and, where it is live, its unit and its cluster.
package observe

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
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

// Node is one observation. It holds no connection, and cannot write.
type Node struct {
	*rke2.Snapshot
	FS   hostfs.Reader
	Live bool
	Now  time.Time
	// Secrets are those of all files that have been read.
	Secrets *secret.Filter

	Policy         *policy.Policy // nil if it is missing, empty or invalid
	PolicyFindings finding.List
	State          *store.State
	Paused         string // who did, or ""
	// While Installation is Gone, State is not what is stored, but what is to be left of that.
	Installation Installation
	// HasPrevious says that State is made up from an earlier policy.
	HasPrevious bool

	// The rest is for a live node only.
	Boot       string
	Service    systemd.Unit
	ServiceErr error
	Name       string        // of the Node, once RKE2 has made the kubelet's certificate
	Cluster    *kube.Cluster // nil if no API server answers
	ClusterErr error
}

// Observe reads the node. It fails only for a store, or a Previous policy, that cannot be read.
func (o *Observer) Observe(ctx context.Context, draft *Draft) (*Node, error) {
	node, err := o.Files(ctx, draft)
	if err != nil || !node.Live {
		return node, err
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
	node.Paused, _ = o.Store().Paused() // one that cannot be read counts as set
	node.Policy, node.PolicyFindings = o.readPolicy(node)
	node.Installation = node.installation() // a draft says nothing of that
	if draft != nil {
		learn(node.Secrets, draft.Data)
		node.Policy, node.PolicyFindings = policy.Decode(draft.Name, draft.Data)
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

func (o *Observer) readRKE2(ctx context.Context, state *store.State) *Node {
	if o.Secrets == nil {
		o.Secrets = &secret.Filter{}
	}
	for _, input := range state.Inputs.Files {
		learn(o.Secrets, input.Data)
	}
	node := &Node{FS: o.FS, Live: o.Live(), Now: o.Clock.Now(), State: state, Secrets: o.Secrets}
	hints := rke2.Hints{Unit: o.Unit, Version: func(binary string) rke2.Version { return o.version(ctx, binary) }, Earlier: o.parsed}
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
	node.Name = node.readName()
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

func (o *Observer) readPolicy(n *Node) (*policy.Policy, finding.List) {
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

// PolicyDigest is the digest of the policy, or "" if there is no valid one.
func (n *Node) PolicyDigest() deploy.PolicyDigest {
	if n.Policy == nil {
		return ""
	}
	return n.Policy.Digest()
}

// PeerWithPolicy names another server that reports a policy, or is "".
func (n *Node) PeerWithPolicy() string {
	if n.Cluster == nil {
		return ""
	}
	for _, peer := range n.Cluster.Peers() {
		if peer.HasSteward() && peer.Wants() != "" {
			return peer.Name
		}
	}
	return ""
}

// Up reports whether RKE2 is running or on its way there.
func (n *Node) Up() bool { return n.Live && n.ServiceErr == nil && !n.Service.Stopped() }

// BeforeFirstStart reports whether files can go in place with no restart: in a tree, and before RKE2's first start.
func (n *Node) BeforeFirstStart() bool {
	return !n.Live || n.ServiceErr == nil && !n.HasStarted() && n.Service.PID == 0
}

// Verified reports whether the RKE2 that runs has been seen healthy.
func (n *Node) Verified() bool { return n.Up() && n.Service.Invocation == n.State.Inputs.Invocation }

// NeedsNewProof reports whether the deployment in force runs, and its last proof was inconclusive or was of an earlier
// API server. The kubelet starts a new one without RKE2, from a manifest and files that may have been edited by then.
func (n *Node) NeedsNewProof(apiServerStarted time.Time) bool {
	current := n.State.Current
	// After the clock was set back, a start may seem to be in the future, and no proof could be later than that.
	hasStartedSince := apiServerStarted.After(current.Proven) && !apiServerStarted.After(n.Now)
	isOfEarlierServer := current.Revision != "" && hasStartedSince
	return (current.Doubt != "" || isOfEarlierServer) && n.Up() && n.Running() == current.Revision
}

// Running is the revision that RKE2 has loaded.
func (n *Node) Running() deploy.Revision {
	if revision := n.Manifest.Revision(); revision != "" {
		return revision
	}
	loaded := n.Loaded().Revision
	isOfAPIServer := func(file part.Description) bool {
		return file.Target == rke2.KubeAPIServer && n.Files.Exists(loaded.Path(file.Name))
	}
	// The manifest would name a revision that has a file for the API server.
	if n.Manifest.Exists() && slices.ContainsFunc(policy.Sections.Files(), isOfAPIServer) {
		return ""
	}
	return loaded
}
