package drift

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func other(place finding.Place, name, what, instead string) store.HandEdit {
	return store.HandEdit{File: place.File, Line: place.Line, Kind: store.OtherEdit, Name: name, What: what, Instead: instead}
}

func compareManifests(component rke2.Component, then, now rke2.Manifest) []store.HandEdit {
	if !now.Exists() {
		return []store.HandEdit{other(finding.In(now.Path), "pod", "is no longer a pod that the kubelet can run", "restart RKE2, which writes it anew")}
	}
	edits := flagEdits(component, then.Flags, now.Flags, finding.In(now.Path))
	ofKeys, saidInFull := containerEdits(component, then, now)
	edits = append(edits, ofKeys...)
	name := string(component.Name)
	insteads := map[string]string{
		"volumes": name + "-extra-mount", "volumeMounts": name + "-extra-mount", "env": name + "-extra-env", "image": name + "-image",
		"resources": "control-plane-resource-requests or -limits", "livenessProbe": "control-plane-probe-configuration",
		"readinessProbe": "control-plane-probe-configuration", "startupProbe": "control-plane-probe-configuration",
	}
	for _, pair := range [][2]yamldoc.Node{
		{then.Container().Without("args").Without("command"), now.Container().Without("args").Without("command")},
		{then.Doc.Get("spec").Without("containers"), now.Doc.Get("spec").Without("containers")},
		{then.Doc.Get("metadata"), now.Doc.Get("metadata")},
	} {
		for _, field := range slices.Concat(pair[1].Fields, pair[0].Fields) {
			if value := pair[1].Get(field.Key); !isSame(pair[0].Get(field.Key), value) && !slices.Contains(saidInFull, field.Key) {
				instead := "RKE2 has no key for that"
				if key := insteads[field.Key]; key != "" {
					instead = "set " + key + " in RKE2's config"
				}
				edits = append(edits, other(value.Place, field.Key, "changes "+field.Key, instead))
			}
		}
	}
	if edits == nil {
		edits = append(edits, other(finding.In(now.Path), "pod", "changes the pod", "RKE2 has no key for that"))
	}
	return edits
}

var pluginLists = map[string]store.EditKind{rke2.FlagEnablePlugins: store.EnablesPlugin, rke2.FlagDisablePlugins: store.DisablesPlugin}

// split makes one flag of each plugin in a list, so that lists compare however they are grouped.
func split(flags rke2.Flags) rke2.Flags {
	others := flags.Without(rke2.FlagEnablePlugins, rke2.FlagDisablePlugins)
	return slices.Concat(others, flags.Items(rke2.FlagEnablePlugins), flags.Items(rke2.FlagDisablePlugins))
}

// lacking returns the flags of some that others does not have.
func lacking(some, others rke2.Flags) rke2.Flags {
	args := split(others).Args()
	return slices.DeleteFunc(split(some), func(flag rke2.Flag) bool { return slices.Contains(args, flag.String()) })
}

// FlagEdits returns the edits that would give a component some flags.
func FlagEdits(component rke2.Component, flags rke2.Flags) []store.HandEdit {
	return flagEdits(component, nil, flags, finding.Place{})
}

func flagEdits(component rke2.Component, then, now rke2.Flags, file finding.Place) (edits []store.HandEdit) {
	instead := "set " + component.ArgKey + " in RKE2's config"
	for _, flag := range lacking(now, then) {
		edit := other(flag.Place, flag.Name, "sets "+flag.Shown(), instead)
		switch kind := pluginLists[flag.Name]; {
		case component.Name != rke2.KubeAPIServer:
			edit = KeyEdit(flag.Place, component.ArgKey, flag.Spelling()+"="+flag.Value, edit.What)
		case kind != "":
			edit.Kind, edit.Name, edit.What = kind, flag.Value, fmt.Sprintf("%ss %s", kind, flag.Value)
		default:
			edit.Kind, edit.Value = store.SetsFlag, flag.Value
		}
		edits = append(edits, edit)
	}
	for _, flag := range lacking(then, now) {
		if !now.Has(flag.Name) || pluginLists[flag.Name] != "" {
			edits = append(edits, other(file, flag.Shown(), "removes "+flag.Shown(), "take it out of "+component.ArgKey+"; RKE2's own flags can only be given another value"))
		}
	}
	return edits
}

// compareWithConfig finds what no start of RKE2 would have put in the API server's manifest, for when there is no copy to compare with.
func compareWithConfig(loaded *rke2.Snapshot, certain bool) (edits []store.HandEdit, pending finding.List) {
	manifest, config := loaded.Manifest, loaded.Config
	edits = foreignVolumes(rke2.ComponentNamed(rke2.KubeAPIServer), manifest)
	if manifest.Revision() == "" {
		config = loaded.Ground()
	}
	if manifest.Revision() != config.Revision() && manifest.Revision() != "" || config.Problems.HasErrors() {
		return edits, nil // it was made of a block that is gone
	}
	modelled := loaded.APIServer(config).Flags
	given := slices.DeleteFunc(slices.Clone(manifest.Flags), func(flag rke2.Flag) bool {
		return config.MaySet(flag) || loaded.Version.Minor > rke2.NewestMinor && pluginLists[flag.Name] == "" && !modelled.Has(flag.Name)
	})
	asked := slices.DeleteFunc(lacking(modelled, manifest.Flags), func(flag rke2.Flag) bool { return flag.File == "" || flag.Name == "" })
	for _, edit := range flagEdits(rke2.ComponentNamed(rke2.KubeAPIServer), modelled, given, finding.In(manifest.Path)) {
		// A flag that the config gives another value has more likely been changed there.
		if edit.Kind != store.OtherEdit && (certain || !asked.Has(edit.Name)) {
			edits = append(edits, edit)
		}
	}
	for _, flag := range asked {
		if !certain {
			pending.Add(finding.RestartPending.At(flag.Place, "restart pending: the config asks for %s, and the API server's manifest lacks it", flag.Shown()).
				So("It takes effect at RKE2's next start, whoever causes that.").Do("make it live with `rke2-steward restart`"))
		}
	}
	return edits, pending
}
