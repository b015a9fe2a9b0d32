package rke2

import "testing"

func TestWhichFlagsNameAFile(t *testing.T) {
	for want, names := range map[FileKind][]string{
		NoFile:      {"log-file", "lock-file", "cert-dir", "runtime-config", "cluster-signing-duration", "log-file-max-size"},
		Settings:    {"config", FlagAdmissionFile, "audit-policy-file", "authentication-config"},
		Credentials: {"token-auth-file", "etcd-cafile", "authentication-kubeconfig", "cloud-config"},
		Renewed:     {"tls-cert-file", "etcd-keyfile", "kubelet-client-key", "cluster-signing-kubelet-client-key-file"},
	} {
		for _, name := range names {
			if got := (Flag{Name: name}).FileKind(); got != want {
				t.Errorf("%s has kind %d, want %d", name, got, want)
			}
		}
	}
}
