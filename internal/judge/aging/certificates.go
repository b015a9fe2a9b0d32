package aging

import (
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// The alerts in packaging/monitoring have the same limits. A new CA takes planning, and RKE2 itself warns a year ahead.
const (
	leafWarning = 30 * day
	caWarning   = 365 * day
)

// Certificates are those that a node uses.
type Certificates struct {
	First certs.Certificate `json:"first"`
	// RestartRenews says that a restart now would renew the First.
	RestartRenews bool                `json:"restartRenews"`
	All           []certs.Certificate `json:"all"`

	now time.Time
}

func certificatesOf(node observe.Machine) *Certificates {
	all := node.Certificates.All
	if len(all) == 0 {
		return nil
	}
	return &Certificates{First: all[0], RestartRenews: all[0].IsRenewedAt(node.Now), All: all, now: node.Now}
}

// String names the first to expire, and says whether a restart would renew it now.
func (c *Certificates) String() string {
	renewal := "no restart renews it"
	switch {
	case c.First.Renewal == certs.AtEveryStart && !c.First.IsServed:
		renewal = "every restart renews it"
	case c.RestartRenews:
		renewal = "a restart would renew it now"
	case c.First.Renewal != certs.Never:
		renewal = "a restart would not renew it before " + clock.Date(c.First.Due.Add(day))
	}
	return fmt.Sprintf("%s is the first to run out, and %s; %s", c.First.Name, ending(c.First, c.now), renewal)
}

// ending gives the days only for a person's line. A finding that changed daily would be logged daily.
func ending(certificate certs.Certificate, now time.Time) string {
	if certificate.HasExpired(now) {
		return "expired on " + clock.Date(certificate.Expires)
	}
	return fmt.Sprintf("expires on %s, in %d days", clock.Date(certificate.Expires), certificate.Expires.Sub(now).Round(day)/day)
}

// troubles has one finding for all the certificates that have the same trouble and the same fix.
func troubles(node *observe.Node, certificates []certs.Certificate) (found finding.List) {
	var firsts []finding.Finding
	groups := map[finding.Finding][]certs.Certificate{}
	for _, one := range certificates {
		kind := troubleOf(node, one)
		if kind.Code != "" && groups[kind] == nil {
			firsts = append(firsts, kind)
		}
		groups[kind] = append(groups[kind], one)
	}
	for _, kind := range firsts {
		group := groups[kind]
		kind.Place, kind.Message = finding.In(group[0].File), describe(group, node.Now)
		found.Add(kind)
	}
	return found
}

// damage has nothing on a tree, which may have stand-ins for the files since it is not meant to have secrets.
func damage(node observe.Machine) (found finding.List) {
	if !node.Live {
		return nil
	}
	for _, path := range node.Certificates.Damaged {
		found.Add(finding.CertificateDamaged.At(finding.In(path), "%s has no certificate in it", path).
			So("RKE2 does not replace such a file, and its next start would fail.").Do("delete it; RKE2 then writes it anew at its next start"))
	}
	return found
}

func describe(group []certs.Certificate, now time.Time) string {
	first, noun, verb := group[0], "certificate", "expires"
	if first.IsCA {
		noun = "CA"
	}
	if first.HasExpired(now) {
		verb = "expired"
	}
	text := fmt.Sprintf("the %s %s %s on %s", noun, first.Name, verb, clock.Date(first.Expires))
	if first.IsServed {
		text = fmt.Sprintf("the certificate that is served as %s %s on %s", first.Name, verb, clock.Date(first.Expires))
	}
	if len(group) > 1 {
		text += fmt.Sprintf(", and %d more by %s", len(group)-1, clock.Date(group[len(group)-1].Expires))
	}
	return text
}

// troubleOf returns a finding with no place and no message, or the zero Finding for a certificate that is in order.
func troubleOf(node *observe.Node, one certs.Certificate) finding.Finding {
	warning := leafWarning
	if one.IsCA {
		warning = caWarning
	}
	code, effect := finding.CertificateExpiring, "What depends on it will then stop working."
	wasTried := node.State.Renewal.Tried.Has(one) && !node.State.ChangeInProgress()
	switch {
	case one.HasExpired(node.Now):
		code, effect = finding.CertificateExpired, "What depends on it is refused at its next connection."
	case wasTried:
		code, effect = finding.CertificateNotRenewed, "A restart should have renewed it and did not, so the daemon does not restart for it again."
	case one.Expires.Sub(node.Now) > warning:
		return finding.Finding{}
	}
	return code.At(finding.Place{}, "").So("%s", effect).Do("%s", fixFor(node, one, wasTried))
}

func fixFor(node *observe.Node, one certs.Certificate, wasTried bool) string {
	isCopyOfServers := node.Role == rke2.Worker && one.Renewal == certs.NearExpiry
	switch {
	case one.IsCA:
		return "RKE2 never renews a CA; rotate it as RKE2's documentation says, with `rke2 certificate rotate-ca` on a server"
	case one.Renewal == certs.Never && one.IsServed:
		return "it is not from RKE2's CA, so no restart renews it; replace the file that the component's tls-cert-file names"
	case one.Renewal == certs.Never:
		return "this release does not renew it; delete it and its key, and stop that component's container, which then makes a new pair"
	case blocksStart(node.Machine, one):
		return "delete that file before RKE2's next start, which this release cannot get through with it"
	case isCopyOfServers:
		return "this release copies it from a server, so restart the servers first, and then run `rke2-steward restart` here"
	case wasTried:
		return "see what `journalctl -u " + node.Unit.Name + "` says of it, and then run `rke2-steward restart`"
	case node.RenewsUnattended() && !one.HasExpired(node.Now):
		return "the daemon restarts RKE2 for that, unless `rke2-steward status` names an obstacle; `rke2-steward restart` does so now"
	case !node.Up():
		return "start RKE2, which renews it"
	case one.HasExpired(node.Now):
		return "run `rke2-steward restart`, which renews it"
	}
	return "run `rke2-steward restart`, which renews it; with restart.renewCertificates: true in the policy, the daemon sees to that"
}

func blocksStart(node observe.Machine, one certs.Certificate) bool {
	isOfSupervisor := one.Name == certs.Supervisor && one.File != ""
	isStuck := isOfSupervisor && !node.Version.Has(rke2.StartsWithExpiredSupervisor)
	return one.HasExpired(node.Now) && (one.IsCA || isStuck)
}

// StartObstacles are the errors on the certificates with which RKE2's next start would fail. A start renews any other.
func StartObstacles(node *observe.Node) finding.List {
	blocking := node.Certificates.Those(func(one certs.Certificate) bool { return blocksStart(node.Machine, one) })
	return append(damage(node.Machine), troubles(node, blocking)...)
}
