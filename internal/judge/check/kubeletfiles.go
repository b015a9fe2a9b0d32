package check

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"

	kubeletconfig "k8s.io/kubelet/config/v1beta1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

var kubeletConfigFile = configFile{
	component: rke2.Kubelet, kind: "KubeletConfiguration", group: kubeletconfig.GroupName, versions: []apiVersion{{name: "v1beta1"}},
	schema: sync.OnceValue(yamldoc.SchemaOf[kubeletconfig.KubeletConfiguration]), isLenient: true,
}

// kubeletFiles judges each config file of the kubelet's, and returns what they set.
func (c *checker) kubeletFiles(setup rke2.KubeletSetup) kubeletValues {
	for _, item := range []rke2.Flag{setup.Config, setup.ConfigDir} {
		if item.Name != "" {
			c.componentFile(rke2.ComponentNamed(rke2.Kubelet), item)
		}
	}
	c.unusedDropInDir(setup)
	var merged yamldoc.Node
	for _, file := range setup.Files() {
		if file.IsLeftover && file.IsRead() {
			c.found.Add(finding.LeftoverCopy.At(finding.In(file.Path), "%s is RKE2's copy of a file that kubelet-arg no longer leads to", file.Path).
				So("The kubelet still reads it.").Do("delete it; or give it a name of your own, to keep its settings"))
		}
		switch {
		case file.IsGenerated:
		case !file.IsRead() && !setAside.MatchString(filepath.Base(file.Path)):
			c.found.Add(finding.FileNotRead.At(finding.In(file.Path), "%s is not read: the kubelet's drop-ins must end in .conf", file.Path).
				So("Its settings have no effect.").Do("rename it"))
		case file.IsRead():
			if doc, isFit := c.decode(kubeletConfigFile, c.Node.Files.Read(file.Path)); isFit {
				merged = mergePatch(merged, doc)
			}
		}
	}
	settings := c.kubeletFields(merged, setup)
	c.fieldsWithNoFlag(merged)
	return settings
}

// mergePatch lays a drop-in over the config so far, as the kubelet does: maps are merged, and any other value is replaced.
func mergePatch(base, patch yamldoc.Node) yamldoc.Node {
	if base.Kind != yamldoc.Map || patch.Kind != yamldoc.Map {
		return patch
	}
	for _, field := range patch.Fields {
		base = base.With(mergePatch(base.Get(field.Key), field.Value), field.Key)
	}
	return base
}

