package rke2

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
)

// Version is an RKE2 release. The zero Version is an unknown one.
type Version struct {
	Minor, Patch int
	Build        int // the N of +rke2rN; 0 if unknown
}

// anyPatch stands for the newest patch release, where only the minor was given.
const anyPatch = math.MaxInt

var versionPattern = regexp.MustCompile(`^v?1\.(\d{1,3})(?:\.(\d{1,4}|x))?(?:-rc\d+)?(?:[+-]rke2r(\d{1,3})(?:-[\w.-]+)?)?$`)

// ParseVersion reads v1.34.1+rke2r1, an image tag such as v1.34.1-rke2r1-build20250910, or just 1.34.
func ParseVersion(text string) (Version, error) {
	match := versionPattern.FindStringSubmatch(text)
	if match == nil {
		return Version{}, fmt.Errorf("%q is not an RKE2 version; write one like v1.34.1+rke2r1", text)
	}
	version := Version{Patch: anyPatch}
	version.Minor, _ = strconv.Atoi(match[1])
	if patch, err := strconv.Atoi(match[2]); err == nil {
		version.Patch = patch
	}
	version.Build, _ = strconv.Atoi(match[3])
	return version, nil
}

// Known reports whether the release is known.
func (v Version) Known() bool { return v.Minor != 0 }

func (v Version) String() string {
	switch {
	case !v.Known():
		return "unknown"
	case v.Patch == anyPatch:
		return fmt.Sprintf("v1.%d", v.Minor)
	case v.Build == 0:
		return fmt.Sprintf("v1.%d.%d", v.Minor, v.Patch)
	}
	return fmt.Sprintf("v1.%d.%d+rke2r%d", v.Minor, v.Patch, v.Build)
}

// Differs reports whether two releases are known to be different ones.
func (v Version) Differs(other Version) bool {
	return v.Known() && other.Known() &&
		(v.Minor != other.Minor || v.Patch != other.Patch || v.Build != other.Build && v.Build != 0 && other.Build != 0)
}

// since reports whether v has a change that came with these releases, one for each minor and oldest
// first. Later minors have it from their start, and so has an unknown release.
func (v Version) since(firsts ...Version) bool {
	for _, first := range firsts {
		if v.Minor == first.Minor {
			return cmp.Or(cmp.Compare(v.Patch, first.Patch), cmp.Compare(max(v.Build, 1), first.Build)) >= 0
		}
	}
	return !v.Known() || v.Minor > firsts[len(firsts)-1].Minor
}

// NewestMinor is the last minor that the tables of RKE2's own behaviour cover.
const NewestMinor = 36

// Behaviour is something that only some releases of RKE2 do.
type Behaviour int

