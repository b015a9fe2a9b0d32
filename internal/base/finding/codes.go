package finding

import (
	"maps"
	"slices"
)

// Code names a kind of finding. Codes are promised to users, and docs/reference/findings.md has an entry for each.
type Code string

// Files and YAML.
const (
	FileUnreadable Code = "file-unreadable"
	FileUnseen     Code = "file-unseen"
	FileMissing    Code = "file-missing"
	YAMLInvalid    Code = "yaml-invalid"
	InputTooLarge  Code = "input-too-large"
	UnknownKey     Code = "unknown-key"
	RepeatedKey    Code = "repeated-key"
	WrongType      Code = "wrong-type"
	InvalidValue   Code = "invalid-value"
	ExtraDocument  Code = "extra-document"
)

// The policy, and the change that it asks for.
const (
	FileUnsafe           Code = "file-writable-by-others"
	PolicyUnsafe         Code = "policy-writable-by-others"
	SelectorNotKeyValue  Code = "selector-not-key-value"
	SelectorNotAllowed   Code = "selector-outside-whitelist"
	FlagRefused          Code = "flag-refused"
	TargetUnusable       Code = "target-unusable"
	BlockDamaged         Code = "block-damaged"
	BlockOutOfPlace      Code = "block-out-of-place"
	ProtectionLost       Code = "protection-lost"
	WeakerThanBase       Code = "weaker-than-base"
	AuthFlagChanged      Code = "auth-flag-changed"
	ClusterAtRisk        Code = "cluster-at-risk"
	IdentityChanged      Code = "identity-key-changed"
	NamespaceMissing     Code = "namespace-missing"
	NamespaceLoosened    Code = "namespace-loosened"
	NamespaceContested   Code = "namespace-contested"
	PatternsOverlap      Code = "patterns-overlap"
	FieldOwnedByOther    Code = "field-owned-by-other"
	ObjectRefused        Code = "object-refused"
	RehearsalFailed      Code = "rehearsal-failed"
	RehearsalUnavailable Code = "rehearsal-unavailable"
	InotifyUnavailable   Code = "inotify-unavailable"
	StateNotSaved        Code = "state-not-saved"
	RKE2Uninstalled      Code = "rke2-uninstalled"
	RestartPending       Code = "restart-pending"
	BaseChanged          Code = "base-changed"
	NodeBroken           Code = "node-broken"
	ProofInconclusive    Code = "proof-inconclusive"
	NothingToCheck       Code = "nothing-to-check"
	RancherJobsRefused   Code = "rancher-jobs-refused"
	ImagesNotPullable    Code = "images-not-pullable"
	PolicyMissing        Code = "policy-missing"
	PolicyNotRunning     Code = "policy-not-running"
	WouldRefuse          Code = "would-refuse-workloads"
	WouldFlag            Code = "would-flag-workloads"
	NoNodeMatches        Code = "selector-matches-no-node"
	AddOnRefused         Code = "add-on-refused"
	TwoServers           Code = "two-servers"
	ServersDiffer        Code = "servers-differ"
	ReleaseUnknown       Code = "release-unknown"
	NothingForRole       Code = "not-for-this-role"
)

// Hand edits of the files that RKE2 generates.
const (
	HandEdited      Code = "hand-edited"
	EditWouldBeLost Code = "hand-edit-would-be-lost"
	StrayManifest   Code = "stray-manifest"
)

// Admission.
const (
	AdmissionFileInvalid Code = "admission-file-invalid"
	AdmissionFileLoses   Code = "admission-file-overridden"
	EntryIgnored         Code = "admission-entry-ignored"
	PluginUnknown        Code = "plugin-unknown"
	PluginConflict       Code = "plugin-conflict"
	PluginNeedsConfig    Code = "plugin-needs-config"
	PluginRefusesPods    Code = "plugin-refuses-pods"
	PodSecurityLost      Code = "pod-security-lost"
	SystemNotExempt      Code = "system-namespace-not-exempt"
)

