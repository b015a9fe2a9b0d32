package deploy

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// LossID names one particular loss of protection: what is lost, from which value, and to which.
type LossID string

// Consent stands for one entry under a policy's accept. Another reason for the same loss is another Consent.
type Consent string

// ConsentTo returns the Consent of an entry.
func ConsentTo(loss LossID, reason string) Consent {
	sum := sha256.Sum256([]byte(string(loss) + "\n" + reason))
	return Consent(fmt.Sprintf("%x", sum[:6]))
}

// ConsentsTo returns the Consent of each entry, sorted.
func ConsentsTo(reasons map[LossID]string) []Consent {
	var consents []Consent
	for loss, reason := range reasons {
		consents = append(consents, ConsentTo(loss, reason))
	}
	slices.Sort(consents)
	return consents
}
