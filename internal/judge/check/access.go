package check

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	apiserverconfig "k8s.io/apiserver/pkg/apis/apiserver/v1beta1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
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

// Upstream's validators of these two files need its CEL compiler, which would add a third to the binary.
// So their expressions are left to the rehearsal.
var (
	authenticationConfigFile = configFile{
		component: rke2.KubeAPIServer, kind: "AuthenticationConfiguration", group: apiserverconfig.ConfigGroupName,
		versions: []apiVersion{{name: "v1", first: 34}, {name: "v1beta1", first: 30}, {name: "v1alpha1", first: 29}},
		schema:   sync.OnceValue(yamldoc.SchemaOf[apiserverconfig.AuthenticationConfiguration]),
	}
	authorizationConfigFile = configFile{
		component: rke2.KubeAPIServer, kind: "AuthorizationConfiguration", group: apiserverconfig.ConfigGroupName,
		versions: []apiVersion{{name: "v1", first: 32}, {name: "v1beta1", first: 30}, {name: "v1alpha1", first: 29}},
		schema:   sync.OnceValue(yamldoc.SchemaOf[apiserverconfig.AuthorizationConfiguration]),
	}
)

var issuerURL = form{name: "an https URL with no login, query or fragment", example: "the issuer as its tokens name it, with https://", fits: func(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Scheme == "https" && parsed.User == nil && parsed.RawQuery == "" && parsed.Fragment == ""
}}

// oidc finds flags that need one another.
func (c *checker) oidc() {
	flags := c.server.Flags
	first := slices.IndexFunc(flags, func(flag rke2.Flag) bool { return strings.HasPrefix(flag.Name, "oidc-") && flag.Value != "" })
	if _, isRendered := c.Parts.Document(authenticationConfigFile.kind); first < 0 || isRendered || flags.Has(authn.FlagFile) {
		return
	}
	c.systemClaims(authn.FromFlags(flags.OIDC()), false)
	issuer, client := flags.Last("oidc-issuer-url"), flags.Last("oidc-client-id")
	if (issuer.Value == "") != (client.Value == "") {
		c.found.Add(finding.SettingsConflict.At(cmp.Or(issuer.Place, client.Place), "oidc-issuer-url and oidc-client-id go together, and only one is set").
			So(apiServerExits).Do("set both"))
	}
}

// fileOfAPIServer decodes the file of a flag, if that is given.
func (c *checker) fileOfAPIServer(flag string, expected configFile) (yamldoc.Node, bool) {
	path := c.server.Flags.Last(flag).Value
	if path == "" {
		return yamldoc.Node{}, false
	}
	return c.decode(expected, c.server.Read(path))
}

// require adds a finding on a part of one of the API server's files, unless a condition holds.
func (c *checker) require(holds bool, part yamldoc.Node, fault, fix string) {
	if !holds {
		c.found.Add(finding.InvalidValue.At(part.Place, "%s has %s", filepath.Base(part.File), fault).So(apiServerExits).Do("%s", fix))
	}
}

func (c *checker) authenticationFile() {
	doc, isRendered := c.Parts.Document(authenticationConfigFile.kind)
	if !isRendered {
		var isFit bool
		if doc, isFit = c.fileOfAPIServer(authn.FlagFile, authenticationConfigFile); !isFit {
			return
		}
	}
	anonymous := doc.Get("anonymous")
	c.require(len(anonymous.Get("conditions").Items) == 0 || anonymous.Get("enabled").Value() == true, anonymous,
		"conditions for anonymous requests, which are not enabled", "remove the conditions, or set enabled: true")
	issuers := map[string]bool{}
	for _, jwt := range doc.Get("jwt").Items {
		issuer := jwt.Get("issuer")
		address, audiences := issuer.Get("url"), issuer.Get("audiences").Items
		c.judge(issuerURL, "issuer.url", rke2.Value{Text: address.Text, Place: address.Place}, apiServerExits)
		c.require(!issuers[address.Text], address, "one issuer twice", "merge the two entries")
		issuers[address.Text] = true

		c.require(len(audiences) > 0, issuer, "an issuer with no audiences", "list the client's id under audiences")
		c.require(len(audiences) < 2 || issuer.Get("audienceMatchPolicy").Text == "MatchAny", issuer,
			"several audiences with no audienceMatchPolicy", "add audienceMatchPolicy: MatchAny")
		if authority := issuer.Get("certificateAuthority"); authority.Text != "" {
			c.require(strings.Contains(authority.Text, "-----BEGIN CERTIFICATE-----"), authority,
				"a certificateAuthority that is not a certificate", "write the PEM text itself there, not a path and not base64")
		}
		c.judgeField(issuerURL, "issuer.discoveryURL", issuer.Get("discoveryURL"), apiServerExits)
		const firstWithEgress = 34
		if egress, minor := issuer.Get("egressSelectorType"), c.Node.Version.Minor; egress.Text != "" && minor >= authn.FirstWithFile {
			c.require(minor >= firstWithEgress, egress, "an egressSelectorType, which this release does not know", "remove it, or upgrade RKE2 to v1.34")
		}
		c.claimMappings(jwt.Get("claimMappings"))
		c.systemClaims(jwt, isRendered)
	}
}

