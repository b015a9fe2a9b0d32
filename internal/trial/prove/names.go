package prove

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"slices"
)

// certificateHasNames looks for the names that the policy gives under tls-san. One that is missing harms nothing that worked, and so is only a doubt.
func certificateHasNames(_ context.Context, s Subject) Verdict {
	if len(s.Expect.Names) == 0 {
		return passed()
	}
	file := s.target.Files.Read(s.Base.DataPath("server/tls/serving-kube-apiserver.crt"))
	certificate := &x509.Certificate{}
	if block, _ := pem.Decode(file.Data); block != nil {
		if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificate = parsed
		}
	}
	for _, name := range s.Expect.Names {
		if certificate.VerifyHostname(name) != nil && !slices.Contains(certificate.DNSNames, name) {
			return doubtful(Doubt{
				Cause:  "the API server's certificate lacks the name " + name,
				Detail: file.Path,
				Effect: "A client that uses that name refuses the connection.",
				Fix:    "see whether RKE2's log speaks of that name",
			})
		}
	}
	return passed("the API server's certificate has the policy's names")
}
