package policy

import (
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/registries"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
)

// PasswordFile is the one key that the policy's registries have beside RKE2's own.
const PasswordFile = "password_file"

func (d *decoder) registries(p *Policy, section yamldoc.Node) {
	if auths := section.Get("auths"); auths.Kind != yamldoc.Null {
		d.invalid(auths, "write configs.HOST.auth", "RKE2 no longer uses auths")
	}
	for _, host := range section.Get("configs").Fields {
		auth := host.Value.Get("auth")
		if file := d.value(auth, PasswordFile); file.Text != "" && !filepath.IsAbs(file.Text) {
			d.invalid(file, "write the whole path", "%s is not an absolute path", PasswordFile)
		} else if file.Text != "" && auth.Has("password") {
			d.invalid(file, "keep one", "both password and %s are given", PasswordFile)
		}
		if auth.Has("password") || auth.Has("auth") || auth.Has("identity_token") {
			p.Source = nil
		}
	}
	if !(registries.Config{Node: section}).Empty() {
		p.Registries = Value{section}
	}
}
