package finding

import (
	"maps"
	"slices"
)

// Code names a kind of finding. Codes are promised to users, and docs/reference/findings.md has an entry for each.
type Code string

// Files and YAML.
var (
	FileUnreadable = define("file-unreadable", Error, firm)
	FileUnseen     = define("file-unseen", Info, firm)
	FileMissing    = define("file-missing", Error, waivable)
	YAMLInvalid    = define("yaml-invalid", Error, firm)
	InputTooLarge  = define("input-too-large", Error, firm)
	UnknownKey     = define("unknown-key", Error, waivable)
	RepeatedKey    = define("repeated-key", Error, waivable)
	WrongType      = define("wrong-type", Error, waivable)
	InvalidValue   = define("invalid-value", Error, waivable)
	ExtraDocument  = define("extra-document", Warning, waivable)
)

// The policy, and the change that it asks for.
var (
	FileUnsafe           = define("file-writable-by-others", Error, waivable)
	PolicyUnsafe         = define("policy-writable-by-others", Error, firm)
	SelectorNotKeyValue  = define("selector-not-key-value", Error, firm)
	SelectorNotAllowed   = define("selector-outside-whitelist", Error, waivable)
	KeyRefused           = define("key-refused", Error, firm)
	FlagRefused          = define("flag-refused", Error, firm)
	TargetUnusable       = define("target-unusable", Error, firm)
	BlockDamaged         = define("block-damaged", Error, firm)
	BlockOutOfPlace      = define("block-out-of-place", Warning, waivable)
	ProtectionLost       = define("protection-lost", Error, particular)
	WeakerThanBase       = define("weaker-than-base", Error, holding)
	AuthFlagChanged      = define("auth-flag-changed", Error, holding)
	CannotBeUndone       = define("cannot-be-undone", Error, holding)
	ClusterAtRisk        = define("cluster-at-risk", Error, holding)
	IdentityChanged      = define("identity-key-changed", Error, holding)
	NamespaceMissing     = define("namespace-missing", Info, waivable)
	NamespaceLoosened    = define("namespace-loosened", Warning, waivable)
	NamespaceContested   = define("namespace-contested", Warning, waivable)
	PatternsOverlap      = define("patterns-overlap", Error, firm)
	FieldOwnedByOther    = define("field-owned-by-other", Warning, waivable)
	ObjectRefused        = define("object-refused", Warning, waivable)
	NextStartAtRisk      = define("next-start-at-risk", Error, firm)
	RehearsalFailed      = define("rehearsal-failed", Error, waivable)
	RehearsalUnavailable = define("rehearsal-unavailable", Warning, waivable)
	InotifyUnavailable   = define("inotify-unavailable", Warning, firm)
	StateNotSaved        = define("state-not-saved", Warning, firm)
	RKE2Uninstalled      = define("rke2-uninstalled", Warning, waivable)
	RestartPending       = define("restart-pending", Warning, waivable)
	BaseChanged          = define("base-changed", Warning, waivable)
	NodeBroken           = define("node-broken", Error, firm)
	ProofInconclusive    = define("proof-inconclusive", Warning, firm)
	NothingToCheck       = define("nothing-to-check", Warning, waivable)
	RancherJobsRefused   = define("rancher-jobs-refused", Warning, waivable)
	ImagesNotPullable    = define("images-not-pullable", Warning, waivable)
	PolicyMissing        = define("policy-missing", Info, waivable)
	PolicyNotRunning     = define("policy-not-running", Warning, waivable)
	WouldRefuse          = define("would-refuse-workloads", Error, holding)
	WouldFlag            = define("would-flag-workloads", Warning, waivable)
	NoNodeMatches        = define("selector-matches-no-node", Warning, waivable)
	AddOnRefused         = define("add-on-refused", Warning, waivable)
	TwoServers           = define("two-servers", Info, waivable)
	ServersDiffer        = define("servers-differ", Warning, waivable)
	ReleaseUnknown       = define("release-unknown", Info, waivable)
	OnlyAtRegistration   = define("only-at-registration", Warning, waivable)
	NodeNameUnknown      = define("node-name-unknown", Warning, waivable)
	NothingForRole       = define("not-for-this-role", Info, waivable)
)

// Hand edits of the files that RKE2 generates.
var (
	HandEdited      = define("hand-edited", Warning, waivable)
	EditWouldBeLost = define("hand-edit-would-be-lost", Error, holding)
	StrayManifest   = define("stray-manifest", Warning, waivable)
)

// Admission.
var (
	AdmissionFileInvalid = define("admission-file-invalid", Error, firm)
	AdmissionFileLoses   = define("admission-file-overridden", Warning, waivable)
	EntryIgnored         = define("admission-entry-ignored", Warning, waivable)
	PluginUnknown        = define("plugin-unknown", Error, waivable)
	PluginConflict       = define("plugin-conflict", Error, firm)
	PluginNeedsConfig    = define("plugin-needs-config", Error, firm)
	PluginRefusesPods    = define("plugin-refuses-pods", Error, waivable)
	PodSecurityLost      = define("pod-security-lost", Warning, waivable)
	SystemNotExempt      = define("system-namespace-not-exempt", Error, waivable)
)

// The guards of the namespaces, and the policy's rules.
var (
	NamespaceUnguarded = define("namespace-unguarded", Error, holding)
	GuardsPending      = define("guards-pending", Info, waivable)
	GuardUnattended    = define("guard-unattended", Warning, waivable)
	RuleUntried        = define("rule-untried", Error, holding)
	PodBreaksLevel     = define("pod-breaks-level", Warning, waivable)
)