// kubeletFieldLike returns the field of the kubelet's config that a flag of this name would set, or "".
func kubeletFieldLike(flag string) string {
	field, _ := reflect.TypeFor[kubeletconfig.KubeletConfiguration]().FieldByNameFunc(func(name string) bool {
		return strings.EqualFold(name, strings.ReplaceAll(flag, "-", ""))
	})
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func (c *checker) fieldsWithNoFlag(config yamldoc.Node) {
	const firstMinorWithNoSwap = 30
	conflict := func(field yamldoc.Node, cause, fix string) {
		c.found.Add(finding.SettingsConflict.At(field.Place, "%s", cause).So(kubeletExits).Do("%s", fix))
	}
	critical := config.Get("shutdownGracePeriodCriticalPods")
	part, _ := time.ParseDuration(critical.Text)
	whole, _ := time.ParseDuration(config.Get("shutdownGracePeriod").Text)
	if part > whole {
		conflict(critical, "shutdownGracePeriodCriticalPods is longer than shutdownGracePeriod", "make shutdownGracePeriod the longer, since it includes the other")
	}
	pulls := config.Get("maxParallelImagePulls")
	if most, _ := strconv.Atoi(pulls.Text); most > 1 && config.Get("serializeImagePulls").Value() == true {
		conflict(pulls, "maxParallelImagePulls is above 1, and serializeImagePulls is on", "set serializeImagePulls: false")
	}
	if c.Node.Version.Minor >= firstMinorWithNoSwap {
		c.judgeField(choice("a way to use swap", "LimitedSwap", "NoSwap"), "swapBehavior", config.Get("memorySwap", "swapBehavior"), kubeletExits)
	}
	c.judgeField(kubeletAuthorization, "authorization.mode", config.Get("authorization", "mode"), kubeletExits)
}

// unusedDropInDir finds drop-ins on a release that does not yet look for them.
func (c *checker) unusedDropInDir(setup rke2.KubeletSetup) {
	dir := c.config.KubeletDropInDir()
	isUsed := c.Node.Version.Has(rke2.UsesKubeletDropIns) || filepath.Clean(setup.ConfigDir.Value) == dir || hostfs.Within(setup.Config.Value, dir)
	if entries, _ := c.Node.Files.List(dir); len(entries) > 0 && !isUsed {
		c.found.Add(finding.FileNotRead.At(finding.In(dir), "%s is not read: RKE2 uses that folder from v1.32 on", filepath.Join(dir, entries[0].Name)).
			So("Its settings have no effect.").Do("name the file with config= in kubelet-arg"))
	}
}

func (c *checker) kubeletFields(doc yamldoc.Node, setup rke2.KubeletSetup) kubeletValues {
	settings := kubeletValues{}
	for _, gate := range doc.Get("featureGates").Fields {
		c.featureGate(rke2.Flag{Value: gate.Key + "=" + fmt.Sprint(gate.Value.Value()), Place: gate.Place}, rke2.ComponentNamed(rke2.Kubelet))
	}
	for _, field := range doc.Fields {
		flag := flagOfField(field.Key)
		if flag == "" || flag == "feature-gates" || field.Value.Kind == yamldoc.Null {
			continue
		}
		values := asFlagValues(flag, field.Value)
		if c.isOverridden(field, flag, values, setup) {
			continue
		}
		for _, value := range values {
			settings.add(flag, value)
			if rule := kubeletSettings[flag]; rule != nil {
				rule(c, field.Key, value)
			}
		}
	}
	return settings
}

// flagOfField returns the flag that sets the same as a field of the kubelet's config, or "".
func flagOfField(field string) string {
	irregular := map[string]string{
		"imageGCHighThresholdPercent": "image-gc-high-threshold",
		"imageGCLowThresholdPercent":  "image-gc-low-threshold",
		"reservedSystemCPUs":          "reserved-cpus",
		"staticPodPath":               "pod-manifest-path",
	}
	for flag := range flagTable(rke2.Kubelet).Rows {
		if len(flag) >= len(field) && strings.EqualFold(strings.ReplaceAll(flag, "-", ""), field) {
			return flag
		}
	}
	return irregular[field]
}

// asFlagValues writes a field as its flag would have it. A map gives one value for each key, so that each keeps its line.
func asFlagValues(flag string, field yamldoc.Node) []rke2.Value {
	if flag == flagTaints {
		var taints []rke2.Value
		for _, taint := range field.Items {
			taints = append(taints, rke2.Value{Text: taint.Get("key").Text + "=" + taint.Get("value").Text + ":" + taint.Get("effect").Text, Place: taint.Place})
		}
		return taints
	}
	if field.Kind != yamldoc.Map {
		return []rke2.Value{{Text: strings.Join(field.Texts(), ","), Place: field.Place}}
	}
	separator := "="
	if flag == "eviction-hard" || flag == "eviction-soft" {
		separator = "<"
	}
	var pairs []rke2.Value
	for _, pair := range field.Fields {
		if pair.Value.Kind != yamldoc.Null { // that takes out what an earlier file has set
			pairs = append(pairs, rke2.Value{Text: pair.Key + separator + pair.Value.Text, Place: pair.Place})
		}
	}
	return pairs
}

// What RKE2 passes the kubelet as flags, with the value if that is the same on every node.
var (
	kubeletFlagsOfRKE2 = map[string]string{"file-check-frequency": "5s", "sync-frequency": "30s", "volume-plugin-dir": "/var/lib/kubelet/volumeplugins"}
	// kubeletFlagsOfOlderRKE2 are passed too by the releases that have no drop-in of defaults.
	kubeletFlagsOfOlderRKE2 = map[string]string{
		"eviction-hard": "", "eviction-minimum-reclaim": "", "fail-swap-on": "false", "pod-manifest-path": "",
		"read-only-port": "0", "resolv-conf": "", "serialize-image-pulls": "false",
	}
)

// isOverridden reports whether a flag beats a field, and adds a finding if that makes a difference.
func (c *checker) isOverridden(field yamldoc.Field, flag string, values []rke2.Value, setup rke2.KubeletSetup) bool {
	passed, isPassed := kubeletFlagsOfRKE2[flag]
	if !isPassed && !c.Node.Version.Has(rke2.UsesKubeletDropIns) {
		passed, isPassed = kubeletFlagsOfOlderRKE2[flag]
	}
	by, fix := "which RKE2 "+c.Node.Version.String()+" passes", "set it as an item of kubelet-arg instead"
	if item := setup.Flags.Last(flag); item.Name != "" {
		passed, isPassed = item.Value, true
		by, fix = "at "+item.Place.String(), "keep one of the two"
	}
	if isPassed && !saysTheSame(field.Value, values, passed) {
		c.found.Add(finding.ValuesDiscarded.At(field.Place, "%s is overridden by the flag %s, %s", field.Key, flag, by).So("The file's value has no effect.").Do("%s", fix))
	}
	return isPassed
}

// saysTheSame reports whether a field, with its values as a flag would have them, means what a flag's text does.
func saysTheSame(field yamldoc.Node, values []rke2.Value, text string) bool {
	if isOn, isBoolean := field.Value().(bool); isBoolean {
		flagIsOn, err := strconv.ParseBool(text)
		return err == nil && flagIsOn == isOn
	}
	var parts []string
	for _, value := range values {
		parts = append(parts, value.Text)
	}
	return strings.Join(parts, ",") == text
}