// The behaviours. The table below says which releases have each.
const (
	// AcceptsCISProfile, AcceptsCIS123Profile and AcceptsEtcdProfile are the values of `profile` that do not stop RKE2.
	AcceptsCISProfile Behaviour = iota
	AcceptsCIS123Profile
	AcceptsEtcdProfile

	// ExemptsCISOperator, ExemptsComplianceOperator and ExemptsTigeraOperator are the namespaces
	// that the CIS profile exempts from Pod Security, beside kube-system.
	ExemptsCISOperator
	ExemptsComplianceOperator
	ExemptsTigeraOperator

	// LimitsTokenLifetime means that the CIS profile turns off the extension of tokens' lifetimes.
	LimitsTokenLifetime
	// YieldsToAuthFiles means that authentication-config drops RKE2's anonymous-auth, and authorization-config its authorization-mode.
	YieldsToAuthFiles
	// HeedsAuditLogPath means that the operator's audit-log-path replaces RKE2's, and that its folder is mounted.
	HeedsAuditLogPath
	// OmitsAuditLogPath means that RKE2 passes an audit policy with no log to write to.
	OmitsAuditLogPath
	// MountsAuditLogAsFile means that a log that exists is mounted read-only like any named file, unless its path has audit.log in it.
	MountsAuditLogAsFile

	// MountsServerDir means that the API server's pod sees all of <data>/server.
	MountsServerDir
	// TypesMounts means that an extra mount can be a file, and can name its type in a fourth field. Before, each was a folder.
	TypesMounts
	// CarriesMountTypeOver means that an extra mount that names no type gets the type of the one before it.
	CarriesMountTypeOver

	// ListsDiscardVariables means that a list in a config file discards the same list in the environment.
	ListsDiscardVariables
	// RewritesManifest means that every start writes the API server's manifest, even an unchanged one.
	RewritesManifest
	// WritesHostsFiles means that containerd gets its registries as hosts.toml files, and not in its config.toml.
	WritesHostsFiles
	// HasBaseTemplate means that a containerd template can include RKE2's own.
	HasBaseTemplate
	// RunsContainerd2 means that config-v3.toml.tmpl is read, and comes before config.toml.tmpl.
	RunsContainerd2

	// UsesKubeletDropIns means that the kubelet's defaults are a drop-in and not flags, and that the operator's config is copied beside it.
	UsesKubeletDropIns
	// TakesKubeletLogFlags means that RKE2 takes the logging flags out of kubelet-arg, and acts on them itself.
	TakesKubeletLogFlags

	// AcceptsFlannel and AcceptsTraefik are values of cni and of ingress-controller.
	AcceptsFlannel
	AcceptsTraefik
	// ChecksIngress means that RKE2 exits on an unknown ingress-controller.
	ChecksIngress
	// AcceptsRegistryPath means that system-default-registry may have a path after its host.
	AcceptsRegistryPath

	// HasIngressKey, HasReconcileIntervalKey and HasEncryptionProviderKey each mean that the release has that key.
	HasIngressKey
	HasReconcileIntervalKey
	HasEncryptionProviderKey
	// DropsEmptyCNI means that one empty item of cni is left out, unless it is the only item.
	DropsEmptyCNI

	// CachesImports means that a start skips the archives of images that agent/images/.cache.json lists.
	CachesImports
	// DefragmentsAtStart means that every start defragments the node's etcd member. The last releases with it are inferred from dates.
	DefragmentsAtStart

	// HasAdmissionPolicies means that the API server has ValidatingAdmissionPolicy as v1, with no gate.
	HasAdmissionPolicies

	// TrimsStoredToken means that space around server/token does not count, and that an empty file is made anew.
	// Its first releases are inferred from dates, but for that of v1.33.
	TrimsStoredToken
	// KeepsOwnHostsFiles means that a start spares a hand-made hosts.toml for a registry that registries.yaml does not name.
	KeepsOwnHostsFiles

	// RenewsEarly means that a start renews leaves with 120 days left, and not 90, and also those of the scheduler and the controller manager.
	RenewsEarly
	// IssuesAgentCertificates means that kube-proxy's and the agent's client certificates are new at each start, and no copies of a server's.
	IssuesAgentCertificates
	// StartsWithExpiredSupervisor means that a start gets past an expired certificate on port 9345.
	StartsWithExpiredSupervisor
)

// span is the releases that have a behaviour. Each list has the first release on the new side, for each minor that changed.
// With no from, the behaviour is as old as v1.25.0. With no until, the newest release still has it.
type span struct{ from, until []Version }

