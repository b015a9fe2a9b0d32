// Package cost estimates what a restart of RKE2 costs on one node, and says what would lessen that.
// The estimates go by sizes on the disk, at rates that are rules of thumb.
package cost

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	mebibyte = 1 << 20
	// These are bytes a second. A compressed archive holds about four times its size.
	compressedImportRate = 10 * mebibyte
	plainImportRate      = 40 * mebibyte
	// A defragmentation has been reported to take over 30 s at 8 GB.
	defragmentationRate = 250 * mebibyte

	// serverStart is the time from the end of the old API server until the new one serves.
	serverStart = 5 * time.Second
	// sandboxRemoval is how long after its start RKE2 removes the old API server, whether or not the kubelet runs by then.
	sandboxRemoval = 20 * time.Second
	// worthSaying is the least that an import or a defragmentation must take to be named.
	worthSaying = 3 * time.Second
	// longOutage is the least that counts as minutes.
	longOutage = time.Minute
)

// Cause names one kind of cost. The names are in JSON, and are promised.
type Cause string

// The causes.
const (
	APIServer       Cause = "api-server"
	Import          Cause = "image-import"
	Defragmentation Cause = "etcd-defragmentation"
	Supervisor      Cause = "supervisor"
)

// Item is one thing that a restart costs.
type Item struct {
	Cause  Cause  `json:"cause"`
	Detail string `json:"detail"`
	// Lessen is what would lessen it, if anything would.
	Lessen string `json:"lessen,omitempty"`
}

func (i Item) String() string {
	if i.Lessen == "" {
		return i.Detail
	}
	return i.Detail + "; to lessen that, " + i.Lessen
}

// Estimate is what a restart is likely to cost.
type Estimate struct {
	// OutageSeconds is how long this node's API server is likely to be away or stalled.
	OutageSeconds int `json:"apiOutageSeconds"`
	// OnlyServer says that the cluster has no other API server.
	OnlyServer bool   `json:"onlyServer"`
	Items      []Item `json:"items"`
}

// Restart is what an estimate depends on, besides the node.
type Restart struct {
	// ReplacesAPIServer says that the API server's manifest would change.
	ReplacesAPIServer bool
	// Webhooks are those of the cluster that fail closed, and that the API server reaches through a Service.
	Webhooks []string
}

// Of estimates a restart of a running node.
func Of(node *observe.Node, restart Restart) Estimate {
	importing, importItem := imports(node.Machine)
	stall, stallItem := defragmentation(node.Machine)

	estimate := Estimate{Items: []Item{}}
	if node.Role.HasAPIServer() {
		outage := stall
		if restart.ReplacesAPIServer {
			// The import and the defragmentation run side by side, and the new API server waits for both.
			outage = max(stall, importing-sandboxRemoval) + serverStart
		}
		estimate.OutageSeconds = int(outage.Seconds())
		estimate.OnlyServer = isOnlyServer(node)
		estimate.Items = append(estimate.Items, estimate.apiServerItem(restart))
	}
	if importing >= worthSaying {
		estimate.Items = append(estimate.Items, importItem)
	}
	if stall >= worthSaying {
		estimate.Items = append(estimate.Items, stallItem)
	}
	if TunnelsThroughSupervisor(node.Snapshot) && len(restart.Webhooks) > 0 {
		estimate.Items = append(estimate.Items, webhookItem(restart.Webhooks))
	}
	return estimate
}

func (e Estimate) outage() time.Duration { return time.Duration(e.OutageSeconds) * time.Second }

// StopsClusterForMinutes reports whether the cluster would have no API for a minute or more.
func (e Estimate) StopsClusterForMinutes() bool { return e.OnlyServer && e.outage() >= longOutage }

// Outage says in words how long the API server is likely to be away, such as "about 3 minutes".
func (e Estimate) Outage() string { return roughly(e.outage()) }

func isOnlyServer(node *observe.Node) bool {
	if node.Cluster == nil {
		return len(node.State.Peers) == 0
	}
	return !slices.ContainsFunc(node.Cluster.Peers(), func(peer kube.Node) bool { return peer.APIServer })
}