// systemClaims gives only advice on what is not in the policy, since many a cluster has long run so, with an issuer that it trusts.
func (c *checker) systemClaims(jwt yamldoc.Node, isOfPolicy bool) {
	for _, found := range authn.SystemClaims(jwt) {
		if !isOfPolicy {
			found = found.As(finding.Info)
		}
		c.found.Add(found)
	}
}

func (c *checker) claimMappings(mappings yamldoc.Node) {
	for _, name := range []string{"username", "groups"} {
		mapping := mappings.Get(name)
		hasClaim, hasExpression := mapping.Get("claim").Text != "", mapping.Get("expression").Text != ""
		hasPrefix := mapping.Get("prefix").Kind != yamldoc.Null
		c.require(hasClaim || hasExpression || name == "groups", mapping, "no mapping for the username", "add claimMappings.username, with a claim and a prefix")
		c.require(!hasClaim || !hasExpression, mapping, "both a claim and an expression for "+name, "keep one")
		c.require(!hasExpression || !hasPrefix, mapping, "a prefix beside an expression for "+name, "put the prefix in the expression")
		c.require(!hasClaim || hasPrefix, mapping, "a claim with no prefix for "+name, `add a prefix, or prefix: "" for none`)
	}
}

func (c *checker) authorizationFile() {
	doc, isFit := c.fileOfAPIServer("authorization-config", authorizationConfigFile)
	if !isFit {
		return
	}
	authorizers := doc.Get("authorizers")
	c.require(len(authorizers.Items) > 0, authorizers, "no authorizers", "list at least Node and RBAC")
	names, types := map[string]bool{}, map[string]bool{}
	for _, authorizer := range authorizers.Items {
		name, kind := authorizer.Get("name").Text, authorizer.Get("type")
		isWebhook := kind.Text == "Webhook"
		c.judge(choice("a type of authorizer", flagForms["authorization-mode"].choices...), "type", rke2.Value{Text: kind.Text, Place: kind.Place}, apiServerExits)
		c.require(len(validation.IsDNS1123Subdomain(name)) == 0 && !names[name], authorizer,
			"an authorizer with no valid name of its own", "give each a name in small letters, such as node or rbac")
		c.require(isWebhook || !types[kind.Text], authorizer, "two authorizers of one type", "keep one")
		names[name], types[kind.Text] = true, true
		if isWebhook {
			c.authorizationWebhook(authorizer.Get("webhook"))
		}
	}
	for _, needed := range []string{"Node", "RBAC"} {
		if len(types) > 0 && !types[needed] && !types["AlwaysAllow"] {
			c.found.Add(finding.SettingsConflict.At(authorizers.Place, "%s has no %s authorizer", filepath.Base(doc.File), needed).As(finding.Warning).
				So("RKE2's own components are refused, unless a webhook allows them.").Do("add {type: %s, name: %s}", needed, strings.ToLower(needed)))
		}
	}
}

func (c *checker) authorizationWebhook(webhook yamldoc.Node) {
	const longestTimeout = 30 * time.Second
	for _, key := range []string{"timeout", "subjectAccessReviewVersion", "failurePolicy", "connectionInfo"} {
		c.require(webhook.Has(key), webhook, "a webhook with no "+key, "add webhook."+key)
	}
	timeout, _ := time.ParseDuration(webhook.Get("timeout").Text)
	c.require(timeout <= longestTimeout, webhook.Get("timeout"), "a timeout of over "+longestTimeout.String(), "shorten it")
	c.judgeField(choice("a policy for failures", "Deny", "NoOpinion"), "failurePolicy", webhook.Get("failurePolicy"), apiServerExits)
	if file := webhook.Get("connectionInfo", "kubeConfigFile"); file.Text != "" {
		c.kubeconfig(file.Text, file.Place, "the webhook's kubeConfigFile")
	}
}

// authorizationModes finds a mode that allows everything, or that lacks its file.
func (c *checker) authorizationModes() {
	needs := map[string]string{"ABAC": "authorization-policy-file", "Webhook": "authorization-webhook-config-file"}
	for _, mode := range c.server.Flags.Items("authorization-mode") {
		if mode.Value == "AlwaysAllow" {
			c.found.Add(finding.AnonymousOpen.At(mode.Place, "authorization-mode includes AlwaysAllow").So("Anyone who can authenticate may do anything.").Do("write Node,RBAC"))
		}
		if file := needs[mode.Value]; file != "" && !c.server.Flags.Has(file) {
			c.found.Add(finding.SettingsConflict.At(mode.Place, "authorization-mode has %s, and there is no %s", mode.Value, file).So(apiServerExits).Do("set both"))
		}
	}
}
