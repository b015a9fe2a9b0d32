// Package rke2 models a node as RKE2 sees it: its config, with the file and
// line of every value, and the API server that RKE2 makes of that.
package rke2

import (
	"bytes"
	"cmp"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// Role is what a node does in its cluster.
type Role string

// The roles.
const (
	Server       Role = "server"
	ControlPlane Role = "control-plane" // an API server, with its datastore elsewhere
	EtcdOnly     Role = "etcd"
	Worker       Role = "worker"
)

// HasAPIServer reports whether admission settings matter on the node.
func (r Role) HasAPIServer() bool { return r == Server || r == ControlPlane }

// HasEtcd reports whether the node is a member of etcd.
func (r Role) HasEtcd() bool { return r == Server || r == EtcdOnly }

// Snapshot is a node at one moment. Nothing in it changes once it is read.
type Snapshot struct {
	Files    *hostfs.View
	Unit     Unit
	Role     Role
	Version  Version  // the release that the next start would run
	Config   Config   // as it is on the disk
	Base     Config   // as it would be without the steward's block
	Manifest Manifest // of the API server that runs

	machine   *Machine // nil for a tree of files
	givenName string
}

// Hints are what the files alone cannot tell.
type Hints struct {
	// Unit is the one that is active, if any is.
	Unit string
	// NodeName, if set, is taken for the name of the Node.
	NodeName string
	// Version asks an rke2 binary for its release. It may return an unknown one.
	Version func(binary string) Version
	// Earlier, if set, is another snapshot of the node. Files that are the same in it are not parsed again.
	Earlier *Parsed
	// Machine is set for a live node.
	Machine *Machine
}

// Read takes a snapshot of a tree.
func Read(files *hostfs.View, hints Hints) *Snapshot {
	s := &Snapshot{Files: files, Unit: readUnit(files, cmp.Or(hints.Unit, unitOf(files))), machine: hints.Machine, givenName: hints.NodeName}
	path := s.Unit.configPath()
	earlier := cmp.Or(hints.Earlier, &Parsed{})
	found, problems := findSources(files, path)
	sources, bases := make([]Source, len(found)), make([]Source, len(found))
	for i, file := range found {
		sources[i], bases[i] = earlier.sourceOf(file)
	}
	provisional := merge(path, sources, problems, s.Unit, Version{}) // the data folder, which holds signs of the release

	s.Manifest = earlier.manifestOf(files.Read(provisional.ManifestPath(KubeAPIServer)))
	if hints.Version != nil {
		s.Version = hints.Version(s.Unit.Binary)
	}
	s.Version = cmp.Or(s.Version, s.Manifest.Version, unpackedVersion(files, provisional))

	s.Config = merge(path, sources, problems, s.Unit, s.Version)
	s.Base = merge(path, bases, problems, s.Unit, s.Version)
	s.Role = roleOf(s.Unit, s.Base)
	return s
}

// With returns the node as it would be after the edits.
func (s *Snapshot) With(edits ...hostfs.Edit) *Snapshot {
	if len(edits) == 0 {
		return s
	}
	return Read(s.Files.With(edits...), Hints{
		Unit:     s.Unit.Name,
		NodeName: s.givenName,
		Version:  func(string) Version { return s.Version },
		Earlier:  s.Parsed(),
		Machine:  s.machine,
	})
}

// unpackedVersion reads the release from <data>/bin, a link to data/<release>-<hash>/bin.
func unpackedVersion(files *hostfs.View, config Config) Version {
	version, _ := ParseVersion(filepath.Base(filepath.Dir(files.Stat(config.DataPath("bin")).Target)))
	return version
}

// RunningVersion is the release that RKE2 last started as, as far as its files tell.
func (s *Snapshot) RunningVersion() Version {
	if s.Manifest.Version.Known() {
		return s.Manifest.Version
	}
	return cmp.Or(s.ManifestOf(KubeProxy).Version, unpackedVersion(s.Files, s.Base))
}

func roleOf(unit Unit, config Config) Role {
	switch {
	case unit.Name == AgentUnit:
		return Worker
	case config.On("disable-apiserver"):
		return EtcdOnly
	case config.On("disable-etcd") || config.Text("datastore-endpoint") != "":
		return ControlPlane
	}
	return Server
}

// HasStarted reports whether RKE2 has ever run on the node.
func (s *Snapshot) HasStarted() bool {
	return s.Manifest.Exists() || s.Files.Exists(s.Base.DataPath("agent/kubelet.kubeconfig")) || s.Files.Exists(s.Base.DataPath("server/db/etcd"))
}

// Parsed is what has been made of a snapshot's config files and manifest.
type Parsed struct {
	sources, bases []Source
	manifest       Manifest
	manifestFile   hostfs.File
}

// Parsed returns what another snapshot of the node can use again.
func (s *Snapshot) Parsed() *Parsed {
	return &Parsed{s.Config.Sources, s.Base.Sources, s.Manifest, s.Files.Read(s.Manifest.Path)}
}

// sourceOf returns a config file with the steward's block, and without it.
func (p *Parsed) sourceOf(file hostfs.File) (whole, base Source) {
	for i, known := range p.sources {
		if file.Err == nil && known.Err == nil && known.Path == file.Path && bytes.Equal(known.Data, file.Data) {
			whole, base = known, p.bases[i]
			whole.File, base.File = file, file
			return whole, base
		}
	}
	whole = readSource(file)
	return whole, whole.withoutBlock()
}

func (p *Parsed) manifestOf(file hostfs.File) Manifest {
	known := p.manifestFile
	if known.Path == file.Path && known.Modified.Equal(file.Modified) && bytes.Equal(known.Data, file.Data) {
		return p.manifest
	}
	return ParseManifest(file)
}