func (e Estimate) apiServerItem(restart Restart) Item {
	item := Item{Cause: APIServer}
	switch {
	case !restart.ReplacesAPIServer:
		item.Detail = "the API server's settings stay the same, so it is likely to keep running"
	case e.OnlyServer:
		item.Detail = "the cluster has no API for " + e.Outage() + ", since this is its only server; pods keep running"
	default:
		item.Detail = "this node's API server is away for " + e.Outage() + ", while the other servers serve"
	}
	return item
}

func imports(node observe.Machine) (time.Duration, Item) {
	var size int64
	var took time.Duration
	for _, archive := range node.NextImports(node.FS) {
		size += archive.Size
		took += importTime(archive)
	}
	item := Item{
		Cause: Import,
		Detail: fmt.Sprintf("RKE2 imports %s of images from %s before it starts the kubelet, which takes %s, and again in a rollback",
			sizeInWords(size), node.Base.ImagesDir(), roughly(took)),
	}
	cache := node.Base.ImageCache()
	switch {
	case !node.Version.Has(rke2.CachesImports):
		item.Lessen = "upgrade to a release with the image cache: v1.30.13, v1.31.9, v1.32.5, v1.33.1 or later"
	case node.FS.Stat(cache).Missing():
		item.Lessen = "run `touch " + cache + "`; RKE2 then imports each archive once more, and skips it at later starts"
	default:
		item.Detail = fmt.Sprintf("RKE2 imports %s of images from %s before it starts the kubelet, which takes %s; later starts skip them",
			sizeInWords(size), node.Base.ImagesDir(), roughly(took))
	}
	return took, item
}

func importTime(archive hostfs.File) time.Duration {
	if strings.HasSuffix(archive.Path, ".tar") {
		return timeFor(archive.Size, plainImportRate)
	}
	return timeFor(archive.Size, compressedImportRate)
}

func defragmentation(node observe.Machine) (time.Duration, Item) {
	if !node.Role.HasEtcd() || !node.Version.Has(rke2.DefragmentsAtStart) {
		return 0, Item{}
	}
	size := node.FS.Stat(node.Base.DataPath("server/db/etcd/member/snap/db")).Size
	took := timeFor(size, defragmentationRate)
	return took, Item{
		Cause: Defragmentation,
		Detail: fmt.Sprintf("RKE2 defragments this node's etcd database of %s, which stalls the member and its API server for %s",
			sizeInWords(size), roughly(took)),
		Lessen: "delete objects that the cluster no longer needs, such as old Events and Jobs",
	}
}

// TunnelsThroughSupervisor reports whether the API server reaches Services and kubelets through RKE2's own process.
func TunnelsThroughSupervisor(node *rke2.Snapshot) bool {
	return node.Role.HasAPIServer() && node.Manifest.Flags.Has("egress-selector-config-file")
}

func webhookItem(webhooks []string) Item {
	return Item{
		Cause: Supervisor,
		Detail: "until RKE2 is back, this server refuses the writes that these webhooks judge, since it reaches them through RKE2: " +
			finding.Some(webhooks),
		Lessen: "set `egress-selector-mode: disabled` on all servers, if they can reach every pod and node directly",
	}
}

func timeFor(size, bytesPerSecond int64) time.Duration {
	return time.Duration(size/bytesPerSecond) * time.Second
}

func roughly(span time.Duration) string {
	switch {
	case span < 10*time.Second:
		return "a few seconds"
	case span < 90*time.Second:
		return fmt.Sprintf("about %.0f seconds", span.Round(10*time.Second).Seconds())
	}
	return fmt.Sprintf("about %.0f minutes", span.Round(time.Minute).Minutes())
}

func sizeInWords(size int64) string {
	const gibibyte = 1 << 30
	if size < gibibyte {
		return fmt.Sprintf("%d MiB", size/mebibyte)
	}
	return fmt.Sprintf("%.1f GiB", float64(size)/gibibyte)
}
