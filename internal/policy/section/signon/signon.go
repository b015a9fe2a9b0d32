// Package signon is the section authentication of the policy: the issuers whose tokens log in.
package signon

import (
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/apiserver"
)

// Section is for the list in package policy.
var Section = section.Section{
	Keys:        yamldoc.Fields{key: schema},
	Decode:      decodeSettings,
	DigestsFlat: true,
	Files:       []part.Description{configFile, issuerCAFile},
	Clashes:     clashesWithOwnFlags,
}

const key = "authentication"

// Subject is what a change of the section is about.
var Subject = finding.OfSection.Named(key)

var (
	// configFile says all that the section's flags do, whichever form the release takes.
	configFile   = part.Description{Name: "authentication.yaml", Target: rke2.KubeAPIServer, IsPublic: true, Access: Subject, StandsFor: authn.OwnsFlag}
	issuerCAFile = part.Description{Name: "issuer-ca.pem", Target: rke2.KubeAPIServer, IsPublic: true}
)

// Config returns a revision's AuthenticationConfiguration, or nil.
func Config(read deploy.FileReader) []byte { return read(configFile.Name) }

// Settings are what a policy says under authentication.
type Settings struct {
	JWT decode.Value `json:"jwt"` // a list of upstream's authenticators
}

var schema = yamldoc.Object(yamldoc.Fields{
	"jwt": yamldoc.ListOf(authn.JWTSchema().Adding(decode.Setting.About("A PEM file on each server with the issuer's CA."), "issuer", authn.KeyCAFile)).
		About("The issuers whose tokens log in, in upstream's own form."),
}).About("Single sign-on.")

// decodeSettings checks only what is the steward's own. What upstream would refuse is found by the checks of the node.
func decodeSettings(d *decode.Decoder, root yamldoc.Node, earlier section.Given) section.Settings {
	if root.Get(key).Kind != yamldoc.Map {
		return nil
	}
	const mostIssuers = 64 // upstream's limit
	list := root.Get(key, "jwt")
	switch {
	case len(list.Items) == 0:
		d.Invalid(list, "list an issuer under jwt, or remove the section", "authentication has no issuer")
	case len(list.Items) > mostIssuers:
		d.Invalid(list.Items[mostIssuers], "remove some", "the API server takes at most %d issuers", mostIssuers)
	}
	for _, jwt := range list.Items {
		issuer := jwt.Get("issuer")
		switch file := issuer.Get(authn.KeyCAFile); {
		case file.Kind != yamldoc.Scalar:
		case issuer.Has(authn.KeyCA):
			d.Invalid(file, "keep one", "the issuer has both %s and %s", authn.KeyCA, authn.KeyCAFile)
		case !filepath.IsAbs(file.Text):
			d.Invalid(file, "write the whole path, or put the PEM text under "+authn.KeyCA, "%s is not an absolute path", authn.KeyCAFile)
		}
	}
	section.Find[apiserver.Settings](earlier).RefuseOwned(d, key, authn.OwnsFlag)
	return Settings{JWT: decode.Value{Node: list}}
}

// PlaceOf finds the section as a whole.
func (s Settings) PlaceOf(subject finding.Subject) finding.Place {
	if subject != Subject {
		return finding.Place{}
	}
	return s.JWT.Place
}

// clashesWithOwnFlags finds the operator's oidc flags beside our file, which a restored backup may bring. The API server exits on that.
func clashesWithOwnFlags(parts part.List, node *rke2.Snapshot) bool {
	namesOurFile := parts.Flags(rke2.KubeAPIServer).Last(authn.FlagFile).Value == configFile.Name
	return namesOurFile && len(node.Base.Flags(rke2.KeyAPIServerArg).OIDC()) > 0
}