// RKE2's config and the host.
var (
	DanglingSymlink  = define("dangling-symlink", Error, firm)
	FileNotRead      = define("file-not-read", Warning, waivable)
	ValuesDiscarded  = define("values-discarded", Warning, waivable)
	ItemIsMap        = define("item-is-map", Error, waivable)
	FlagUnknown      = define("flag-unknown", Error, waivable)
	GateUnknown      = define("feature-gate-unknown", Error, waivable)
	ProfileInvalid   = define("profile-invalid", Error, waivable)
	FileNotMounted   = define("file-not-mounted", Error, waivable)
	MountInvalid     = define("mount-invalid", Warning, waivable)
	MountWrongType   = define("mount-wrong-type", Error, waivable)
	MountedTwice     = define("mounted-twice", Error, waivable)
	AuditLogsNothing = define("audit-logs-nothing", Warning, waivable)
	AnonymousOpen    = define("anonymous-access-open", Warning, waivable)
	AuthConflict     = define("auth-conflict", Error, waivable)
	HostPrerequisite = define("cis-host-prerequisite", Error, waivable)
)

// Auditing and single sign-on.
var (
	AuditRuleIdle      = define("audit-rule-never-matches", Warning, waivable)
	AuditLogsSecrets   = define("audit-logs-secrets", Warning, holding)
	AuditLogUnusable   = define("audit-log-unusable", Error, waivable)
	FileOfAnother      = define("file-of-another", Error, firm)
	AuditLogStrict     = define("audit-log-strict", Info, waivable)
	AuditLogSpace      = define("audit-log-space", Warning, waivable)
	AuditEventsLost    = define("audit-events-lost", Warning, waivable)
	TokenClaimsSystem  = define("token-may-claim-system", Warning, waivable)
	SignOnConflict     = define("sign-on-conflict", Error, firm)
	IssuerUnusable     = define("issuer-unusable", Warning, waivable)
	OwnSettingReplaced = define("own-setting-replaced", Info, waivable)
	ReleaseTooOld      = define("release-too-old", Error, firm)
)

// The node's own settings, and its other components.
var (
	SettingIgnored    = define("setting-ignored", Warning, waivable)
	SettingsConflict  = define("settings-conflict", Error, waivable)
	LabelRefused      = define("node-label-refused", Error, waivable)
	TaintInvalid      = define("node-taint-invalid", Error, waivable)
	CannotJoin        = define("cannot-join", Error, waivable)
	NetworkInvalid    = define("network-invalid", Error, waivable)
	SnapshotsAtRisk   = define("snapshots-at-risk", Warning, waivable)
	DiffersFromStored = define("differs-from-stored", Error, waivable)
	LeftoverCopy      = define("leftover-copy", Warning, waivable)
	TemplateBroken    = define("containerd-template-broken", Error, waivable)
	TemplateStale     = define("containerd-template-stale", Warning, waivable)
	ProxyMisroutes    = define("proxy-misroutes", Warning, waivable)
	SettingOverridden = define("setting-overridden", Warning, waivable)
	ManifestDeleted   = define("manifest-deleted", Warning, waivable)
	OneOffSwitch      = define("one-off-switch", Error, waivable)
	KubeconfigExposed = define("kubeconfig-writable-by-others", Warning, waivable)
)

// What goes wrong with time.
var (
	CertificateExpiring   = define("certificate-expiring", Warning, waivable)
	CertificateExpired    = define("certificate-expired", Error, waivable)
	CertificateNotRenewed = define("certificate-not-renewed", Warning, waivable)
	CertificateDamaged    = define("certificate-damaged", Error, waivable)
	SnapshotOverdue       = define("snapshot-overdue", Warning, waivable)
	DatabaseNearQuota     = define("etcd-near-quota", Warning, waivable)
)

// Registries. The last six are of `check --online`.
var (
	RegistryInvalid     = define("registry-invalid", Warning, waivable)
	RegistryUnused      = define("registry-setting-unused", Warning, waivable)
	MirrorUnusable      = define("registry-mirror-unusable", Warning, waivable)
	RegistryCertificate = define("registry-certificate-unusable", Warning, waivable)
	RegistryAnswers     = define("registry-answers", Info, firm)
	RegistryNameFailed  = define("registry-name-failed", Error, firm)
	RegistryUnreachable = define("registry-connection-failed", Error, firm)
	RegistryTLSFailed   = define("registry-certificate-failed", Error, firm)
	RegistryLoginFailed = define("registry-login-failed", Error, firm)
	RegistryPlainHTTP   = define("registry-plain-http", Error, firm)
)

type nature int

const (
	waivable   nature = iota
	firm              // no waiver or acceptance applies
	holding           // holds a change until it is waived, or accepted once
	particular        // holds a change until that very finding is accepted; no waiver applies
)

type traits struct {
	severity Severity
	nature   nature
}

// catalog has every code. Only define writes to it.
var catalog = map[Code]traits{}

func define(code Code, usual Severity, nature nature) Code {
	catalog[code] = traits{usual, nature}
	return code
}

// Codes lists every code.
func Codes() []Code { return slices.Sorted(maps.Keys(catalog)) }

// Known reports whether the code exists.
func (c Code) Known() bool { return catalog[c].severity != "" }

// Waivable reports whether a policy may waive the code.
func (c Code) Waivable() bool {
	return c.Known() && (catalog[c].nature == waivable || catalog[c].nature == holding)
}

// Holds reports whether the code marks a risk that an operator may accept, rather than a fault.
func (c Code) Holds() bool { return catalog[c].nature == holding || catalog[c].nature == particular }
