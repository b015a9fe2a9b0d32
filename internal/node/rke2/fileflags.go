package rke2

import (
	"regexp"
	"slices"
)

// FileKind says what an edit of a named file means.
type FileKind int

// The kinds.
const (
	// NoFile is the kind of a flag that names no file to be read.
	NoFile FileKind = iota
	// Settings take effect at a start, and an older copy is a way back.
	Settings
	// Credentials take effect at a start too. An older copy is no way back, since it may trust what has been revoked.
	Credentials
	// Renewed files are certificates and keys that a component reloads by itself.
	Renewed
)

var (
	settingsFlags = []string{
		"config", FlagAdmissionFile, KeyAuditPolicyFile, "audit-webhook-config-file", "tracing-config-file", "egress-selector-config-file",
		"authentication-config", "authentication-token-webhook-config-file", "image-credential-provider-config",
		"authorization-config", "authorization-policy-file", "authorization-webhook-config-file",
	}
	renewedFlag = regexp.MustCompile(
		`^(tls-(cert|private-key)-file|(requestheader-)?client-ca-file|(proxy|kubelet)-client-.*|etcd-(cert|key)file|encryption-provider-config|cluster-signing-.*-file|(peer-)?(cert|key)-file)$`)
	credentialsFlag = regexp.MustCompile(`(-file|-cafile|-certificate-authority|kubeconfig|^cloud-config)$`)
)

// FileKind is the one rule for whether a flag names a file that its component reads.
// What RKE2 mounts is another question, since RKE2 goes by a flag's value and not by its name.
func (f Flag) FileKind() FileKind {
	isWritten := f.Name == "log-file" || f.Name == "lock-file"
	switch {
	case slices.Contains(settingsFlags, f.Name):
		return Settings
	case renewedFlag.MatchString(f.Name):
		return Renewed
	case credentialsFlag.MatchString(f.Name) && !isWritten:
		return Credentials
	}
	return NoFile
}
