package rehearse

import (
	"bytes"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// trial is one start of a component in a sandbox.
type trial struct {
	name    rke2.Program
	program *os.File // of the process that runs now
	flags   rke2.Flags
	env     []string
	// mounts are what it sees of the node's tree, and files what it sees in place of the node's, or beside them.
	tree   *hostfs.View
	mounts []rke2.Mount
	files  map[string][]byte

	// The component has accepted its settings if it logs a line that matches accepts, or exits with an error that
	// matches stopsAt, which is the obstacle put in its way, or writes the file writtenConfig.
	accepts, stopsAt *regexp.Regexp
}

func (t trial) sameAs(other trial) bool {
	sortedArgs := func(flags rke2.Flags) []string { return slices.Sorted(slices.Values(flags.Args())) }
	samePaths := func(a, b rke2.Mount) bool { return a.Host == b.Host && a.Pod == b.Pod }
	return slices.Equal(sortedArgs(t.flags), sortedArgs(other.flags)) && slices.Equal(t.env, other.env) &&
		slices.EqualFunc(t.mounts, other.mounts, samePaths) && maps.EqualFunc(t.files, other.files, bytes.Equal)
}

// Paths inside a sandbox.
const (
	writtenConfig     = "/rehearsal-written.yaml"
	missingKubeconfig = "/rehearsal-has-no.kubeconfig"
)

var (
	admissionLoaded = regexp.MustCompile(`Loaded \d+ validating admission controller`)
	// The usage, which a parse error prints, has "attempting to acquire leadership".
	asksForLease       = regexp.MustCompile(`(?i)attempting to acquire leader lease`)
	lacksItsKubeconfig = regexp.MustCompile(regexp.QuoteMeta(missingKubeconfig))
)

// trialOf has a component start on the files of node, with flags.
func trialOf(component rke2.Component, process rke2.Process, node, loaded *rke2.Snapshot, flags rke2.Flags) trial {
	t := newTrial(component, node, flags)
	switch component.Name {
	case rke2.KubeAPIServer:
		t.apiServer(node, loaded)
	case rke2.Kubelet:
		t.kubelet(node, process)
	case rke2.ControllerManager:
		t.mountPod(component, node)
		t.listenAlone()
		t.set("authentication-skip-lookup", "true")
		t.set("leader-elect", "true")
		t.accepts = asksForLease
	case rke2.Scheduler:
		t.mountPod(component, node)
		t.listenAlone()
		t.set("authentication-skip-lookup", "true")
		t.set("write-config-to", writtenConfig)
	case rke2.KubeProxy:
		t.mountPod(component, node)
		t.proxy()
	}
	t.mountNamedFiles()
	return t
}

func newTrial(component rke2.Component, node *rke2.Snapshot, flags rke2.Flags) trial {
	return trial{name: component.Name, flags: isolated(flags), env: environment(component, node.Config), tree: node.Files, files: map[string][]byte{}}
}

func (t *trial) set(name, value string) {
	t.flags = append(t.flags.Without(name), rke2.Flag{Name: name, Value: value})
}

// isolated sends the logs to the sandbox's output, and keeps secrets off the command line, which any user can read.
func isolated(flags rke2.Flags) rke2.Flags {
	var kept rke2.Flags
	for _, flag := range flags {
		switch {
		case slices.Contains([]string{"audit-log-path", "log-file", "lock-file"}, flag.Name):
			flag.Value = "/tmp/rehearsal-" + flag.Name
		case flag.Name == "logtostderr":
			flag.Value = "true"
		case !isPublic(flag):
			// The stand-in is a plain word, which any flag that takes text accepts.
			masked := strings.ReplaceAll(secret.Mask(flag.Spelling()+"="+flag.Value), secret.Masked, "masked")
			flag = rke2.ParseFlag(masked, flag.Place)
		}
		kept = append(kept, flag)
	}
	return kept
}

// isPublic reports whether a value is no secret, whatever words it has. Labels and taints are published on the Node.
func isPublic(flag rke2.Flag) bool {
	_, err := strconv.ParseBool(flag.Value)
	return err == nil || flag.Name == "node-labels" || flag.Name == "register-with-taints"
}

// listenAlone is for a component that opens its port. The sandbox has no address but its own loopback.
func (t *trial) listenAlone() {
	t.set("cert-dir", "/tmp/certs")
	if net.ParseIP(t.flags.Last("bind-address").Value) != nil {
		t.set("bind-address", "127.0.0.1")
	}
}

// apiServer gets as far as loading its admission plugins, which comes before it needs etcd.
func (t *trial) apiServer(node, loaded *rke2.Snapshot) {
	t.accepts = admissionLoaded
	t.listenAlone()
	t.flags = t.flags.Without("etcd-servers-overrides", "advertise-port", "basic-auth-file")
	t.set("etcd-servers", "https://127.0.0.1:1")
	if node.RunningVersion().Minor >= firstToDialEtcdEarly {
		t.withoutPeerProxy()
	}
	t.placeAPIServer(node, loaded)
}

// placeAPIServer gives it an address to advertise, and the files of its pod.
func (t *trial) placeAPIServer(node, loaded *rke2.Snapshot) {
	if advertised := t.flags.Last("advertise-address").Value; advertised == "" || net.ParseIP(advertised).IsUnspecified() {
		t.set("advertise-address", madeUpAddress(t.flags))
	}

	server := node.WholeAPIServer(node.Config, loaded.Config)
	t.mounts = server.Mounts
	var created []hostfs.Edit
	for _, mount := range server.Mounts {
		switch {
		case !server.Creates(mount.Host):
		case mount.Host == rke2.DefaultPodSecurityFile:
			created = append(created, hostfs.Edit{Path: mount.Host, After: node.Version.DefaultPodSecurity(node.Config.CIS())})
		case !node.Files.Exists(mount.Host):
			created = append(created, hostfs.Edit{Path: mount.Host, After: []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n")})
		}
	}
	t.tree = node.Files.With(created...)
}

// firstToDialEtcdEarly is the first minor in which the proxy to peers is on by default.
const firstToDialEtcdEarly = 36

// withoutPeerProxy turns off the one feature that dials etcd before admission is loaded. The last flag that names a gate counts.
func (t *trial) withoutPeerProxy() {
	t.flags = t.flags.Without("peer-ca-file", "peer-advertise-ip", "peer-advertise-port")
	gate := "UnknownVersionInteroperabilityProxy=false"
	// The API server refuses a mix of gates with this prefix and without it.
	const prefix = "kube:"
	hasPrefix := func(flag rke2.Flag) bool {
		return flag.Name == "feature-gates" && strings.Contains(flag.Value, prefix)
	}
	if slices.ContainsFunc(t.flags, hasPrefix) {
		gate = prefix + gate
	}
	t.flags = append(t.flags, rke2.Flag{Name: "feature-gates", Value: gate})
}

// madeUpAddress stands in for the address of the default route, which the API server would look for and the sandbox
// lacks. It must be of the first service CIDR's family. Both are reserved for documentation, and neither is dialled.
func madeUpAddress(flags rke2.Flags) string {
	firstCIDR, _, _ := strings.Cut(flags.Last("service-cluster-ip-range").Value, ",")
	if strings.Contains(firstCIDR, ":") {
		return "2001:db8::1"
	}
	return "192.0.2.1"
}

// kubelet stops at a kubeconfig that is missing. By then it has judged its flags and files, and has not touched the host.
func (t *trial) kubelet(node *rke2.Snapshot, process rke2.Process) {
	t.stopsAt = lacksItsKubeconfig
	t.flags = t.flags.Without("bootstrap-kubeconfig")
	t.set("kubeconfig", missingKubeconfig)
	t.set("cert-dir", "/tmp/certs")
	// A provider that is built in asks the cloud for the node's name first. This one is known to work.
	provider := t.flags.Last("cloud-provider").Value
	if provider != "external" && provider == process.Flags.Last("cloud-provider").Value {
		t.flags = t.flags.Without("cloud-provider")
	}
	for _, file := range node.Kubelet().Files() {
		if !file.IsRead() {
			continue
		}
		path, data := file.Path, node.Files.Read(file.Path).Data
		if node.Version.Has(rke2.UsesKubeletDropIns) {
			path = filepath.Join(node.Config.KubeletDropInDir(), file.Name)
		}
		t.files[path] = data
		t.mountFilesNamedIn(file.Path)
	}
	if dir := t.flags.Last("config-dir").Value; dir != "" && node.Files.Exists(dir) {
		t.files[filepath.Join(dir, ".keep")] = nil // The folder must be there, even with no drop-in.
	}
}

// proxy has kube-proxy write its config. It then no longer adds the port to an address that has none, and would refuse that.
func (t *trial) proxy() {
	t.set("write-config-to", writtenConfig)
	for name, port := range map[string]string{"healthz-bind-address": "10256", "metrics-bind-address": "10249"} {
		if address := t.flags.Last(name).Value; net.ParseIP(address) != nil {
			t.set(name, net.JoinHostPort(address, port))
		}
	}
}

// mountPod shows a component what its pod has mounted, with the extra mounts of the config in place of those that it has now.
func (t *trial) mountPod(component rke2.Component, node *rke2.Snapshot) {
	t.mounts = node.ManifestOf(component.Name).OwnMounts()
	for _, item := range node.Config.Given(component.MountKey()) {
		if mount, ok := node.Version.ParseMount(item); ok {
			t.mounts = append(t.mounts, mount)
		}
	}
}

// mountNamedFiles does as RKE2 does for a pod: it mounts each file that a flag names, and those that a kubeconfig names.
func (t *trial) mountNamedFiles() {
	for _, flag := range t.flags {
		if t.mountFile(flag.Value) && strings.HasSuffix(flag.Value, ".kubeconfig") {
			t.mountFilesNamedIn(flag.Value)
		}
	}
}

func (t *trial) mountFilesNamedIn(path string) {
	doc, _ := yamldoc.Parse(path, t.tree.Read(path).Data)
	for _, leaf := range leaves(doc.Node, "") {
		t.mountFile(leaf.value)
	}
}

// mountFile reports whether a text is the path of a plain file, and if so has the sandbox show that.
func (t *trial) mountFile(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	if file := t.tree.Stat(path); file.Err != nil || !file.Mode.IsRegular() {
		return false
	}
	_, isWritten := t.files[path]
	if !isWritten && !slices.ContainsFunc(t.mounts, func(mount rke2.Mount) bool { return mount.Pod == path }) {
		t.mounts = append(slices.Clip(t.mounts), rke2.Mount{Host: path, Pod: path})
	}
	return true
}

// environment has the extra variables that steer the component itself. Others may be secrets, and any user can read a unit's variables.
func environment(component rke2.Component, config rke2.Config) []string {
	env := []string{"HOME=/tmp"}
	for _, pair := range config.Texts(component.EnvKey()) {
		if strings.HasPrefix(pair, "GODEBUG=") || strings.HasPrefix(pair, "KUBE_FEATURE_") {
			env = append(env, secret.Mask(pair))
		}
	}
	return env
}