// RKE2's config and the host.
const (
	DanglingSymlink  Code = "dangling-symlink"
	FileNotRead      Code = "file-not-read"
	ValuesDiscarded  Code = "values-discarded"
	ItemIsMap        Code = "item-is-map"
	FlagUnknown      Code = "flag-unknown"
	GateUnknown      Code = "feature-gate-unknown"
	ProfileInvalid   Code = "profile-invalid"
	FileNotMounted   Code = "file-not-mounted"
	MountInvalid     Code = "mount-invalid"
	MountWrongType   Code = "mount-wrong-type"
	MountedTwice     Code = "mounted-twice"
	AuditLogsNothing Code = "audit-logs-nothing"
	AnonymousOpen    Code = "anonymous-access-open"
	AuthConflict     Code = "auth-conflict"
	HostPrerequisite Code = "cis-host-prerequisite"
)

// Auditing and single sign-on.
const (
	AuditRuleIdle      Code = "audit-rule-never-matches"
	AuditLogsSecrets   Code = "audit-logs-secrets"
	AuditLogUnusable   Code = "audit-log-unusable"
	FileOfAnother      Code = "file-of-another"
	AuditLogStrict     Code = "audit-log-strict"
	AuditLogSpace      Code = "audit-log-space"
	AuditEventsLost    Code = "audit-events-lost"
	TokenClaimsSystem  Code = "token-may-claim-system"
	SignOnConflict     Code = "sign-on-conflict"
	IssuerUnusable     Code = "issuer-unusable"
	OwnSettingReplaced Code = "own-setting-replaced"
	ReleaseTooOld      Code = "release-too-old"
)

// The node's own settings, and its other components.
const (
	SettingIgnored    Code = "setting-ignored"
	SettingsConflict  Code = "settings-conflict"
	LabelRefused      Code = "node-label-refused"
	TaintInvalid      Code = "node-taint-invalid"
	CannotJoin        Code = "cannot-join"
	NetworkInvalid    Code = "network-invalid"
	SnapshotsAtRisk   Code = "snapshots-at-risk"
	DiffersFromStored Code = "differs-from-stored"
	LeftoverCopy      Code = "leftover-copy"
	TemplateBroken    Code = "containerd-template-broken"
)

// Registries. The last six are of `check --online`.
const (
	RegistryInvalid     Code = "registry-invalid"
	RegistryUnused      Code = "registry-setting-unused"
	RegistryCertificate Code = "registry-certificate-unusable"
	RegistryAnswers     Code = "registry-answers"
	RegistryNameFailed  Code = "registry-name-failed"
	RegistryUnreachable Code = "registry-connection-failed"
	RegistryTLSFailed   Code = "registry-certificate-failed"
	RegistryLoginFailed Code = "registry-login-failed"
	RegistryPlainHTTP   Code = "registry-plain-http"
)

type nature int

const (
	waivable   nature = iota
	firm              // no waiver or acceptance applies
	holding           // holds a change until it is waived, or accepted once
	particular        // holds a change until that very finding is accepted; no waiver applies
)

