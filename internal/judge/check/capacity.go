package check

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// These rules compare a setting with the size of the node. A tree that does not show the size draws no finding.

// overReserved finds reservations for which the kubelet exits, since they leave less than nothing.
func (c *checker) overReserved(settings kubeletValues) {
	for _, name := range []string{"cpu", "memory"} {
		var reserved resource.Quantity
		var place finding.Place
		for _, flag := range []string{"kube-reserved", "system-reserved"} {
			if amount, value := settings.amountOf(flag, name); !amount.IsZero() {
				reserved.Add(amount)
				place = value.Place
			}
		}
		isReplaced := name == "cpu" && settings.last("reserved-cpus").Text != ""
		if reserved.IsZero() || isReplaced {
			continue
		}
		if capacity := c.capacityOf(name); !capacity.IsZero() && reserved.Cmp(capacity) > 0 {
			c.found.Add(finding.SettingsConflict.At(place, "the kubelet would reserve %s=%s, and this node has %s", name, reserved.String(), capacity.String()).
				So(kubeletExits).Do("reserve less, and check the unit, as in cpu=500m or memory=512Mi"))
		}
	}
}

// amountOf returns what the strongest source of a map gives a key, and that source.
func (k kubeletValues) amountOf(flag, key string) (resource.Quantity, rke2.Value) {
	for _, value := range slices.Backward(k[flag]) {
		for pair := range strings.SplitSeq(value.Text, ",") {
			if text, isOfKey := strings.CutPrefix(strings.TrimSpace(pair), key+"="); isOfKey {
				amount, _ := resource.ParseQuantity(strings.TrimSpace(text)) // Another rule reports what is no quantity.
				return amount, value
			}
		}
	}
	return resource.Quantity{}, rke2.Value{}
}

var processorLine = regexp.MustCompile(`(?m)^processor\s*:`)

// capacityOf is zero if it is not known.
func (c *checker) capacityOf(name string) resource.Quantity {
	if name == "cpu" {
		processors := processorLine.FindAll(c.Node.Files.Head("/proc/cpuinfo", hostfs.MaxFileSize), -1)
		return *resource.NewQuantity(int64(len(processors)), resource.DecimalSI)
	}
	memory := hostfs.MemoryOf(c.Node.Files.Head(hostfs.MemoryFile, hostfs.MaxFileSize))
	return *resource.NewQuantity(memory.Total, resource.BinarySI)
}

// etcdQuota finds a quota that the database has all but reached.
func (c *checker) etcdQuota() {
	const mebibyte = 1 << 20
	// Between two compactions even an idle cluster's database grows by this much.
	const leastRoom = 16 * mebibyte
	setting := c.config.EtcdSettings().Get("quota-backend-bytes")
	quota, _ := setting.Value().(int)
	size := c.Node.Files.Stat(c.config.DataPath("server/db/etcd/member/snap/db")).Size
	if c.Node.Role.HasEtcd() && quota > 0 && size > 0 && int64(quota) < size+leastRoom {
		c.found.Add(finding.SettingsConflict.At(setting.Place, "quota-backend-bytes is %d, and etcd's database has %d bytes already", quota, size).
			So("etcd would start, and soon refuse every write in the whole cluster.").Do("write a larger number of bytes, such as 8589934592 for 8 GiB"))
	}
}
