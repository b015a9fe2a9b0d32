package policy

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

func (d *decoder) podSecurity(p *Policy, section yamldoc.Node) {
	p.Levels, p.Exempt = map[string]Level{}, map[string]decode.Value{}
	for _, mode := range admission.Modes {
		if value := section.Get(mode); value.Kind == yamldoc.Scalar {
			p.Levels[mode] = d.level(value)
		}
	}
	for _, kind := range admission.ExemptionKinds {
		if names := d.names(kind, section.Get("exempt", kind)); !names.IsZero() {
			p.Exempt[kind] = names
		}
	}
	p.Presets = d.presets(section.Get("exempt", "presets"))
	p.Remove = d.names("namespaces", section.Get("exempt", "remove"))
	exempt := sets.New(p.Exempt["namespaces"].Texts()...)
	for _, name := range p.Remove.Items {
		if exempt.Has(name.Text) {
			d.Invalid(name, "keep it in one list", "%s is both exempted and removed from the exemptions", name.Text)
		}
	}
}

// level reads "restricted" or "restricted:v1.31".
func (d *decoder) level(value yamldoc.Node) Level {
	name, version, pinned := strings.Cut(strings.ToLower(value.Text), ":")
	name, version = strings.TrimSpace(name), strings.TrimSpace(version)
	if _, err := psa.ParseLevel(name); err != nil {
		fix := finding.Suggest(name, levelNames, "write privileged, baseline or restricted")
		d.Invalid(value, fix, "%q is not a Pod Security level", value.Text)
	}
	if strings.HasPrefix(version, "1.") {
		version = "v" + version
	}
	if _, err := psa.ParseVersion(version); pinned && err != nil {
		d.Invalid(value, "write latest or a minor, such as "+name+":v1.31", "%q is not a Pod Security version", version)
	}
	return Level{admission.Level{Name: name, Version: version}, value.Place}
}

func (d *decoder) serviceAccounts(list yamldoc.Node) decode.Value {
	accounts := decode.Words(list)
	for i, account := range accounts {
		if rest, isUser := strings.CutPrefix(account.Text, "system:serviceaccount:"); isUser {
			accounts[i].Text = strings.Replace(rest, ":", "/", 1)
		}
		namespace, name, _ := strings.Cut(accounts[i].Text, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			d.Invalid(account, "write namespace/name, such as trident/trident-operator", "%q is not a service account", account.Text)
		}
	}
	return decode.Set(accounts)
}