var releases = map[Behaviour]span{
	AcceptsCISProfile:    {from: []Version{{25, 15, 0}, {26, 10, 0}, {27, 7, 0}, {28, 2, 0}}},
	AcceptsCIS123Profile: {until: []Version{{30, 0, 0}}},
	AcceptsEtcdProfile:   {from: []Version{{30, 14, 0}, {31, 10, 0}, {32, 6, 0}, {33, 2, 0}}},

	ExemptsCISOperator:        {until: []Version{{33, 10, 0}, {34, 6, 0}, {35, 3, 0}}},
	ExemptsComplianceOperator: {from: []Version{{32, 13, 2}, {33, 10, 0}, {34, 6, 0}, {35, 3, 0}}},
	ExemptsTigeraOperator:     {from: []Version{{25, 2, 0}}},

	LimitsTokenLifetime:  {from: []Version{{31, 14, 0}, {32, 10, 0}, {33, 6, 0}, {34, 2, 0}}},
	YieldsToAuthFiles:    {from: []Version{{31, 10, 0}, {32, 6, 0}, {33, 2, 0}}},
	HeedsAuditLogPath:    {from: []Version{{25, 9, 0}, {26, 4, 0}}},
	MountsAuditLogAsFile: {until: []Version{{25, 10, 0}, {26, 5, 0}, {27, 2, 0}}},
	OmitsAuditLogPath: {
		from:  []Version{{25, 10, 0}, {26, 5, 0}, {27, 2, 0}},
		until: []Version{{25, 12, 0}, {26, 7, 0}, {27, 4, 0}},
	},

	MountsServerDir: {from: []Version{{27, 15, 0}, {28, 11, 0}, {29, 6, 0}, {30, 2, 0}}},
	TypesMounts:     {from: []Version{{27, 13, 0}, {28, 9, 0}, {29, 4, 0}}},
	CarriesMountTypeOver: {
		from:  []Version{{27, 13, 0}, {28, 9, 0}, {29, 4, 0}},
		until: []Version{{29, 13, 0}, {30, 9, 0}, {31, 5, 0}, {32, 1, 0}},
	},

	ListsDiscardVariables: {from: []Version{{31, 8, 0}, {32, 4, 0}}},
	RewritesManifest:      {from: []Version{{25, 13, 0}, {26, 8, 0}, {27, 5, 0}}},
	WritesHostsFiles:      {from: []Version{{26, 13, 0}, {27, 10, 0}, {28, 6, 0}, {29, 1, 0}}},
	HasBaseTemplate:       {from: []Version{{25, 13, 0}, {26, 8, 0}, {27, 5, 0}, {28, 1, 0}}},
	RunsContainerd2:       {from: []Version{{31, 6, 0}, {32, 2, 0}}},

	UsesKubeletDropIns:   {from: []Version{{32, 0, 0}}},
	TakesKubeletLogFlags: {from: []Version{{26, 2, 0}}},

	AcceptsFlannel:      {from: []Version{{26, 14, 0}, {27, 11, 0}, {28, 7, 0}, {29, 2, 0}}},
	AcceptsTraefik:      {from: []Version{{30, 3, 0}}},
	ChecksIngress:       {from: []Version{{27, 16, 0}, {28, 12, 0}, {29, 7, 0}, {30, 3, 0}}, until: []Version{{36, 0, 0}}},
	AcceptsRegistryPath: {from: []Version{{32, 13, 2}, {33, 10, 0}, {34, 6, 0}, {35, 3, 0}}},

	HasIngressKey:            {from: []Version{{27, 16, 0}, {28, 12, 0}, {29, 7, 0}, {30, 3, 0}}},
	HasReconcileIntervalKey:  {from: []Version{{29, 15, 0}, {30, 11, 0}, {31, 7, 0}, {32, 3, 0}}},
	HasEncryptionProviderKey: {from: []Version{{30, 12, 0}, {31, 8, 0}, {32, 4, 0}}},
	DropsEmptyCNI:            {until: []Version{{27, 16, 0}, {28, 12, 0}, {29, 7, 0}, {30, 3, 0}}},

	CachesImports:      {from: []Version{{30, 13, 0}, {31, 9, 0}, {32, 5, 0}, {33, 1, 0}}},
	DefragmentsAtStart: {until: []Version{{34, 10, 0}, {35, 7, 0}, {36, 3, 0}}},

	HasAdmissionPolicies: {from: []Version{{30, 0, 0}}},

	TrimsStoredToken:   {from: []Version{{32, 12, 0}, {33, 8, 0}, {34, 4, 0}, {35, 1, 0}}},
	KeepsOwnHostsFiles: {from: []Version{{28, 14, 0}, {29, 9, 0}, {30, 5, 0}, {31, 1, 0}}},

	RenewsEarly:                 {from: []Version{{30, 13, 0}, {31, 9, 0}, {32, 5, 0}, {33, 1, 0}}},
	IssuesAgentCertificates:     {from: []Version{{29, 13, 0}, {30, 9, 0}, {31, 5, 0}, {32, 1, 0}}},
	StartsWithExpiredSupervisor: {from: []Version{{30, 14, 0}, {31, 10, 0}, {32, 6, 0}, {33, 2, 0}}},
}

// laterKeys are keys that older releases do not have. It lists only those whose values the steward judges.
var laterKeys = map[string]Behaviour{
	"etcd-snapshot-reconcile-interval": HasReconcileIntervalKey,
	"ingress-controller":               HasIngressKey,
	"secrets-encryption-provider":      HasEncryptionProviderKey,
}

// Skips reports whether the release is known to be too old for a key, so that RKE2 ignores it in a config file.
func (v Version) Skips(key string) bool {
	behaviour, isLater := laterKeys[key]
	return isLater && !v.Has(behaviour)
}

// Has reports whether the release has a behaviour. An unknown release is taken for the newest.
func (v Version) Has(behaviour Behaviour) bool {
	span := releases[behaviour]
	begun := span.from == nil || v.since(span.from...)
	ended := span.until != nil && v.since(span.until...)
	return begun && !ended
}
