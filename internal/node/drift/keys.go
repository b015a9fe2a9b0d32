package drift

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
)

// KeyEdit is an edit that one value of a key of RKE2's says. If the policy cannot have that value, it says where the value belongs.
func KeyEdit(place finding.Place, key, value, what string) store.HandEdit {
	if !nodeconfig.TakesItem(key, value) {
		edit := other(place, key, what, "set "+key+" in RKE2's config")
		edit.Value = value
		return edit
	}
	return editAt(place, store.SetsKey, key, value, what)
}

// containerEdits gives what RKE2's keys can say of an edit of a pod's container. fields are those of the pod that they say in full.
func containerEdits(component rke2.Component, then, now rke2.Manifest) (edits []store.HandEdit, fields []string) {
	before, after := then.Container(), now.Container()
	add := func(more []store.HandEdit, isWhole bool, keys ...string) {
		if isWhole {
			edits, fields = append(edits, more...), append(fields, keys...)
		}
	}
	if image := after.Get("image"); image.Text != before.Get("image").Text && image.Text != "" {
		add([]store.HandEdit{KeyEdit(image.Place, string(component.Name)+"-image", image.Text, "runs the image "+image.Text)}, true, "image")
	}
	variables, isWhole := variableEdits(component, before.Get("env"), after.Get("env"))
	add(variables, isWhole, "env")
	mounts, isWhole := mountEdits(component, then, now)
	add(mounts, isWhole, "volumes", "volumeMounts")

	amounts := map[string]string{"cpu": "cpu", "memory": "memory"}
	requests, hasAllRequests := pairEdits(component, "control-plane-resource-requests", amounts, before.Get("resources", "requests"), after.Get("resources", "requests"))
	limits, hasAllLimits := pairEdits(component, "control-plane-resource-limits", amounts, before.Get("resources", "limits"), after.Get("resources", "limits"))
	add(slices.Concat(requests, limits), hasAllRequests && hasAllLimits, "resources")

	for _, probe := range []string{"liveness", "readiness", "startup"} {
		names := map[string]string{
			"failureThreshold":    probe + "-failure-threshold",
			"initialDelaySeconds": probe + "-initial-delay-seconds",
			"periodSeconds":       probe + "-period-seconds",
			"timeoutSeconds":      probe + "-timeout-seconds",
		}
		field := probe + "Probe"
		timings, isWhole := pairEdits(component, "control-plane-probe-configuration", names, before.Get(field), after.Get(field))
		add(timings, isWhole, field)
	}
	return edits, fields
}

func isSame(a, b yamldoc.Node) bool { return bytes.Equal(a.Bytes(), b.Bytes()) }

// pairEdits is for a key whose items are COMPONENT-NAME=value. names has that NAME for each field that the key can set.
func pairEdits(component rke2.Component, key string, names map[string]string, before, after yamldoc.Node) (edits []store.HandEdit, isWhole bool) {
	for _, field := range after.Fields {
		switch {
		case isSame(field.Value, before.Get(field.Key)):
		case names[field.Key] == "":
			return nil, false
		default:
			item := fmt.Sprintf("%s-%s=%s", component.Name, names[field.Key], field.Value.Text)
			edits = append(edits, KeyEdit(field.Place, key, item, "sets "+key+" "+item))
		}
	}
	isRemoved := func(field yamldoc.Field) bool { return !after.Has(field.Key) }
	return edits, !slices.ContainsFunc(before.Fields, isRemoved)
}

// added returns the items that a list has gained. RKE2's keys can only add, so it also reports whether the list has kept all others.
func added(before, after yamldoc.Node) (items []yamldoc.Node, keepsRest bool) {
	isIn := func(list yamldoc.Node) func(yamldoc.Node) bool {
		return func(item yamldoc.Node) bool {
			return slices.ContainsFunc(list.Items, func(other yamldoc.Node) bool { return isSame(item, other) })
		}
	}
	items = slices.DeleteFunc(slices.Clone(after.Items), isIn(before))
	lost := slices.DeleteFunc(slices.Clone(before.Items), isIn(after))
	return items, len(lost) == 0
}

func variableEdits(component rke2.Component, before, after yamldoc.Node) (edits []store.HandEdit, isWhole bool) {
	variables, isWhole := added(before, after)
	for _, variable := range variables {
		name := variable.Get("name").Text
		edits = append(edits, KeyEdit(variable.Place, component.EnvKey(), name+"="+variable.Get("value").Text, "sets the variable "+yamldoc.ShowKey(name)))
		isWhole = isWhole && variable.Has("value")
	}
	return edits, isWhole
}

func mountEdits(component rke2.Component, then, now rke2.Manifest) (edits []store.HandEdit, isWhole bool) {
	volumes, keepsVolumes := added(then.Doc.Get("spec", "volumes"), now.Doc.Get("spec", "volumes"))
	mounts, keepsMounts := added(then.Container().Get("volumeMounts"), now.Container().Get("volumeMounts"))
	for _, mount := range mounts {
		i := slices.IndexFunc(volumes, func(volume yamldoc.Node) bool { return volume.Get("name").Text == mount.Get("name").Text })
		if i < 0 || mount.Has("subPath") {
			return nil, false
		}
		host, inPod := volumes[i].Get("hostPath", "path").Text, mount.Get("mountPath").Text
		// The policy's sections mount what the API server's flags name by themselves.
		namesMount := func(flag rke2.Flag) bool { return strings.HasPrefix(flag.Value, inPod) }
		isForFlag := component.Name == rke2.KubeAPIServer && slices.ContainsFunc(now.Flags, namesMount)
		if host == "" || isForFlag {
			return nil, false
		}
		item := host + ":" + inPod
		if mount.Get("readOnly").Value() == true {
			item += ":ro"
		}
		edits = append(edits, KeyEdit(volumes[i].Place, component.MountKey(), item, "mounts "+host))
	}
	return edits, keepsVolumes && keepsMounts && len(volumes) == len(mounts)
}

// hasValue reports whether a config says what an edit of a key does. A flag may be spelled in another way.
func hasValue(config rke2.Config, key, value string) bool {
	if component := rke2.ComponentWithArgs(key); component.Name != "" {
		flag := rke2.ParseFlag(value, finding.Place{})
		return slices.Contains(config.Flags(key).All(flag.Name).Values(), flag.Value)
	}
	isInItems := slices.ContainsFunc(config.Items(key), func(item rke2.Value) bool { return strings.TrimSpace(item.Text) == value })
	return isInItems || slices.Contains(config.Texts(key), value)
}
