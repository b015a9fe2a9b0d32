package scenario_test

import (
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
)

const password = "planted-password"

// tlsAndLogin is what a service on server-1 needs to serve TLS and ask for the password: a self-signed pair, and a bcrypt hash.
func tlsAndLogin(t *testing.T) (cert, key, hash string) {
	stem := t.TempDir() + "/server"
	must(t, pki.NewCA(stem, "server-1"))
	hashed, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	return readFile(t, stem+".crt"), readFile(t, stem+".key"), string(hashed)
}
