// Package certs reads the certificates that RKE2 has made for a node, and tells which of them a start would renew.
package certs

import (
	"cmp"
	"crypto/x509"
	"slices"
	"strings"
	"time"
)

// Name is one of a fixed set, which the metrics have as a label. It is the file's, less its folder and its ending.
type Name string

// The names that other packages tell apart from the rest.
const (
	// Admin is the steward's own credential on a server. rke2.yaml has a copy of it.
	Admin      Name = "client-admin"
	APIServer  Name = "serving-kube-apiserver"
	Kubelet    Name = "serving-kubelet"
	Supervisor Name = "supervisor"
	ServerCA   Name = "server-ca"
)

// Renewal says which starts of RKE2 renew a certificate.
type Renewal string

// The kinds of renewal.
const (
	Never        Renewal = "never"
	NearExpiry   Renewal = "near-expiry"
	AtEveryStart Renewal = "at-every-start"
)

// Certificate is one that the node uses. Its JSON form is promised to users.
type Certificate struct {
	Name    Name      `json:"name"`
	File    string    `json:"file"`
	IsCA    bool      `json:"ca"`
	Expires time.Time `json:"expires"`
	// IsServed says that Expires is that of what the component serves, which is earlier than the file's.
	IsServed bool    `json:"served"`
	Renewal  Renewal `json:"renewal"`
	// Due is when it comes near enough to its end for RKE2 to renew it.
	Due time.Time `json:"-"`
}

// HasExpired reports whether it is past its end.
func (c Certificate) HasExpired(now time.Time) bool { return now.After(c.Expires) }

// IsOfEtcd reports whether etcd's members, or their clients, show it.
func (c Certificate) IsOfEtcd() bool { return strings.HasPrefix(string(c.Name), "etcd-") }

// IsDue reports whether it is near its end, and a start would renew it.
func (c Certificate) IsDue(now time.Time) bool {
	return (c.Renewal == NearExpiry || c.Renewal == AtEveryStart) && now.After(c.Due)
}

// IsRenewedAt reports whether a start at some moment would renew it.
func (c Certificate) IsRenewedAt(now time.Time) bool {
	return c.Renewal == AtEveryStart || c.IsDue(now)
}

// Set is the certificates of a node.
type Set struct {
	// All has the first to expire first.
	All []Certificate
	// Damaged are the files that have no certificate in them. RKE2 does not make those anew.
	Damaged []string

	serverCA *x509.Certificate
	window   time.Duration
}

// Named returns a certificate, or the zero Certificate.
func (s Set) Named(name Name) Certificate {
	if i := s.indexOf(name); i >= 0 {
		return s.All[i]
	}
	return Certificate{}
}

func (s Set) indexOf(name Name) int {
	return slices.IndexFunc(s.All, func(one Certificate) bool { return one.Name == name })
}

// Those returns the certificates that match, the first to expire first.
func (s Set) Those(matches func(Certificate) bool) []Certificate {
	return slices.DeleteFunc(slices.Clone(s.All), func(one Certificate) bool { return !matches(one) })
}

// Lapsed returns the certificates that have expired, and that a start would renew.
func (s Set) Lapsed(now time.Time) []Certificate {
	return s.Those(func(one Certificate) bool { return one.HasExpired(now) && one.IsDue(now) })
}

// Dates has the end of each of some certificates.
type Dates map[Name]time.Time

// Has reports whether a certificate has the very date that is noted for it.
func (d Dates) Has(certificate Certificate) bool {
	return d[certificate.Name].Equal(certificate.Expires)
}

// DueDates are those of the certificates that a start at some moment is to renew, since they are near their end. It is nil for none.
func (s Set) DueDates(now time.Time) Dates {
	dates := Dates{}
	for _, one := range s.All {
		if one.IsDue(now) {
			dates[one.Name] = one.Expires
		}
	}
	if len(dates) == 0 {
		return nil
	}
	return dates
}

// Served has the certificate that each component shows its clients.
type Served map[Name]*x509.Certificate

// With returns the set as clients see it. A component may go on with an older certificate than its file, or serve one of the operator's.
func (s Set) With(served Served) Set {
	s.All = slices.Clone(s.All)
	for name, shown := range served {
		onDisk := s.Named(name)
		// The supervisor renews its own while it runs, and saves it later.
		isNews := onDisk.Name == "" || shown.NotAfter.Before(onDisk.Expires) || name == Supervisor
		if !isNews {
			continue
		}
		one := Certificate{Name: name, File: onDisk.File, Expires: shown.NotAfter, IsServed: true, Renewal: AtEveryStart, Due: shown.NotAfter.Add(-s.window)}
		switch {
		case s.serverCA == nil || shown.CheckSignatureFrom(s.serverCA) != nil:
			one.Renewal, one.File = Never, ""
		case name == Supervisor:
			one.Renewal = NearExpiry
		}
		s.All = append(slices.DeleteFunc(s.All, func(other Certificate) bool { return other.Name == name }), one)
	}
	s.sort()
	return s
}

func (s Set) sort() {
	slices.SortStableFunc(s.All, func(a, b Certificate) int {
		return cmp.Or(a.Expires.Compare(b.Expires), cmp.Compare(a.Name, b.Name))
	})
}
