package rke2

import (
	"fmt"
	"strings"
)

// Paths that RKE2 uses unless told otherwise.
const (
	ConfigDir              = "/etc/rancher/rke2"
	DefaultConfigFile      = ConfigDir + "/config.yaml"
	DefaultPodSecurityFile = ConfigDir + "/rke2-pss.yaml"
	defaultAuditPolicyFile = ConfigDir + "/audit-policy.yaml"
	defaultDataDir         = "/var/lib/rancher/rke2"
)

// NewestMinor is the last minor that the tables of RKE2's own behaviour cover.
const NewestMinor = 36

// CIS reports whether the node runs under a CIS profile. The profile "etcd" is not one.
func (c Config) CIS() bool { return strings.HasPrefix(c.Text(KeyProfile), "cis") }

// Profiles lists the values of `profile` that a release accepts.
func (v Version) Profiles() []string {
	var profiles []string
	if v.since(Version{25, 15, 0}, Version{26, 10, 0}, Version{27, 7, 0}, Version{28, 2, 0}) {
		profiles = append(profiles, "cis")
	}
	if v.Minor <= 29 {
		profiles = append(profiles, "cis-1.23")
	}
	if v.since(Version{30, 14, 0}, Version{31, 10, 0}, Version{32, 6, 0}, Version{33, 2, 0}) {
		profiles = append(profiles, "etcd")
	}
	return profiles
}

func (v Version) cisExemptions() string {
	switch {
	case v.since(Version{33, 10, 0}, Version{34, 6, 0}, Version{35, 3, 0}):
		return "kube-system, compliance-operator-system, tigera-operator"
	case v.Minor == 32 && v.since(Version{32, 13, 2}):
		return "kube-system, cis-operator-system, compliance-operator-system, tigera-operator"
	case v.since(Version{25, 2, 0}):
		return "kube-system, cis-operator-system, tigera-operator"
	}
	return "kube-system, cis-operator-system"
}

// DefaultPodSecurity means what the rke2-pss.yaml that a release writes means. The file
// itself is no source: RKE2 stops refreshing it once the config names another.
func (v Version) DefaultPodSecurity(cis bool) []byte {
	defaults, exempt := "enforce: privileged", ""
	if cis {
		defaults, exempt = "enforce: restricted, audit: restricted, warn: restricted", v.cisExemptions()
	}
	return fmt.Appendf(nil, `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration:
    apiVersion: pod-security.admission.config.k8s.io/v1beta1
    kind: PodSecurityConfiguration
    defaults: {%s}
    exemptions: {namespaces: [%s]}
`, defaults, exempt)
}

// mountsServerDir reports whether the API server's pod sees all of <data>/server.
func (v Version) mountsServerDir() bool {
	return v.since(Version{27, 15, 0}, Version{28, 11, 0}, Version{29, 6, 0}, Version{30, 2, 0})
}

// UsesCLIv2 reports whether a list in a config file discards the same list in the environment.
func (v Version) UsesCLIv2() bool { return v.since(Version{31, 8, 0}, Version{32, 4, 0}) }

// limitsTokenLifetime reports whether the CIS profile turns off the extension of tokens' lifetimes.
func (v Version) limitsTokenLifetime() bool {
	return v.since(Version{31, 14, 0}, Version{32, 10, 0}, Version{33, 6, 0}, Version{34, 2, 0})
}

// RewritesManifest reports whether every start writes the API server's manifest, even an unchanged one.
func (v Version) RewritesManifest() bool {
	return v.since(Version{25, 13, 0}, Version{26, 8, 0}, Version{27, 5, 0})
}

// DefaultPodSecurityVariants are all that DefaultPodSecurity gives, for any release and profile.
func DefaultPodSecurityVariants() [][]byte {
	variants := [][]byte{Version{}.DefaultPodSecurity(false)}
	for _, version := range []Version{{25, 0, 1}, {25, 2, 1}, {32, 13, 2}, {}} {
		variants = append(variants, version.DefaultPodSecurity(true))
	}
	return variants
}
