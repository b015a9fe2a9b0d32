package admission

import (
	"maps"
	"slices"
)

// Plugins that the steward knows more of than their names.
const (
	AlwaysDeny                 = "AlwaysDeny"
	AlwaysPullImages           = "AlwaysPullImages"
	DefaultTolerationSeconds   = "DefaultTolerationSeconds"
	EventRateLimit             = "EventRateLimit"
	ImagePolicyWebhook         = "ImagePolicyWebhook"
	MutatingAdmissionWebhook   = "MutatingAdmissionWebhook"
	NodeRestriction            = "NodeRestriction"
	PodNodeSelector            = "PodNodeSelector"
	PodSecurity                = "PodSecurity"
	PodTolerationRestriction   = "PodTolerationRestriction"
	ResourceQuota              = "ResourceQuota"
	ValidatingAdmissionPolicy  = "ValidatingAdmissionPolicy"
	ValidatingAdmissionWebhook = "ValidatingAdmissionWebhook"
)

// The minors that the table of plugins covers.
const (
	OldestMinor = 25
	NewestMinor = 37
)

// Plugin says which minors have an admission plugin, and whether it runs unasked.
type Plugin struct {
	First, Last int
	OnByDefault bool
}

var (
	on  = Plugin{OldestMinor, NewestMinor, true}
	off = Plugin{OldestMinor, NewestMinor, false}
)

var plugins = map[string]Plugin{
	"CertificateApproval": on, "CertificateSigning": on, "CertificateSubjectRestriction": on, "DefaultIngressClass": on,
	"DefaultStorageClass": on, DefaultTolerationSeconds: on, "LimitRanger": on, MutatingAdmissionWebhook: on,
	"NamespaceLifecycle": on, "PersistentVolumeClaimResize": on, PodSecurity: on, "Priority": on, ResourceQuota: on,
	"RuntimeClass": on, "ServiceAccount": on, "StorageObjectInUseProtection": on, "TaintNodesByCondition": on,
	ValidatingAdmissionWebhook: on,

	"AlwaysAdmit": off, AlwaysDeny: off, AlwaysPullImages: off, "DenyServiceExternalIPs": off, EventRateLimit: off,
	"ExtendedResourceToleration": off, ImagePolicyWebhook: off, "LimitPodHardAntiAffinityTopology": off,
	"NamespaceAutoProvision": off, "NamespaceExists": off, NodeRestriction: off,
	"OwnerReferencesPermissionEnforcement": off, PodNodeSelector: off, PodTolerationRestriction: off,

	"PodSecurityPolicy":            {3, 24, false},
	"PodPreset":                    {6, 19, false},
	"DenyEscalatingExec":           {2, 20, false},
	"SecurityContextDeny":          {OldestMinor, 29, false},
	"PersistentVolumeLabel":        {OldestMinor, 30, false},
	ValidatingAdmissionPolicy:      {26, NewestMinor, true},
	"ClusterTrustBundleAttest":     {27, NewestMinor, true},
	"MutatingAdmissionPolicy":      {32, NewestMinor, true},
	"PodTopologyLabels":            {33, NewestMinor, true},
	"NodeDeclaredFeatureValidator": {35, NewestMinor, true},
	"JobValidation":                {36, 36, true},
	"PodGroupWorkloadExists":       {36, 36, true},
	"PodGroupProtection":           {36, NewestMinor, true},
	"PodResizeValidator":           {36, NewestMinor, true},
}

// Plugins returns every plugin that some release has or had.
func Plugins() map[string]Plugin { return maps.Clone(plugins) }

// Switches are the plugins that an API server's flags name.
type Switches struct{ Enable, Disable []string }

// On reports whether a plugin runs.
func (s Switches) On(name string) bool {
	return slices.Contains(s.Enable, name) || plugins[name].OnByDefault && !slices.Contains(s.Disable, name)
}
