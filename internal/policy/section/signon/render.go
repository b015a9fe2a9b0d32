package signon

import (
	"maps"
	"slices"

	"k8s.io/client-go/util/cert"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

type renderer struct{ *section.Renderer }

// Target is the API server.
func (Settings) Target() rke2.Program { return rke2.KubeAPIServer }

// Render writes its file even where flags are used, since the proof and the checks go by it.
func (s Settings) Render(out *section.Renderer) {
	r := renderer{out}
	list := s.JWT.Node
	list.Items = slices.Clone(list.Items)
	for i, jwt := range list.Items {
		list.Items[i] = r.withCAInline(jwt)
	}
	path := r.Document(configFile, authn.File(list))
	// With a file, newer releases of RKE2 drop this flag, and anonymous requests would be let in.
	r.Flag(rke2.KubeAPIServer, authn.FlagAnonymous, "false", list.Place)

	minor, ownFlags := r.Node.Version.Minor, r.Base.Flags.OIDC()
	switch {
	case len(ownFlags) > 0:
		r.keepOwnFlags(list, ownFlags)
	case minor != 0 && minor < authn.FirstWithFile:
		r.authenticationAsFlags(list)
	default:
		r.Flag(rke2.KubeAPIServer, authn.FlagFile, path, list.Place)
		if own := r.Base.Flags.Last(authn.FlagFile); own.Value != "" {
			r.Replaces(list.Place, key, own.Value)
		}
	}
}

// withCAInline copies only the certificates, so that a key in the same file goes nowhere.
func (r renderer) withCAInline(jwt yamldoc.Node) yamldoc.Node {
	issuer := jwt.Get("issuer")
	path := issuer.Get(authn.KeyCAFile)
	if path.Text == "" {
		return jwt
	}
	jwt = jwt.With(issuer.Without(authn.KeyCAFile), "issuer")
	data, isRead := r.CopyForAPIServer(path, "the issuer's CA")
	if !isRead {
		return jwt
	}
	certificates := certificatesIn(data)
	if certificates == "" {
		r.Findings.Add(finding.InvalidValue.At(path.Place, "the issuer's CA, %s, is not a certificate in PEM form", path.Text).
			Do("name a file that has BEGIN CERTIFICATE in it; `openssl x509 -inform der` converts a binary one"))
	}
	return jwt.With(yamldoc.String(certificates, path.Place), "issuer", authn.KeyCA)
}

// certificatesIn gives those of a PEM file in one spelling, or "".
func certificatesIn(data []byte) string {
	parsed, _ := cert.ParseCertsPEM(yamldoc.Decode(data))
	encoded, _ := cert.EncodeCertificates(parsed...)
	return string(encoded)
}

func (r renderer) authenticationAsFlags(list yamldoc.Node) {
	if what, at := authn.BeyondFlags(list); what != "" {
		r.Findings.Add(finding.ReleaseTooOld.At(at.Place, "RKE2 %s has only the oidc flags, and they cannot say %s", r.Node.Version, what).
			Do("take it out, or upgrade RKE2 to v1.%d or later", authn.FirstWithFile))
		return
	}
	jwt := list.Items[0]
	flags := authn.ToFlags(jwt)
	if authority := jwt.Get("issuer", authn.KeyCA); authority.Text != "" {
		flags[authn.FlagCAFile] = []yamldoc.Node{yamldoc.String(r.File(issuerCAFile, []byte(authority.Text+"\n")), authority.Place)}
	}
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		for _, value := range flags[name] {
			r.Flag(rke2.KubeAPIServer, name, value.Text, value.Place)
		}
	}
}

// keepOwnFlags is for a config that has oidc flags. No item can take a flag away, and the API server exits on one beside a file.
// So the section is said in flags too, provided that both say the same, as they do after `adopt`.
func (r renderer) keepOwnFlags(list yamldoc.Node, own authn.Flags) {
	first := own[slices.Min(slices.Collect(maps.Keys(own)))][0]
	if !r.saySame(list, own) {
		r.Findings.Add(finding.SignOnConflict.At(first.Place, "RKE2's config has oidc flags, and the policy's authentication says something else").
			So("The two cannot be merged.").Do("take every oidc flag out of RKE2's config, and let the steward make both changes in one restart"))
		return
	}
	r.authenticationAsFlags(list)
	r.Findings.Add(finding.OwnSettingReplaced.At(first.Place, "the policy's authentication has the issuer and the mappings of the oidc flags in RKE2's config").
		So("The section cannot change while they are there.").Do("take them out of RKE2's config once the policy is live"))
}

func (r renderer) saySame(list yamldoc.Node, own authn.Flags) bool {
	if what, _ := authn.BeyondFlags(list); what != "" {
		return false
	}
	ownCA := ""
	if file := own.Last(authn.FlagCAFile); file.Text != "" {
		ownCA = certificatesIn(r.Base.Read(file.Text).Data)
	}
	jwt := list.Items[0]
	hasSameCA := ownCA == certificatesIn([]byte(jwt.Get("issuer", authn.KeyCA).Text))
	return hasSameCA && authn.ToFlags(jwt).Equal(authn.ToFlags(authn.FromFlags(own)))
}
