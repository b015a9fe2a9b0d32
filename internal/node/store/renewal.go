package store

import (
	"maps"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/certs"
)

// Renewal is what the steward remembers of the restarts that were to renew certificates. It keeps the daemon from restarting for ever.
type Renewal struct {
	// Tried has the dates that they had then. One that a certificate still has is not tried for again.
	Tried certs.Dates `json:"tried,omitempty"`
	Last  time.Time   `json:"last,omitzero"`
}

// NoteTry is for a restart that is about to be made.
func (r *Renewal) NoteTry(dates certs.Dates, now time.Time) {
	if len(dates) == 0 {
		return
	}
	tried := certs.Dates{}
	maps.Copy(tried, r.Tried)
	maps.Copy(tried, dates)
	r.Tried, r.Last = tried, now
}

// Wants reports whether a certificate is worth a restart of its own.
func (r Renewal) Wants(certificate certs.Certificate, now time.Time) bool {
	// A day's margin makes sure that RKE2 finds it due too.
	const margin = 24 * time.Hour
	// RKE2 can be set to issue certificates that are due from their first day. So each gets half of its life.
	isYoung := !r.Last.IsZero() && now.After(r.Last) && now.Sub(r.Last) < certificate.Expires.Sub(now)
	return certificate.IsDue(now.Add(-margin)) && !r.Tried.Has(certificate) && !isYoung
}
