package audit

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// Preset names a ready-made policy. What a released one renders to must not change, since that would be another revision.
type Preset string

// The presets.
const (
	Recommended Preset = "recommended"
	STIG        Preset = "stig"
)

const header = `
apiVersion: audit.k8s.io/v1
kind: Policy
`

// guard comes first under every preset, so that no rule can hide or widen what has credentials in its bodies.
const guard = `
level: Metadata
resources:
  - {group: "", resources: [secrets, serviceaccounts/token]}
  - {group: authentication.k8s.io, resources: [tokenreviews]}
`

var presets = map[Preset]string{
	// Workloads and ConfigMaps stay at Metadata, since they often hold secrets too.
	Recommended: `
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: None
    userGroups: [system:authenticated]
    nonResourceURLs: [/healthz*, /livez*, /readyz*, /version, /metrics*, /api, /api/*, /apis, /apis/*, /openapi/*]
  - level: None
    userGroups: [system:nodes]
    verbs: [get, update]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: None
    namespaces: [kube-system]
    verbs: [get, update]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: None
    resources: [{group: "", resources: [events]}, {group: events.k8s.io, resources: [events]}]
  - level: None
    userGroups: [system:nodes]
    verbs: [get, list, watch]
  - level: None
    users: [system:apiserver, system:kube-controller-manager, system:kube-scheduler, system:kube-proxy]
    verbs: [get, list, watch]
  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
    resources: [{group: rbac.authorization.k8s.io}, {group: admissionregistration.k8s.io}, {group: "", resources: [namespaces]}]
  - level: Metadata
`,
	// It omits no stage, since the strict mode acts only when a request arrives.
	STIG: `
rules:
  - level: RequestResponse
`,
}

// Compose makes a whole policy of a preset, if one is named, and a map with the operator's own part. Their rules come before the preset's.
func Compose(preset Preset, own yamldoc.Node) yamldoc.Node {
	doc := builtIn(header + presets[preset])
	for _, field := range own.Fields {
		if field.Key != "rules" {
			doc = doc.With(field.Value, field.Key)
		}
	}
	rules := yamldoc.Node{Kind: yamldoc.List, Place: own.Get("rules").Place, Items: own.Get("rules").Items}
	if preset != "" {
		rules.Items = slices.Concat([]yamldoc.Node{builtIn(guard)}, rules.Items, doc.Get("rules").Items)
	}
	doc.Place = own.Place
	return doc.With(rules, "rules")
}

// patchGuard logs only that a patch of a Secret has arrived. The event of one that has failed quotes the whole Secret, at every level.
const patchGuard = `
level: Metadata
verbs: [patch]
resources: [{group: "", resources: [secrets]}]
omitStages: [ResponseStarted, ResponseComplete, Panic]
`

// WithPatchGuard puts that rule before all others. A stage that the whole policy omits would be lost to
// that rule too, so each of the other rules omits it instead.
func WithPatchGuard(doc yamldoc.Node) yamldoc.Node {
	rules := doc.Get("rules")
	guarded := []yamldoc.Node{builtIn(patchGuard)}
	for _, rule := range rules.Items {
		stages := rule.Get("omitStages")
		for _, stage := range doc.Get("omitStages").Items {
			if !slices.Contains(stages.Texts(), stage.Text) {
				stages.Kind = yamldoc.List
				stages.Items = append(slices.Clip(stages.Items), stage)
				rule = rule.With(stages, "omitStages")
			}
		}
		guarded = append(guarded, rule)
	}
	rules.Items = guarded
	return doc.Without("omitStages").With(rules, "rules")
}

// presetFile is the file in the place of what a preset supplies.
const presetFile = "(the preset)"

func builtIn(text string) yamldoc.Node {
	doc, _ := yamldoc.Parse(presetFile, []byte(text)) // A test loads each.
	return doc.Node
}

func isOfPreset(place finding.Place) bool { return place.File == presetFile }
