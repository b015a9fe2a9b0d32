package inspect

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/render"
)

// server is an API server: its flags, its files as it has read them, and where each setting was written.
type server struct {
	node  *observe.Node
	basis Basis
	flags rke2.Flags
	// started is when the process did, if one runs.
	started time.Time
	// origin is the node with the config that this server comes from, and expected is the pod that RKE2 makes of that.
	// Only a hand edit, or a config that is no longer known, makes a running server differ from that pod.
	origin   *rke2.Snapshot
	expected rke2.APIServer
	// unseen is why it is not known whether a process runs, or "".
	unseen string
	// objects are those of the policy that goes with it.
	objects deploy.Objects
}

func serverOf(node *observe.Node, basis Basis, origin *rke2.Snapshot) server {
	expected := origin.APIServer(origin.Config)
	return server{node: node, basis: basis, flags: expected.Flags, origin: origin, expected: expected, objects: pending.InForce(node.Run).Objects}
}

func plannedServer(node *observe.Node) server {
	planned := plan.Make(node, plan.ForCheck(node))
	if node.Policy == nil || planned.Findings.HasFaults() {
		return serverOf(node, OfConfig, node.Snapshot)
	}
	after := serverOf(node, OfPolicy, planned.After)
	after.objects = planned.To.Objects
	return after
}

// presentServer goes by the process, since the config and even the manifest may have changed since it started.
func presentServer(node *observe.Node) server {
	process, err := node.ProcessOf(rke2.KubeAPIServer)
	if err == nil {
		return runningServer(node, process)
	}
	byConfig := serverOf(node, OfConfig, node.Snapshot)
	if !errors.Is(err, rke2.ErrNoProcess) {
		byConfig.unseen = err.Error()
	}
	return byConfig
}

func runningServer(node *observe.Node, process rke2.Process) server {
	running := serverOf(node, OfRunning, pending.Now(node.Run).Loaded)
	running.flags, running.started = process.Flags, process.Started
	return running
}

// hasChanged reports whether a file is no longer known to be what the running server read at its start.
func (s server) hasChanged(path string) bool {
	// The kernel gives the time of its boot, and so that of a start, only to the second.
	const imprecision = time.Second
	file := s.node.Files.Stat(path)
	return file.Missing() || file.Changed.After(s.started.Add(imprecision))
}

func (s server) wasEdited(path string) bool { return s.node.Files.Exists(path) && s.hasChanged(path) }

func errChanged(path string) error {
	return fmt.Errorf("%s has changed since the API server read it", path)
}

// read returns a file as the server has read it, or would.
func (s server) read(path string) (hostfs.File, error) {
	file := s.expected.Read(path)
	if s.basis == OfRunning {
		onNode, _ := s.node.Manifest.OnNode(path)
		if !s.node.Files.Exists(onNode) {
			onNode = file.Path
		}
		earlier, isOnRecord := s.origin.Files.Planned(onNode)
		switch {
		case !s.hasChanged(onNode):
			file = s.node.Files.Read(onNode)
		case isOnRecord:
			file = hostfs.File{Path: onNode, Data: earlier}
		case deploy.RevisionIn(path) == s.node.State.Current.Revision && s.node.State.Current.Revision != "":
			// It has been written again, as by a repair, with the content that was rendered.
		default:
			return hostfs.File{}, errChanged(path)
		}
	}
	if errors.Is(file.Err, hostfs.ErrUnseen) {
		return file, fmt.Errorf("%s is outside --config-dir", path)
	}
	if file.Err != nil {
		return file, fmt.Errorf("%s cannot be read: %w", path, file.Err)
	}
	return file, nil
}

// admission returns the server's admission file, with each value at the place where someone wrote it.
func (s server) admission() (admission.Config, error) {
	path := s.flags.Last(rke2.FlagAdmissionFile).Value
	if path == "" {
		return admission.Config{}, nil
	}
	expected, _ := s.expected.Admission()
	// RKE2 writes its own file anew at each start, so that file's age says nothing.
	isRKE2s := path == rke2.DefaultPodSecurityFile && s.expected.UsesDefaultAdmission()
	switch {
	case !isRKE2s:
	case s.basis != OfRunning:
		return expected, nil
	case !s.hasChanged(path):
	case !s.node.Verified() && slices.ContainsFunc(s.node.ConfigFiles(), s.wasEdited):
		return admission.Config{}, errChanged(path) // RKE2 may be on its way to another profile.
	default:
		return expected, nil
	}
	file, err := s.read(path)
	if err != nil {
		return admission.Config{}, err
	}
	config, problems := admission.Parse(file.Path, file.Data, s.node.Version.Minor, s.expected.Read)
	entry := config.Entry(admission.PodSecurity)
	if problems.HasErrors() || entry.Judge(admission.Server{Minor: s.node.Version.Minor}).HasErrors() || entry.Problems.HasErrors() {
		return admission.Config{}, fmt.Errorf("%s has errors, or names a file that cannot be read", path)
	}
	if isRKE2s && meansTheSame(config, expected) {
		return expected, nil
	}
	if rendered := s.renderedAs(path); rendered != nil && meansTheSame(config, *rendered) {
		return *rendered, nil
	}
	return config, nil
}

func meansTheSame(a, b admission.Config) bool {
	return bytes.Equal(a.Normal().Bytes(), b.Normal().Bytes())
}

// renderedAs returns the admission file that the node's policy gives, if that is still the one at a path.
func (s server) renderedAs(path string) *admission.Config {
	if s.node.Policy == nil || deploy.RevisionIn(path) == "" {
		return nil
	}
	input := render.Input{Policy: s.node.Policy, Node: s.node.Snapshot, Cluster: s.node.Cluster, InForce: pending.InForce(s.node.Run)}
	rendered := render.For(input).Admission
	if rendered == nil || rendered.File != path {
		return nil
	}
	return rendered
}

// The sources that are no place in a file.
const (
	fromRKE2       = "RKE2's default"
	fromKubernetes = "Kubernetes' default"
	fromSteward    = "added by the steward"
)

func (s server) sourceOfValue(value yamldoc.Node, config admission.Config) string {
	switch revision := deploy.RevisionIn(value.File); {
	case value.File == rke2.BuiltIn:
		return fromRKE2
	case value.Place == finding.BySteward:
		return fromSteward
	case revision != "":
		return s.nameOf(revision)
	case value.Text == "" && config.File != "":
		return config.File + " names none"
	case value.File == "":
		return fromKubernetes
	}
	return value.Place.String()
}

// nameOf names the newest policy that has come to a revision.
func (s server) nameOf(revision deploy.Revision) string {
	made, _ := plan.Named(s.node.State, pending.InForce(s.node.Run), string(revision)) // One that is not on record has no policy.
	return deploy.NameOf(made.Policy, revision)
}

// sourceOfFlag says who gave a flag a value, or an item of its list. The block repeats what others gave, so it counts last.
func (s server) sourceOfFlag(name, value string) string {
	source := s.node.Manifest.Path
	for _, item := range s.expected.Flags.Items(name) {
		switch {
		case item.Value != value:
		case item.Place.File == "":
			return fromRKE2
		case !s.origin.Config.Ours(item.Place):
			return item.Place.String()
		default:
			source = "the policy"
		}
	}
	return source
}
