package rke2

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"strings"
)

// NodeName is the name of the node's Node, or the one that RKE2's first start would give it. It is "" if the files do not tell.
func (s *Snapshot) NodeName() string {
	hostname := func(path string) string { return strings.TrimSpace(string(s.Files.Peek(path))) }
	name := cmp.Or(s.givenName, s.CertifiedName(), s.Base.Text("node-name"), hostname("/proc/sys/kernel/hostname"), hostname("/etc/hostname"))
	return strings.ToLower(name)
}

// CertifiedName is the name of the Node as the kubelet's certificate has it, or "" until RKE2 has made that.
func (s *Snapshot) CertifiedName() string {
	block, _ := pem.Decode(s.Files.Peek(s.Base.DataPath("agent/client-kubelet.crt")))
	if block == nil {
		return ""
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(certificate.Subject.CommonName, "system:node:")
}
