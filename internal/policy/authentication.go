package policy

import (
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

var authenticationSchema = yamldoc.Object(yamldoc.Fields{
	"jwt": yamldoc.ListOf(authn.JWTSchema().Adding(decode.Setting.About("A PEM file on each server with the issuer's CA."), "issuer", authn.KeyCAFile)).
		About("The issuers whose tokens log in, in upstream's own form."),
}).About("Single sign-on.")

// authentication checks only what is the steward's own. What upstream would refuse is found by the checks of the node.
func (d *decoder) authentication(p *Policy, section yamldoc.Node) {
	if section.Kind != yamldoc.Map {
		return
	}
	const mostIssuers = 64 // upstream's limit
	list := section.Get("jwt")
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
	p.JWT = decode.Value{Node: list}
	d.refuseArgs(p, "authentication", authn.OwnsFlag)
}
