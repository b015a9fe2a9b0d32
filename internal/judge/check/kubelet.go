package check

import (
	"cmp"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// kubeletSettings are the rules by flag. kubeletFields turns the fields of a config file into such flags.
// Most are for what the kubelet finds only late in its start, where no rehearsal gets.
var kubeletSettings = map[string]valueRule{
	"allowed-unsafe-sysctls":     hasForm(namespacedSysctl),
	"authorization-mode":         hasForm(kubeletAuthorization),
	"cgroup-driver":              hasForm(choice("a cgroup driver", "cgroupfs", "systemd")),
	"cloud-provider":             (*checker).cloudProvider,
	"cluster-dns":                hasForm(ipAddress.list()),
	"container-log-max-files":    hasForm(between(2, math.MaxInt32)),
	"container-log-max-size":     hasForm(quantity),
	"cpu-manager-policy":         hasForm(choice("a policy of the CPU manager", "none", "static")),
	"enforce-node-allocatable":   hasForm(choice("something to enforce", "none", "pods", "kube-reserved", "system-reserved", "kube-reserved-compressible", "system-reserved-compressible").list()),
	"event-burst":                hasForm(notNegative),
	"event-qps":                  hasForm(notNegative),
	"hairpin-mode":               hasForm(choice("a hairpin mode", "hairpin-veth", "none", "promiscuous-bridge")),
	"healthz-port":               hasForm(between(0, math.MaxUint16)),
	"image-gc-high-threshold":    hasForm(between(0, 100)),
	"image-gc-low-threshold":     hasForm(between(0, 100)),
	"kube-api-burst":             hasForm(notNegative),
	"kube-api-qps":               hasForm(notNegative),
	"max-pods":                   hasForm(notNegative),
	"memory-manager-policy":      hasForm(choice("a policy of the memory manager", "None", "Static")),
	"node-ip":                    hasForm(ipAddress.list()),
	"oom-score-adj":              hasForm(between(-1000, 1000)),
	"port":                       hasForm(between(1, math.MaxUint16)),
	"read-only-port":             hasForm(between(0, math.MaxUint16)),
	"registry-burst":             hasForm(notNegative),
	"registry-qps":               hasForm(notNegative),
	"reserved-cpus":              hasForm(form{name: "a set of CPUs", example: "one such as 0-3,8", fits: isCPUSet}),
	"topology-manager-scope":     hasForm(choice("a scope of the topology manager", "container", "pod")),
	"tls-cipher-suites":          hasForm(tlsCiphers),
	"tls-min-version":            hasForm(flagForms["tls-min-version"]),
	"topology-manager-policy":    hasForm(choice("a policy of the topology manager", "none", "best-effort", "restricted", "single-numa-node")),
	"eviction-hard":              hasPairs("<", evictionSignal, threshold),
	"eviction-soft":              hasPairs("<", evictionSignal, threshold),
	"eviction-soft-grace-period": hasPairs("=", evictionSignal, timeSpan),
	"eviction-minimum-reclaim":   hasPairs("=", evictionSignal, reclaim),
	"kube-reserved":              hasPairs("=", reservable, quantity),
	"system-reserved":            hasPairs("=", reservable, quantity),
	"node-labels":                (*checker).labels,
	"register-with-taints":       (*checker).taints,
	"resolv-conf":                (*checker).resolverFile,
}

var (
	notNegative    = between(0, math.MaxInt32)
	reservable     = choice("something that can be reserved", "cpu", "memory", "ephemeral-storage", "pid")
	evictionSignal = choice("an eviction signal", "memory.available", "allocatableMemory.available", "pid.available",
		"nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree")
	reclaim   = form{name: "a quantity or a percentage", example: "one such as 500Mi or 10%", fits: func(text string) bool { return isAmount(text) || isPercentage(text) }}
	threshold = form{name: "a quantity above 0 or a percentage", example: "one such as 500Mi or 10%", fits: func(text string) bool {
		return isAmount(text) && strings.ContainsAny(text, "123456789") || isPercentage(text)
	}}
	namespacedSysctl = form{
		name: "a sysctl that a pod can have by itself", example: "one below net., kernel.shm, kernel.msg, kernel.sem or fs.mqueue.", isList: true,
		fits: regexp.MustCompile(`^"?(net[./]|kernel[./](shm|msg|sem)|fs[./]mqueue[./]|user[./]|kernel[./](domain|host)name)`).MatchString,
	}
)

var kubeletAuthorization = choice("a mode of authorization", "AlwaysAllow", "Webhook")

var hugeNumber = regexp.MustCompile(`\d{6}`)

// isCPUSet keeps the parser from a range of billions, which it would list one by one.
func isCPUSet(text string) bool { return !hugeNumber.MatchString(text) && parses(cpuset.Parse)(text) }

func isPercentage(text string) bool {
	number, hasSign := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(number, 32)
	return hasSign && err == nil && 0 <= percent && percent <= 100
}

func hasForm(known form) valueRule {
	return func(c *checker, name string, value rke2.Value) {
		if value.Text != "" {
			c.judge(known, name, value, kubeletExits)
		}
	}
}

// hasPairs is the rule for a map, such as cpu=1,memory=1Gi.
func hasPairs(separator string, keys, values form) valueRule {
	return func(c *checker, name string, value rke2.Value) {
		for pair := range strings.SplitSeq(value.Text, ",") {
			key, text, isPair := strings.Cut(pair, separator)
			part := func(text string) rke2.Value { return rke2.Value{Text: strings.TrimSpace(text), Place: value.Place} }
			switch {
			case pair == "":
			case !isPair:
				c.found.Add(finding.InvalidValue.At(value.Place, "a part of %s has no %s", name, separator).So(kubeletExits).
					Do("write parts of the form NAME%sVALUE, with commas between", separator))
			case c.judge(keys, name, part(key), kubeletExits):
				c.judge(values, name, part(text), kubeletExits)
			}
		}
	}
}

func (c *checker) resolverFile(name string, value rke2.Value) {
	// A tree has no /run, and need not have /etc/resolv.conf.
	isOfSystem := slices.ContainsFunc([]string{"/run", "/var/run", "/dev", "/etc/resolv.conf"}, func(dir string) bool { return hostfs.Within(value.Text, dir) })
	if value.Text != "" && !isOfSystem && !c.Node.Files.Exists(value.Text) {
		c.found.Add(finding.FileMissing.At(value.Place, "the file of %s, %s, does not exist", name, rke2.MaskValue(value.Text)).
			ForLackOf(value.Text).So("The kubelet would start, and could make no pod.").Do("put the file on this node, or correct the path"))
	}
}

// kubelet judges the kubelet's config files, and how its settings go together. componentFlags has judged each flag by itself.
func (c *checker) kubelet() {
	setup := c.Node.Kubelet()
	for _, swallowed := range setup.Swallowed {
		by := wellFormedFlag.FindString(swallowed.By.Spelling())
		c.found.Add(finding.ValuesDiscarded.At(swallowed.By.Place, "%s in kubelet-arg has no =, so RKE2 takes the next item for its value", by).
			So("The item at %s is lost.", swallowed.Item.Place).Do("write %s=true", by))
	}
	settings := c.kubeletFiles(setup)
	for _, flag := range setup.Flags {
		settings.add(flag.Name, valueOf(flag))
	}
	c.imageThresholds(settings)
	c.gracePeriods(settings)
	c.reservations(settings)
	c.overReserved(settings)
	c.checkpoints(settings)
	c.staticPodFolder(settings)
	c.podAddresses(settings)
}

// kubeletValues are the kubelet's settings by flag, each with its values from the weakest source to the strongest.
type kubeletValues map[string][]rke2.Value

func (k kubeletValues) add(flag string, value rke2.Value) { k[flag] = append(k[flag], value) }

func (k kubeletValues) last(flag string) rke2.Value {
	if values := k[flag]; len(values) > 0 {
		return values[len(values)-1]
	}
	return rke2.Value{}
}

// mentions reports whether any source of a map has a key.
func (k kubeletValues) mentions(flag, key string) bool {
	return slices.ContainsFunc(k[flag], func(value rke2.Value) bool { return strings.Contains(value.Text, key) })
}

func (c *checker) imageThresholds(settings kubeletValues) {
	const highFlag, lowFlag = "image-gc-high-threshold", "image-gc-low-threshold"
	high, highErr := strconv.Atoi(cmp.Or(settings.last(highFlag).Text, "85"))
	low, lowErr := strconv.Atoi(cmp.Or(settings.last(lowFlag).Text, "80"))
	if highErr == nil && lowErr == nil && low >= high {
		c.found.Add(finding.SettingsConflict.At(cmp.Or(settings.last(highFlag).Place, settings.last(lowFlag).Place), "%s would be %d, and %s %d", highFlag, high, lowFlag, low).
			So(kubeletExits).Do("set both, the low one below the high one"))
	}
}

func (c *checker) gracePeriods(settings kubeletValues) {
	for _, soft := range settings["eviction-soft"] {
		for pair := range strings.SplitSeq(soft.Text, ",") {
			signal, level, _ := strings.Cut(strings.TrimSpace(pair), "<")
			isOff := level == "0%" || level == "100%"
			if evictionSignal.fits(signal) && !isOff && !settings.mentions("eviction-soft-grace-period", signal) {
				c.found.Add(finding.SettingsConflict.At(soft.Place, "eviction-soft (evictionSoft) has %s, and eviction-soft-grace-period does not", signal).
					So(kubeletExits).Do("give it a grace period, such as %s=1m", signal))
			}
		}
	}
}

func (c *checker) reservations(settings kubeletValues) {
	policy := settings.last("cpu-manager-policy")
	reservesCPU := settings.mentions("kube-reserved", "cpu") || settings.mentions("system-reserved", "cpu") || settings.last("reserved-cpus").Text != ""
	if policy.Text == "static" && !reservesCPU {
		c.found.Add(finding.SettingsConflict.At(policy.Place, "cpu-manager-policy is static, and no CPU is reserved").So(kubeletExits).
			Do("reserve some with system-reserved, kube-reserved or reserved-cpus"))
	}
	if memory := settings.last("memory-manager-policy"); memory.Text == "Static" && len(settings["reserved-memory"]) == 0 {
		c.found.Add(finding.SettingsConflict.At(memory.Place, "memory-manager-policy is Static, and there is no reserved-memory").So(kubeletExits).
			Do("say with reserved-memory which NUMA nodes the reservations are on"))
	}
	enforced := settings.last("enforce-node-allocatable")
	if strings.Contains(enforced.Text, "none") && strings.Contains(enforced.Text, ",") {
		c.found.Add(finding.SettingsConflict.At(enforced.Place, "enforce-node-allocatable has none beside something else").So(kubeletExits).Do("take none out"))
	}
	for _, reservation := range []string{"kube-reserved", "system-reserved"} {
		if strings.Contains(enforced.Text, reservation) && settings.last(reservation+"-cgroup").Text == "" {
			c.found.Add(finding.SettingsConflict.At(enforced.Place, "enforce-node-allocatable has %s, and there is no %s-cgroup", reservation, reservation).
				So(kubeletExits).Do("name the cgroup, or enforce only pods"))
		}
	}
}

// staticPodFolder finds a kubelet that would not see the pods that RKE2 writes.
func (c *checker) staticPodFolder(settings kubeletValues) {
	folder := settings.last("pod-manifest-path")
	if folder.Text != "" && filepath.Clean(folder.Text) != c.config.ManifestDir() {
		c.found.Add(finding.SettingsConflict.At(folder.Place, "pod-manifest-path (staticPodPath) is not %s", c.config.ManifestDir()).As(finding.Warning).
			So("The kubelet would not run RKE2's own static pods, unless that path leads there.").Do("remove it, and put your pods in RKE2's folder"))
	}
}
