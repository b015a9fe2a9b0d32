package plan

import (
	"fmt"
	"regexp"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// risksOfMoveToCIS are for a node that has run without the profile. The checks find what the host lacks, and the preview what Pod Security would refuse.
func (p *Plan) risksOfMoveToCIS(node observe.Machine, before rke2.Config) (found finding.List) {
	after := p.After.Config
	if before.CIS() || !after.CIS() {
		return nil
	}
	profile := after.Value(rke2.KeyProfile)
	if after.Ours(profile.Place) {
		profile.Place = p.partAt(profile.Place).Origin
	}
	if profile.File == "" {
		return nil // The profile is that of the revision in force, which RKE2 was only started without.
	}

	if node.Role.HasAPIServer() {
		found.Add(
			finding.CannotBeUndone.At(profile.Place, "profile %s has RKE2 add NetworkPolicies to default, kube-public and kube-system", profile.Text).
				So("Their pods then take traffic only from their own namespace, except for DNS, ingress, metrics-server and the snapshot webhook. "+
					"The first server does this to the whole cluster, and no rollback undoes it.").
				Do("allow other traffic with NetworkPolicies of your own first, or spare a namespace with the annotation np.rke2.io"),
			finding.CannotBeUndone.At(profile.Place, "profile %s has RKE2 turn off the token of the service account default in its namespaces", profile.Text).
				So("New pods in default, kube-public, kube-system and kube-node-lease that use it cannot reach the API. No rollback undoes it.").
				Do("give such pods a service account of their own first"))
	}
	if node.Role.HasEtcd() && before.Text(rke2.KeyProfile) == "" {
		found.Add(etcdUserFindings(node, profile)...)
	}
	return found
}

// strictUmask matches a process's status if others cannot enter the folders that the process makes.
var strictUmask = regexp.MustCompile(`(?m)^Umask:\s+(\d{3}[1357])$`)

// etcdUserFindings are about the first start at which etcd does not run as root.
func etcdUserFindings(node observe.Machine, profile rke2.Value) (found finding.List) {
	status := node.FS.Read(fmt.Sprintf("/proc/%d/status", node.Service.PID))
	if umask := strictUmask.FindSubmatch(status.Data); umask != nil {
		found.Add(finding.HostPrerequisite.At(profile.Place, "profile %s runs etcd as its own user, and RKE2's umask is %s", profile.Text, umask[1]).
			So("etcd could not reach its data.").Do("give %s UMask=0022, and load that with `rke2-steward restart` first", node.Unit.Name))
	}
	firstStart := finding.HostPrerequisite.At(profile.Place, "profile %s hands etcd's data from root to the user etcd", profile.Text).As(finding.Info).
		So("The old member may write a file as root in that moment. etcd then exits, and the change is rolled back.").
		Do("take a snapshot first; after such a rollback, run `rke2-steward apply --retry`")
	if node.Base.Text(rke2.KeyDataDir) != "" {
		firstStart = firstStart.As(finding.Warning).
			So("Under a data-dir of your own, etcd has been known to be denied its data. The change is then rolled back.").
			Do("take a snapshot first, and see that the user etcd may enter each folder down to %s", node.Base.DataPath("server/db"))
	}
	found.Add(firstStart)
	return found
}
