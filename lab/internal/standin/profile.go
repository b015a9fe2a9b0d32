package standin

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"
)

const defaultPodSecurityFile = "/etc/rancher/rke2/rke2-pss.yaml"

func (n *node) cis() bool { return strings.HasPrefix(n.flags.last("profile", ""), "cis") }

// checkProfile knows the profiles of the patch releases that the lab can install.
func (n *node) checkProfile() error {
	profile := n.flags.last("profile", "")
	accepted := map[string]bool{"": true, "cis-1.23": n.minor <= 29, "cis": n.minor >= 29, "etcd": n.minor >= 33}
	if !accepted[profile] {
		return fmt.Errorf("invalid value provided for --profile flag: %s", profile)
	}
	if profile != "" && n.server {
		if _, err := user.Lookup("etcd"); err != nil {
			return fmt.Errorf("missing required: %w", err)
		}
	}
	if !n.cis() {
		return nil
	}
	if n.flags.last("protect-kernel-defaults", "") == "false" {
		return errors.New("--protect-kernel-defaults must be true when using --profile=" + profile)
	}
	for name, want := range Sysctls {
		if got, _ := os.ReadFile("/proc/sys/" + name); strings.TrimSpace(string(got)) != want {
			return fmt.Errorf("invalid kernel parameter value %s - expected %s", name, want)
		}
	}
	return nil
}

// Sysctls are the kernel settings that the CIS profile and the kubelet ask for.
var Sysctls = map[string]string{
	"vm/overcommit_memory": "1", "vm/panic_on_oom": "0", "kernel/panic": "10", "kernel/panic_on_oops": "1",
}

func (n *node) writePodSecurity() error {
	if n.flags.last("pod-security-admission-config-file", "") != "" {
		return nil
	}
	modes, level, exempt := []string{"enforce"}, "privileged", ""
	if n.cis() {
		modes, level = []string{"enforce", "audit", "warn"}, "restricted"
		exempt = "kube-system, cis-operator-system, tigera-operator"
		if n.exemptsComplianceOperator() {
			exempt = "kube-system, compliance-operator-system, tigera-operator"
		}
	}
	var defaults strings.Builder
	for _, mode := range modes {
		fmt.Fprintf(&defaults, "      %s: %q\n      %s-version: \"latest\"\n", mode, level, mode)
	}
	content := fmt.Sprintf(`apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration:
    apiVersion: pod-security.admission.config.k8s.io/v1beta1
    kind: PodSecurityConfiguration
    defaults:
%s    exemptions:
      usernames: []
      runtimeClasses: []
      namespaces: [%s]
`, defaults.String(), exempt)
	return errors.Join(os.MkdirAll("/etc/rancher/rke2", 0o755), os.WriteFile(defaultPodSecurityFile, []byte(content), 0o600))
}
