package rehearse

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
)

// controlPlane has the components that a twin tries. Its etcd only serves them.
var controlPlane = []rke2.Program{rke2.KubeAPIServer, rke2.ControllerManager, rke2.Scheduler}

// logLevelFlags are left out of a twin, whose log would fill /run. Each component has judged them by itself.
var logLevelFlags = []string{"v", "vmodule"}

// plane is a control plane that can be started as a twin.
type plane struct {
	// config is the node with the files that the plane runs on.
	config *rke2.Snapshot
	trials map[rke2.Program]trial
	// unseen names what the plane goes without, or cannot try, since that lies outside the twin.
	unseen []string
	// hasExtenders says that the scheduler asks another program, and so schedules nothing in a twin.
	hasExtenders bool
	// givenRanges are ranges for pods that the cluster has given out.
	givenRanges []netip.Prefix
}

// planes are the control plane with a change, and the one that runs.
type planes struct {
	changed, live plane
	// candidates has each component of the two.
	candidates map[rke2.Program]candidate
}

// whyNoTwin returns the reason for which a node can never have a twin, or "".
func whyNoTwin(after, loaded *rke2.Snapshot) string {
	if !after.Runs(rke2.Etcd) || !loaded.Runs(rke2.Etcd) {
		return "this node runs no etcd to take the binary from"
	}
	for _, node := range []*rke2.Snapshot{after, loaded} {
		flags := node.WholeAPIServer(node.Config, loaded.Config).Flags
		servers := flags.Items("etcd-servers").Values()
		if flags.Has("etcd-servers-overrides") || slices.ContainsFunc(servers, isElsewhere) {
			return "the API server keeps data in an etcd on another machine"
		}
	}
	return ""
}

func isElsewhere(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Hostname() != "localhost" && !net.ParseIP(parsed.Hostname()).IsLoopback()
}

// planesOf leaves out a controller manager or a scheduler that does not run. The caller closes the result.
func planesOf(after, loaded *rke2.Snapshot) (planes, error) {
	both := planes{changed: newPlane(after), live: newPlane(loaded), candidates: map[rke2.Program]candidate{}}
	for _, name := range append([]rke2.Program{rke2.Etcd}, controlPlane...) {
		component := rke2.ComponentNamed(name)
		process, err := after.ProcessOf(name)
		var program *os.File
		if err == nil {
			program, err = after.OpenProgram(name)
		}
		switch {
		case err != nil && !component.Auxiliary:
			return both, fmt.Errorf("the binary of %s cannot be had: %w", name, err)
		case err != nil:
			both.changed.unseen = append(both.changed.unseen, component.Title+", which does not run here")
			continue
		}
		one := candidateOf(component, process, after, loaded)
		both.candidates[name] = one
		both.changed.add(component, program, one.changed, one.changedFlags, loaded)
		both.live.add(component, program, one.live, one.liveFlags, loaded)
	}
	both.changed.givenRanges = firstPodRanges(both.candidates[rke2.ControllerManager].liveFlags)
	both.live.givenRanges = both.changed.givenRanges
	return both, nil
}

// firstPodRanges lie at the start of the cluster's range for each family, which is what the first node is given.
func firstPodRanges(manager rke2.Flags) []netip.Prefix {
	if !manager.Has("allocate-node-cidrs") || manager.Last("allocate-node-cidrs").IsOff() {
		return nil
	}
	var ranges []netip.Prefix
	for text := range strings.SplitSeq(manager.Last("cluster-cidr").Value, ",") {
		if whole, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			const hostBits = 4 // fewer than any node's range has
			ranges = append(ranges, netip.PrefixFrom(whole.Masked().Addr(), whole.Addr().BitLen()-hostBits))
		}
	}
	return ranges
}

func newPlane(config *rke2.Snapshot) plane {
	return plane{config: config, trials: map[rke2.Program]trial{}}
}

func (p planes) close() {
	for _, trial := range p.changed.trials {
		_ = trial.program.Close() // It was only opened.
	}
}

// add takes a component's trial by itself, and its flags as RKE2 passes them.
func (p *plane) add(component rke2.Component, program *os.File, alone trial, flags rke2.Flags, loaded *rke2.Snapshot) {
	t := newTrial(component, p.config, flags.Without(logLevelFlags...))
	switch component.Name {
	case rke2.Etcd:
		t.scratchEtcd(alone)
	case rke2.KubeAPIServer:
		t.placeAPIServer(p.config, loaded)
	default:
		t.mountPod(component, p.config)
	}
	// At its default pace, the controller manager takes five seconds to make an account for each controller.
	if component.Name == rke2.ControllerManager && !t.flags.Has("kube-api-qps") {
		t.set("kube-api-qps", "500")
	}
	if component.Name != rke2.Etcd {
		t.listenInTwin()
		p.cutOff(&t)
	}
	t.program = program
	t.files["/etc/hosts"] = []byte("127.0.0.1 localhost\n::1 localhost\n")
	t.env = append(t.env, "GOMAXPROCS=2") // Its memory grows with its threads.
	t.mountNamedFiles()
	p.trials[component.Name] = t
}

// listenInTwin replaces an address of the node, which the twin's network lacks.
func (t *trial) listenInTwin() {
	t.set("cert-dir", "/tmp/certs")
	address := net.ParseIP(t.flags.Last("bind-address").Value)
	if address != nil && !address.IsLoopback() {
		t.set("bind-address", "0.0.0.0")
	}
}

// scratchEtcd is a new member with no peers and no data. It has the node's certificates and ciphers, so that the API server's flags fit it.
func (t *trial) scratchEtcd(alone trial) {
	const scratch = `
name: twin
data-dir: /tmp/etcd
listen-peer-urls: http://127.0.0.1:2380
initial-advertise-peer-urls: http://127.0.0.1:2380
initial-cluster: twin=http://127.0.0.1:2380
advertise-client-urls: https://127.0.0.1:2379
listen-client-urls: https://0.0.0.0:2379
heartbeat-interval: 50
election-timeout: 250
`
	config, _ := yamldoc.Parse(etcdConfig, []byte(scratch))
	own, _ := yamldoc.Parse(etcdConfig, alone.files[etcdConfig])
	for _, key := range []string{"client-transport-security", "cipher-suites", "tls-min-version", "tls-max-version"} {
		if own.Has(key) {
			config.Node = config.With(own.Get(key), key)
		}
	}
	t.flags = alone.flags
	t.files[etcdConfig] = config.Bytes()
	for _, leaf := range leaves(own.Get("client-transport-security"), "") {
		t.mountFile(leaf.value)
	}
}

// exercises are those that the plane has the components for. A slow one is left to a component whose own settings have changed.
func (p planes) exercises() []twin.Exercise {
	return slices.DeleteFunc(twin.Exercises(), func(exercise twin.Exercise) bool {
		if exercise.Needs == "" {
			return false
		}
		doer, runs := p.candidates[exercise.Needs]
		cannotSchedule := exercise.Needs == rke2.Scheduler && p.changed.hasExtenders
		return !runs || cannotSchedule || exercise.IsSlow && !doer.hasChanged()
	})
}
