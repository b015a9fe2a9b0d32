package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Digest names what the policy asks for: the same on every node, and whatever its comments, order
// and spelling. It leaves out when to restart, the test pod and what is waived or accepted, so that editing those
// does not bring back a change that failed.
func (p *Policy) Digest() deploy.PolicyDigest { return p.digest }

// canonicalForm is the members of the JSON object that a digest is of. Every release must give the same ones, in the same order.
type canonicalForm []string

func (c *canonicalForm) addSection(one section.Section, settings section.Settings) {
	if !one.DigestsFlat {
		c.add(slices.Min(slices.Collect(maps.Keys(one.Keys))), settings)
		return
	}
	object := marshal(settings)
	if members := object[1 : len(object)-1]; members != "" {
		*c = append(*c, members)
	}
}

func (c *canonicalForm) add(key string, value any) { *c = append(*c, marshal(key)+":"+marshal(value)) }

func (c canonicalForm) digest() deploy.PolicyDigest {
	sum := sha256.Sum256([]byte("{" + strings.Join(c, ",") + "}"))
	return deploy.PolicyDigest(hex.EncodeToString(sum[:6]))
}

func marshal(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("policy: text, lists and maps always marshal: %v", err))
	}
	return string(data)
}