var catalog = map[Code]struct {
	severity Severity
	nature   nature
}{
	FileUnreadable: {Error, firm},
	FileUnseen:     {Info, firm},
	FileMissing:    {Error, waivable},
	YAMLInvalid:    {Error, firm},
	InputTooLarge:  {Error, firm},
	UnknownKey:     {Error, waivable},
	RepeatedKey:    {Error, waivable},
	WrongType:      {Error, waivable},
	InvalidValue:   {Error, waivable},
	ExtraDocument:  {Warning, waivable},

	FileUnsafe:           {Error, waivable},
	PolicyUnsafe:         {Error, firm},
	SelectorNotKeyValue:  {Error, firm},
	SelectorNotAllowed:   {Error, waivable},
	FlagRefused:          {Error, firm},
	TargetUnusable:       {Error, firm},
	BlockDamaged:         {Error, firm},
	BlockOutOfPlace:      {Warning, waivable},
	ProtectionLost:       {Error, particular},
	WeakerThanBase:       {Error, holding},
	AuthFlagChanged:      {Error, holding},
	ClusterAtRisk:        {Error, holding},
	IdentityChanged:      {Error, holding},
	NamespaceMissing:     {Info, waivable},
	NamespaceLoosened:    {Warning, waivable},
	NamespaceContested:   {Warning, waivable},
	PatternsOverlap:      {Error, firm},
	FieldOwnedByOther:    {Warning, waivable},
	ObjectRefused:        {Warning, waivable},
	RehearsalFailed:      {Error, waivable},
	RehearsalUnavailable: {Warning, waivable},
	InotifyUnavailable:   {Warning, firm},
	StateNotSaved:        {Warning, firm},
	RKE2Uninstalled:      {Warning, waivable},
	RestartPending:       {Warning, waivable},
	BaseChanged:          {Warning, waivable},
	NodeBroken:           {Error, firm},
	ProofInconclusive:    {Warning, firm},
	NothingToCheck:       {Warning, waivable},
	RancherJobsRefused:   {Warning, waivable},
	ImagesNotPullable:    {Warning, waivable},
	PolicyMissing:        {Info, waivable},
	PolicyNotRunning:     {Warning, waivable},
	WouldFlag:            {Warning, waivable},
	WouldRefuse:          {Error, holding},
	NoNodeMatches:        {Warning, waivable},
	AddOnRefused:         {Warning, waivable},
	TwoServers:           {Info, waivable},
	ServersDiffer:        {Warning, waivable},
	ReleaseUnknown:       {Info, waivable},
	NothingForRole:       {Info, waivable},

	HandEdited:      {Warning, waivable},
	EditWouldBeLost: {Error, holding},
	StrayManifest:   {Warning, waivable},

	AdmissionFileInvalid: {Error, firm},
	AdmissionFileLoses:   {Warning, waivable},
	EntryIgnored:         {Warning, waivable},
	PluginUnknown:        {Error, waivable},
	PluginConflict:       {Error, firm},
	PluginNeedsConfig:    {Error, firm},
	PluginRefusesPods:    {Error, waivable},
	PodSecurityLost:      {Warning, waivable},
	SystemNotExempt:      {Error, waivable},

	DanglingSymlink:    {Error, firm},
	FileNotRead:        {Warning, waivable},
	ValuesDiscarded:    {Warning, waivable},
	ItemIsMap:          {Error, waivable},
	FlagUnknown:        {Error, waivable},
	GateUnknown:        {Error, waivable},
	ProfileInvalid:     {Error, waivable},
	FileNotMounted:     {Error, waivable},
	MountInvalid:       {Warning, waivable},
	MountWrongType:     {Error, waivable},
	MountedTwice:       {Error, waivable},
	AuditLogsNothing:   {Warning, waivable},
	AuditRuleIdle:      {Warning, waivable},
	AuditLogsSecrets:   {Warning, holding},
	AuditLogUnusable:   {Error, waivable},
	FileOfAnother:      {Error, firm},
	AuditLogStrict:     {Info, waivable},
	AuditLogSpace:      {Warning, waivable},
	AuditEventsLost:    {Warning, waivable},
	TokenClaimsSystem:  {Warning, waivable},
	SignOnConflict:     {Error, firm},
	IssuerUnusable:     {Warning, waivable},
	OwnSettingReplaced: {Info, waivable},
	ReleaseTooOld:      {Error, firm},
	AnonymousOpen:      {Warning, waivable},
	AuthConflict:       {Error, waivable},
	HostPrerequisite:   {Error, waivable},

	SettingIgnored:    {Warning, waivable},
	SettingsConflict:  {Error, waivable},
	LabelRefused:      {Error, waivable},
	TaintInvalid:      {Error, waivable},
	CannotJoin:        {Error, waivable},
	NetworkInvalid:    {Error, waivable},
	SnapshotsAtRisk:   {Warning, waivable},
	DiffersFromStored: {Error, waivable},
	LeftoverCopy:      {Warning, waivable},
	TemplateBroken:    {Error, waivable},

	RegistryInvalid:     {Warning, waivable},
	RegistryUnused:      {Warning, waivable},
	RegistryCertificate: {Warning, waivable},
	RegistryAnswers:     {Info, firm},
	RegistryNameFailed:  {Error, firm},
	RegistryUnreachable: {Error, firm},
	RegistryTLSFailed:   {Error, firm},
	RegistryLoginFailed: {Error, firm},
	RegistryPlainHTTP:   {Error, firm},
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
