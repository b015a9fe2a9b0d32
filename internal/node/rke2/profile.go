package rke2

import (
	"fmt"
	"strings"
)

// CIS reports whether the node runs under a CIS profile. The profile "etcd" is not one.
func (c Config) CIS() bool { return strings.HasPrefix(c.Text(KeyProfile), "cis") }

// Profiles lists the values of `profile` that a release accepts. For an unknown release, those are all that any has.
func (v Version) Profiles() []string {
	var profiles []string
	if v.Has(AcceptsCISProfile) {
		profiles = append(profiles, "cis")
	}
	if v.Has(AcceptsCIS123Profile) || !v.Known() {
		profiles = append(profiles, "cis-1.23")
	}
	if v.Has(AcceptsEtcdProfile) {
		profiles = append(profiles, "etcd")
	}
	return profiles
}

func (v Version) cisExemptions() string {
	namespaces := "kube-system"
	if v.Has(ExemptsCISOperator) {
		namespaces += ", cis-operator-system"
	}
	if v.Has(ExemptsComplianceOperator) {
		namespaces += ", compliance-operator-system"
	}
	if v.Has(ExemptsTigeraOperator) {
		namespaces += ", tigera-operator"
	}
	return namespaces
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

// DefaultPodSecurityVariants are all that DefaultPodSecurity gives, for any release and profile.
func DefaultPodSecurityVariants() [][]byte {
	variants := [][]byte{Version{}.DefaultPodSecurity(false)}
	for _, version := range []Version{{25, 0, 1}, {25, 2, 1}, {32, 13, 2}, {}} {
		variants = append(variants, version.DefaultPodSecurity(true))
	}
	return variants
}

// PrivilegedNamespaces are those in which RKE2 itself runs pods that Pod Security would refuse.
func (c Config) PrivilegedNamespaces() []string {
	if strings.Contains(strings.Join(c.Texts("cni"), ","), "calico") {
		return []string{"kube-system", "tigera-operator"}
	}
	return []string{"kube-system"}
}
