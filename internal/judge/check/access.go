package check

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// access finds authentication and authorization that is left open, or is set in two ways that exclude each other.
func (c *checker) access() {
	flags := c.server.Flags
	anonymous, authn := flags.Last("anonymous-auth"), flags.Last("authentication-config")
	var block yamldoc.Node
	readable := false
	if authn.Value != "" {
		file := c.server.Read(authn.Value)
		doc, problems := yamldoc.Parse(file.Path, file.Data)
		c.found.Add(problems...)
		block, readable = doc.Get("anonymous"), file.Err == nil && problems == nil
	}
	const open = "Requests with no credentials are accepted, as system:anonymous."
	switch {
	case anonymous.Name != "" && block.Kind != yamldoc.Null && !c.Node.Version.Has(rke2.YieldsToAuthFiles):
		c.found.Add(finding.AuthConflict.At(block.Place, "anonymous is set here, and RKE2 %s always passes anonymous-auth", c.Node.Version).
			So(apiServerExits).Do("take anonymous out of the file, or upgrade RKE2 first"))
	case anonymous.Name != "" && block.Kind != yamldoc.Null:
		c.found.Add(finding.AuthConflict.At(anonymous.Place, "anonymous-auth is set, and so is anonymous in %s", authn.Value).So(apiServerExits).Do("keep one"))
	case anonymous.IsOn():
		c.found.Add(finding.AnonymousOpen.At(anonymous.Place, "anonymous-auth is turned on").So(open).Do("remove it; RKE2's default is false"))
	case readable && anonymous.Name == "" && block.Kind == yamldoc.Null:
		c.found.Add(finding.AnonymousOpen.At(authn.Place, "with authentication-config, RKE2 no longer passes anonymous-auth=false, and %s has no anonymous block", authn.Value).
			So(open).Do("add anonymous-auth=false beside it, or anonymous: {enabled: false} to the file"))
	case block.Get("enabled").Value() == true && len(block.Get("conditions").Items) == 0:
		c.found.Add(finding.AnonymousOpen.At(block.Place, "anonymous access is enabled for every path").So(open).Do("list the paths under conditions, or disable it"))
	}

	if authz := flags.Last("authorization-config"); authz.Name != "" && !c.Node.Version.Has(rke2.YieldsToAuthFiles) {
		c.found.Add(finding.AuthConflict.At(authz.Place, "authorization-config cannot be used with authorization-mode, which RKE2 %s always passes", c.Node.Version).
			So(apiServerExits).Do("remove it, or upgrade RKE2 first"))
	}
	for _, flag := range c.config.Flags(rke2.KeyAPIServerArg) {
		for file, prefixes := range map[string][]string{"authentication-config": {"oidc-"}, "authorization-config": {"authorization-mode", "authorization-webhook-"}} {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(flag.Name, prefix) }) && flags.Has(file) {
				fix := "move it into that file"
				if deploy.RevisionIn(flags.Last(file).Value) != "" {
					fix = "take it out, and say it in the policy's authentication"
				}
				c.found.Add(finding.AuthConflict.At(flag.Place, "%s cannot be used with %s", flag.Name, file).So(apiServerExits).Do("%s", fix))
			}
		}
	}
}
