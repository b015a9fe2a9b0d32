package drift

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// admissionEdits finds what was added to rke2-pss.yaml, or is in an admission file that only an edited manifest names.
func admissionEdits(node *rke2.Snapshot, manifestEdits []store.HandEdit) []store.HandEdit {
	server := node.APIServer(node.Ground())
	path := rke2.DefaultPodSecurityFile
	if i := slices.IndexFunc(manifestEdits, func(e store.HandEdit) bool { return e.Name == rke2.FlagAdmissionFile }); i >= 0 {
		path = manifestEdits[i].Value
	} else if !server.UsesDefaultAdmission() {
		return nil // the operator's own file counts, and this one is a leftover
	}
	file := node.Files.Read(path)
	if len(file.Data) == 0 { // RKE2 writes it in place
		return nil
	}
	edited, problems := admission.Parse(path, file.Data, 0, node.Files.Read)
	if problems.HasErrors() {
		return []store.HandEdit{other(problems[0].Place, "file", "is not a valid admission file", "put the settings in the policy")}
	}
	base, _ := server.Admission()
	// Any release's default for either profile is RKE2's own, though it may be stale; and so is a newer release's.
	isDefault := slices.ContainsFunc(rke2.DefaultPodSecurityVariants(), func(data []byte) bool {
		variant, _ := admission.Parse("", data, 0, nil)
		return bytes.Equal(variant.Normal().Bytes(), edited.Normal().Bytes())
	})
	if path == rke2.DefaultPodSecurityFile && (isDefault || node.Version.Minor > rke2.NewestMinor && !file.Modified.After(node.Manifest.Written)) {
		return nil
	}
	return AdmissionEdits(base, edited)
}

// AdmissionEdits returns the edits that make one admission file of another.
func AdmissionEdits(base, edited admission.Config) []store.HandEdit {
	return slices.Concat(securityEdits(base, edited), settingsEdits(base, edited))
}

func editAt(place finding.Place, kind store.EditKind, name, value, what string) store.HandEdit {
	return store.HandEdit{File: place.File, Line: place.Line, Kind: kind, Name: name, Value: value, What: what}
}

func securityEdits(base, edited admission.Config) (edits []store.HandEdit) {
	before, after, settings := base.Security(), edited.Security(), edited.Entry(admission.PodSecurity).Settings
	settings.File = cmp.Or(settings.File, edited.File)
	for _, mode := range admission.Modes {
		if level := after.Levels[mode]; level != before.Levels[mode] {
			edits = append(edits, editAt(settings.Get("defaults", mode).Place, store.SetsLevel, mode, level.String(), fmt.Sprintf("sets %s to %s", mode, level)))
		}
	}
	// Which namespaces RKE2 exempts has changed over the releases, and the file may be from an earlier one.
	usual := func(name string) bool { return name == "cis-operator-system" || name == "compliance-operator-system" }
	for _, kind := range admission.ExemptionKinds {
		for _, name := range settings.Get("exemptions", kind).Items {
			if !slices.Contains(before.Exempt[kind], name.Text) && !usual(name.Text) {
				edits = append(edits, editAt(name.Place, store.Exempts, kind, name.Text, "exempts "+name.Text))
			}
		}
	}
	for _, name := range before.Exempt["namespaces"] {
		if !after.Exempts(name) && !usual(name) {
			edits = append(edits, editAt(settings.Get("exemptions").Place, store.Unexempts, name, "", "no longer exempts "+name))
		}
	}
	return edits
}

func settingsEdits(base, edited admission.Config) (edits []store.HandEdit) {
	for _, entry := range edited.Entries {
		switch {
		case entry.Name == admission.PodSecurity || bytes.Equal(entry.Settings.Bytes(), base.Entry(entry.Name).Settings.Bytes()) && entry.Problems == nil:
		case entry.Settings.Kind == yamldoc.Null || entry.Name == admission.PodNodeSelector && len(edited.SelectorEntries().Fields) == 0:
			edits = append(edits, other(entry.Place, entry.Name, "has an entry for "+entry.Name+" with no settings that it would use", "put the settings in the policy"))
		case entry.Name == admission.PodNodeSelector:
			for _, field := range edited.SelectorEntries().Fields {
				edits = append(edits, editAt(entry.Place, store.SetsSelector, field.Key, field.Value.Text, fmt.Sprintf("gives PodNodeSelector %s: %s", field.Key, field.Value.Text)))
			}
		default:
			edits = append(edits, editAt(entry.Place, store.Configures, entry.Name, string(entry.Settings.Bytes()), "configures "+entry.Name))
		}
	}
	return edits
}
