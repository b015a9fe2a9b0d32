package deploy

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
)

// PolicyDigest names what a policy asks for. It is the same on every node, and in every release of the steward.
type PolicyDigest string

// InputsDigest names all that a plan rests on: the policy, RKE2's release and the operator's files.
type InputsDigest string

// Digest is the short hash of named files that revisions and a deployment's other digests are made with.
func Digest(files map[string][]byte) string {
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(hash, "%q %d\n%s", name, len(files[name]), files[name])
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

// SecretFor returns the content that another deployment had under a name, if this one has it under any, or nil.
// Renderings give the same content different names.
func (d Deployment) SecretFor(name, digest string) []byte {
	for own := range d.Secrets {
		if Digest(map[string][]byte{name: d.Files[own]}) == digest {
			return d.Files[own]
		}
	}
	return nil
}
