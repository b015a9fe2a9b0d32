// Package restart has the rules of a policy for when and how RKE2 may be restarted. They render to nothing.
package restart

import (
	"bytes"
	"encoding/json"
	"time"
)

// Rules say when and how RKE2 may be restarted. Their JSON form is stored.
type Rules struct {
	Manual            bool          `json:"manual,omitempty"`
	Windows           []Window      `json:"windows,omitempty"`
	Timeout           time.Duration `json:"timeout"`
	MaxPerHour        int           `json:"maxPerHour"`
	OnConfigChange    bool          `json:"onConfigChange,omitempty"`
	RenewCertificates bool          `json:"renewCertificates,omitempty"`
	MaxUnavailable    Share         `json:"maxUnavailable"` // of the workers
}

// Equal reports whether two restart sections say the same.
func (r Rules) Equal(other Rules) bool {
	ours, _ := json.Marshal(r) // numbers and text always marshal
	theirs, _ := json.Marshal(other)
	return bytes.Equal(ours, theirs)
}

// Share is a number, or a percentage.
type Share struct {
	Number  int  `json:"number"`
	Percent bool `json:"percent,omitempty"`
}

// Of rounds a percentage of a total down, though never to nothing.
func (s Share) Of(total int) int {
	if s.Percent {
		return max(1, total*s.Number/100)
	}
	return s.Number
}

// Default holds where there is no valid policy, and for what a policy leaves out.
func Default() Rules {
	return Rules{Timeout: 10 * time.Minute, MaxPerHour: 12, MaxUnavailable: Share{Number: 1}}
}
