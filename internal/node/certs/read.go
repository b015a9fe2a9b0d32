package certs

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"path/filepath"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// entry is a file that RKE2 uses, by its path below the data folder.
type entry struct {
	name    Name
	path    string
	isCA    bool
	renewal Renewal
}

// entriesOf lists only what the node's role and release use. Others stay on the disk, and are never renewed: the servers'
// client-kube-proxy and client-rke2-controller, and all of a server's on a node that has become a worker.
func entriesOf(node *rke2.Snapshot) []entry {
	var entries []entry
	add := func(folder string, isCA bool, renewal Renewal, stems ...string) {
		for _, stem := range stems {
			entries = append(entries, entry{Name(strings.ReplaceAll(stem, "/", "-")), folder + stem + ".crt", isCA, renewal})
		}
	}
	const agent, server, authority, leaf = "agent/", "server/tls/", true, false

	add(agent, leaf, AtEveryStart, "client-kubelet", string(Kubelet))
	ofAgent := AtEveryStart
	if !node.Version.Has(rke2.IssuesAgentCertificates) {
		ofAgent = NearExpiry // They are copies of a server's.
	}
	add(agent, leaf, ofAgent, "client-kube-proxy", "client-rke2-controller")
	if node.Role == rke2.Worker {
		add(agent, authority, Never, string(ServerCA), "client-ca")
		return entries
	}

	add(server, authority, Never, string(ServerCA), "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca")
	add(server, leaf, NearExpiry, string(Admin), string(APIServer), "client-supervisor", "client-controller", "client-scheduler",
		"client-kube-apiserver", "client-auth-proxy", "client-rke2-cloud-controller", "etcd/client", "etcd/peer-server-client")
	if node.Role.HasEtcd() {
		add(server, leaf, NearExpiry, "etcd/server-client")
	}
	entries = append(entries, entry{Supervisor, server + "dynamic-cert.json", leaf, NearExpiry})
	return append(entries, servingEntries(node)...)
}

// servingEntries are those of the scheduler and the controller manager. On older releases each makes its own if it is given a
// folder, as Rancher does, and no start renews that.
func servingEntries(node *rke2.Snapshot) (entries []entry) {
	renewal := Never
	if node.Version.Has(rke2.RenewsEarly) {
		renewal = NearExpiry
	}
	for _, program := range []rke2.Program{rke2.Scheduler, rke2.ControllerManager} {
		path := filepath.Join("server/tls", string(program), string(program)+".crt")
		flags, file := node.ManifestOf(program).Flags, node.Base.DataPath(path)
		if flags.Last("tls-cert-file").Value == file || filepath.Clean(flags.Last("cert-dir").Value) == filepath.Dir(file) {
			entries = append(entries, entry{name: Name(program), path: path, renewal: renewal})
		}
	}
	return entries
}

// GivenTo lists the leaves that a static pod is given.
func GivenTo(pod rke2.Program) []Name {
	return map[rke2.Program][]Name{
		rke2.KubeAPIServer:     {APIServer, "client-kube-apiserver", "client-auth-proxy", "etcd-client"},
		rke2.Etcd:              {"etcd-server-client", "etcd-peer-server-client"},
		rke2.Scheduler:         {"client-scheduler", Name(rke2.Scheduler)},
		rke2.ControllerManager: {"client-controller", Name(rke2.ControllerManager)},
		rke2.KubeProxy:         {"client-kube-proxy"},
	}[pod]
}

// Folders are those in which a node's certificates change.
func Folders(node *rke2.Snapshot) []string {
	return []string{node.Base.DataPath("server/tls"), node.Base.DataPath("server/tls/etcd")}
}

// Window is how near its end a leaf has to be for a start to renew it. An unknown release gets the shorter, which all releases honour.
func Window(version rke2.Version) time.Duration {
	const day = 24 * time.Hour
	if version.Known() && version.Has(rke2.RenewsEarly) {
		return 120 * day
	}
	return 90 * day
}

// Read reads the files past the snapshot, so that they never count among the operator's inputs.
func Read(node *rke2.Snapshot, files hostfs.Reader) Set {
	set := Set{window: Window(node.Version)}
	for _, entry := range entriesOf(node) {
		file := files.Read(node.Base.DataPath(entry.path))
		if file.Err != nil {
			continue // RKE2 makes one that is missing.
		}
		parsed := firstIn(file)
		if parsed == nil {
			if entry.name != Supervisor && strings.HasPrefix(entry.path, "server/") {
				set.Damaged = append(set.Damaged, file.Path)
			}
			continue
		}
		if entry.name == ServerCA {
			set.serverCA = parsed
		}
		one := Certificate{Name: entry.name, File: file.Path, IsCA: entry.isCA, Expires: parsed.NotAfter, Renewal: entry.renewal}
		one.Due = one.Expires.Add(-set.window)
		set.All = append(set.All, one)
	}
	set.sort()
	return set
}

// firstIn returns the certificate that a file is for, or nil. Its issuers follow it. The supervisor keeps its own as a Secret.
func firstIn(file hostfs.File) *x509.Certificate {
	data := file.Data
	if filepath.Ext(file.Path) == ".json" {
		var secret struct{ Data map[string][]byte }
		_ = json.Unmarshal(data, &secret) // Then there is no certificate.
		data = secret.Data["tls.crt"]
	}
	block, _ := pem.Decode(data)
	if block == nil {
		return nil
	}
	parsed, _ := x509.ParseCertificate(block.Bytes)
	return parsed
}
