package rke2

import (
	"cmp"
	"net"
	"path/filepath"
	"slices"
)

// Program names something that a start of RKE2 depends on. A static pod and its manifest have their program's name.
type Program string

// The programs.
const (
	Supervisor             Program = "rke2"
	Kubelet                Program = "kubelet"
	Etcd                   Program = "etcd"
	KubeAPIServer          Program = "kube-apiserver"
	ControllerManager      Program = "kube-controller-manager"
	Scheduler              Program = "kube-scheduler"
	KubeProxy              Program = "kube-proxy"
	CloudControllerManager Program = "cloud-controller-manager"
)

// Component is a program that RKE2 configures and starts.
type Component struct {
	Name  Program
	Title string // as it stands inside a sentence
	// ArgKey is the key of RKE2's config that gives it flags, and DisableKey the one that turns it off.
	ArgKey, DisableKey string
	// Auxiliary components can be down while the API server and the kubelet work.
	Auxiliary bool
	// IsStaticPod is set if the component has a manifest.
	IsStaticPod bool
	// Health is where the kubelet or an auxiliary component answers, if it has these flags.
	Health func(Flags) Endpoint

	roles []Role
}

// Endpoint is where a component answers /healthz. It has no Port if that is turned off, or is not known.
type Endpoint struct {
	Scheme string
	Hosts  []string // it listens on one of them
	Port   string
}

// Components lists them all.
func Components() []Component {
	everywhere := []Role{Server, ControlPlane, EtcdOnly, Worker}
	withAPIServer := []Role{Server, ControlPlane}
	return []Component{
		{Name: Kubelet, Title: "the kubelet", ArgKey: KeyKubeletArg, roles: everywhere, Health: kubeletHealth},
		{Name: Etcd, Title: "etcd", ArgKey: KeyEtcdArg, DisableKey: "disable-etcd", IsStaticPod: true, roles: []Role{Server, EtcdOnly}},
		{Name: KubeAPIServer, Title: "the API server", ArgKey: KeyAPIServerArg, DisableKey: "disable-apiserver", IsStaticPod: true, roles: withAPIServer},
		{
			Name: ControllerManager, Title: "the controller manager", ArgKey: "kube-controller-manager-arg", DisableKey: "disable-controller-manager",
			Auxiliary: true, IsStaticPod: true, roles: withAPIServer, Health: secureHealth("10257"),
		},
		{
			Name: Scheduler, Title: "the scheduler", ArgKey: "kube-scheduler-arg", DisableKey: "disable-scheduler",
			Auxiliary: true, IsStaticPod: true, roles: withAPIServer, Health: secureHealth("10259"),
		},
		{
			Name: KubeProxy, Title: "kube-proxy", ArgKey: "kube-proxy-arg", DisableKey: "disable-kube-proxy",
			Auxiliary: true, IsStaticPod: true, roles: everywhere, Health: proxyHealth,
		},
		// It has no roles, since whether it runs depends on the cloud provider too. Only its manifest is watched.
		{Name: CloudControllerManager, Title: "the cloud controller manager", ArgKey: "kube-cloud-controller-manager-arg", IsStaticPod: true},
	}
}

// ComponentNamed returns a component, or the zero Component.
func ComponentNamed(name Program) Component {
	for _, component := range Components() {
		if component.Name == name {
			return component
		}
	}
	return Component{}
}

// ComponentWithArgs returns the component that a key gives its flags, or the zero Component.
func ComponentWithArgs(key string) Component {
	for _, component := range Components() {
		if component.ArgKey == key {
			return component
		}
	}
	return Component{}
}

// ComponentOfKey returns the one component that a key gives flags, mounts, variables or an image, or the zero Component.
func ComponentOfKey(key string) Component {
	for _, component := range Components() {
		if slices.Contains([]string{component.ArgKey, component.MountKey(), component.EnvKey(), string(component.Name) + "-image"}, key) {
			return component
		}
	}
	return Component{}
}

// StaticPods lists the components that have a manifest.
func StaticPods() []Component {
	return slices.DeleteFunc(Components(), func(component Component) bool { return !component.IsStaticPod })
}

// MountKey is the key of RKE2's config that gives a static pod more mounts.
func (c Component) MountKey() string { return string(c.Name) + "-extra-mount" }

// EnvKey is the key that gives it more environment variables.
func (c Component) EnvKey() string { return string(c.Name) + "-extra-env" }

// Components lists those that the node's role and config ask for.
func (s *Snapshot) Components() []Component {
	return slices.DeleteFunc(Components(), func(component Component) bool {
		// A worker ignores these keys, and does as the servers say.
		isDisabled := s.Role != Worker && s.Config.On(component.DisableKey)
		return isDisabled || !slices.Contains(component.roles, s.Role)
	})
}

// Runs reports whether a program is among the node's Components.
func (s *Snapshot) Runs(name Program) bool {
	return slices.ContainsFunc(s.Components(), func(component Component) bool { return component.Name == name })
}

// Reads reports whether a key has any effect on the node.
func (s *Snapshot) Reads(key string) bool {
	component := ComponentOfKey(key)
	isOfAbsentComponent := len(component.roles) > 0 && !s.Runs(component.Name)
	return s.Role.Uses(key) && !isOfAbsentComponent
}

// IsTurnedOffByServers is for the kube-proxy of a node that has no API server. It goes by the lack of
// a manifest, which is all that the disk shows. The proof also asks the servers.
func (s *Snapshot) IsTurnedOffByServers(component Component) bool {
	return component.Auxiliary && !s.Role.HasAPIServer() && !s.ManifestOf(component.Name).Exists()
}

// ItemsOf returns the items of a component's ArgKey that RKE2 passes on to it as flags.
func (s *Snapshot) ItemsOf(component Component) Flags {
	if component.Name == Kubelet {
		return s.Kubelet().Flags
	}
	return s.Config.Flags(component.ArgKey)
}

// ManifestPath is where RKE2 writes a component's static pod.
func (c Config) ManifestPath(name Program) string {
	return filepath.Join(c.ManifestDir(), string(name)+".yaml")
}

// ManifestOf reads a component's manifest.
func (s *Snapshot) ManifestOf(name Program) Manifest {
	return ParseManifest(s.Files.Read(s.Base.ManifestPath(name)))
}

func endpoint(scheme, address, port string) Endpoint {
	if port == "0" {
		return Endpoint{}
	}
	if host := boundHost(address); host != "" {
		return Endpoint{scheme, []string{host}, port}
	}
	return Endpoint{scheme, Loopbacks(), port}
}

func kubeletHealth(flags Flags) Endpoint {
	return endpoint("http", flags.Last("healthz-bind-address").Value, cmp.Or(flags.Last("healthz-port").Value, "10248"))
}

func secureHealth(usualPort string) func(Flags) Endpoint {
	return func(flags Flags) Endpoint {
		return endpoint("https", flags.Last("bind-address").Value, cmp.Or(flags.Last("secure-port").Value, usualPort))
	}
}

func proxyHealth(flags Flags) Endpoint {
	bound := flags.Last("healthz-bind-address")
	isTurnedOff := bound.Name != "" && bound.Value == ""
	if isTurnedOff || flags.Has("config") { // kube-proxy ignores its flags once it has a config file
		return Endpoint{}
	}
	if host, port, err := net.SplitHostPort(bound.Value); err == nil {
		return endpoint("http", host, port)
	}
	return endpoint("http", bound.Value, cmp.Or(flags.Last("healthz-port").Value, "10256"))
}
