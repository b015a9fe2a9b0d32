package policy

import (
	"regexp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

// Decode reads a policy and reports all its mistakes at once. It returns no policy
// if there are any, or if the file says nothing.
func Decode(file string, data []byte) (*Policy, finding.List) {
	doc, problems := yamldoc.Parse(file, data)
	if problems != nil {
		return nil, problems
	}
	if doc.More != nil && doc.More.Mistake != nil {
		return nil, finding.List{*doc.More.Mistake}
	}
	if foreign := foreignFile(doc.Node); foreign != nil {
		return nil, foreign
	}
	shape := schema()
	root := shape.Loosen(doc.Node)
	d := decoder{decode.Decoder{Found: shape.Check(root, "the policy")}}
	if doc.More != nil {
		d.Found.Add(finding.ExtraDocument.At(doc.More.Place, "a policy is one YAML document, and a second begins here").As(finding.Error).
			Do("remove the --- line, and merge the two"))
	}
	if version := root.Get("version"); version.Kind == yamldoc.Scalar && version.Text != "1" {
		d.Invalid(version, "write version: 1, or upgrade the steward", "this steward does not know policy version %q", version.Text)
	}

	p := &Policy{File: file, OpenEnd: openEndOf(root, data)}
	p.Source, p.MaskedSource = sourceOf(root)
	var content canonicalForm
	for _, one := range Sections {
		if settings := one.Decode(&d.Decoder, root, p.Given); settings != nil {
			p.Given = append(p.Given, settings)
			content.addSection(one, settings)
		}
	}
	p.Restart = restart.Decode(&d.Decoder, root.Get("restart"))
	p.Proof = d.proof(root.Get("proof"))
	p.Waive = d.waivers(root.Get("waive"))
	p.Accept = d.acceptances(root.Get("accept"))
	if target := d.Choice(root, "target", targets...); target != "auto" {
		p.Target = Target(target)
	}
	if p.Target != Auto {
		content.add("target", p.Target)
	}

	// Headings with nothing under them are what is left of a file that was cut short.
	saysNothing := !slices.ContainsFunc(root.Fields, func(f yamldoc.Field) bool { return f.Value.Kind != yamldoc.Null })
	if d.Found.HasErrors() || saysNothing {
		return nil, d.Found.Sorted()
	}
	p.digest = content.digest()
	return p, d.Found.Sorted()
}

type decoder struct{ decode.Decoder }

func (d *decoder) waivers(section yamldoc.Node) map[finding.Code]string {
	var known []string
	for _, code := range finding.Codes() {
		known = append(known, string(code))
	}
	waivers := map[finding.Code]string{}
	for _, field := range section.Fields {
		code, at := finding.Code(field.Key), yamldoc.Node{Place: field.Place}
		switch {
		case !code.Known():
			d.Invalid(at, finding.Suggest(field.Key, known, "use the code in brackets at the end of a finding"), "%q is not a finding code", code)
		case code == finding.ProtectionLost:
			d.Invalid(at, "name the one loss under accept, as `rke2-steward plan` shows", "%s cannot be waived, since that would cover every later loss", code)
		case !code.Waivable():
			d.Invalid(at, "fix what the finding says instead", "%s cannot be waived", code)
		case field.Value.Text == "":
			d.Invalid(at, "say why, for whoever reads this next", "the waiver of %s gives no reason", code)
		}
		waivers[code] = field.Value.Text
	}
	return waivers
}

var lossName = regexp.MustCompile(`^[a-z][a-z-]*-[0-9a-f]{8}$`)

func (d *decoder) acceptances(section yamldoc.Node) map[deploy.LossID]string {
	const mostEntries = 1000 // as many as a node remembers
	if len(section.Fields) > mostEntries {
		d.Invalid(section, "remove the entries whose change is live", "accept has more than %d entries", mostEntries)
	}
	reasons := map[deploy.LossID]string{}
	for _, field := range section.Fields {
		at := yamldoc.Node{Place: field.Place}
		switch {
		case !lossName.MatchString(field.Key):
			d.Invalid(at, "copy the name from the fix that `rke2-steward plan` gives for protection-lost", "%s is not the name of a loss", yamldoc.ShowKey(field.Key))
		case field.Value.Kind == yamldoc.Scalar && field.Value.Text == "":
			d.Invalid(at, "say why, for whoever reads this next", "the acceptance of %s gives no reason", field.Key)
		}
		reasons[deploy.LossID(field.Key)] = field.Value.Text
	}
	return reasons
}
