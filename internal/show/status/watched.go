package status

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// noteWatched adds the state of the issuers and the audit log. None of these findings holds up a change.
func (a *Assessment) noteWatched(status *Status) {
	status.Issuers, status.AuditLog = a.Watched.Issuers, a.Watched.AuditLog
	var found finding.List
	if space := a.Watched.AuditLog; space != nil && space.IsLow() {
		found.Add(spaceFinding(*space))
	}
	for _, issuer := range a.Watched.Issuers {
		if issuer.Refusal != nil {
			doubt := issuer.Doubt()
			found.Add(finding.IssuerUnusable.At(finding.Place{}, "%s", doubt).
				So("Its users get a bare 401, at the latest when its keys change.").Do("%s", doubt.Fix))
			status.Proof.lower(ProofInconclusive, doubt)
		}
	}
	if loss := a.Watched.AuditLoss; loss != nil {
		found.Add(finding.AuditEventsLost.At(finding.Place{}, "%s", *loss).So("What happens in the cluster goes unrecorded there.").Do("%s", loss.Fix))
		status.Proof.lower(ProofFailed, *loss)
	}
	a.addUnlessWaived(status, found)
}

// lower takes a proof down to a result, unless it is as bad already.
func (p *Proof) lower(result ProofResult, doubt prove.Doubt) {
	if p != nil && p.Result != ProofFailed && p.Result != result {
		p.Result, p.Reason, p.IsOfNode = result, doubt.Cause, true
	}
}

func spaceFinding(space prove.LogSpace) finding.Finding {
	effect := "When it is full, audit events are silently lost."
	if space.Strict {
		effect = "When it is full, the API server refuses requests with 500."
	}
	const mebibyte = 1 << 20
	return finding.AuditLogSpace.At(finding.In(space.Path), "the audit log's disk has %d MiB free, and should have %d MiB for the files to come", space.Free/mebibyte, space.Needed/mebibyte).
		So("%s", effect).Do("free some space, move the log, or keep fewer files")
}

// troubles are what the watch has found wrong. No event would tell when they end.
func (a *Assessment) troubles() (doubts []prove.Doubt) {
	if loss := a.Watched.AuditLoss; loss != nil {
		doubts = append(doubts, *loss)
	}
	for _, issuer := range a.Watched.Issuers {
		if issuer.Refusal != nil {
			doubts = append(doubts, issuer.Doubt())
		}
	}
	return doubts
}

func (a *Assessment) isWatched(doubt prove.Doubt) bool {
	return slices.ContainsFunc(a.troubles(), func(trouble prove.Doubt) bool { return trouble.Cause == doubt.Cause })
}
