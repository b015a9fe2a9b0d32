package authn

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// Flags are the values of the oidc flags, by name. Each has the place that it came from.
type Flags map[string][]yamldoc.Node

const (
	flagClientID       = "oidc-client-id"
	flagUsernameClaim  = "oidc-username-claim"
	flagUsernamePrefix = "oidc-username-prefix"
	flagGroupsClaim    = "oidc-groups-claim"
	flagGroupsPrefix   = "oidc-groups-prefix"
	flagRequiredClaim  = "oidc-required-claim"

	// noPrefix is how oidc-username-prefix says none. Left empty, it stands for the issuer's URL.
	noPrefix = "-"
	// allAlgorithms are those that an authentication file accepts. The flags alone accept only RS256.
	allAlgorithms = "RS256,RS384,RS512,ES256,ES384,ES512,PS256,PS384,PS512"
)

// Last is the value that counts of a flag that takes one.
func (f Flags) Last(name string) yamldoc.Node {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return yamldoc.Node{}
}

// Equal reports whether two sets of flags have the same values.
func (f Flags) Equal(other Flags) bool {
	texts := func(flags Flags) (all []string) {
		for name, values := range flags {
			for _, value := range values {
				all = append(all, name+"="+value.Text)
			}
		}
		slices.Sort(all)
		return all
	}
	return slices.Equal(texts(f), texts(other))
}

// BeyondFlags names the first part of a list of authenticators that the flags cannot say. It is "" if they can say all.
func BeyondFlags(list yamldoc.Node) (what string, at yamldoc.Node) {
	if len(list.Items) > 1 {
		return "a second issuer", list.Items[1]
	}
	jwt := list.Items[0]
	if audiences := jwt.Get("issuer", "audiences").Items; len(audiences) > 1 {
		return "a second audience", audiences[1]
	}
	if prefix := jwt.Get("claimMappings", "username", "prefix"); prefix.Text == noPrefix {
		return "a prefix that is only a dash", prefix
	}
	for _, path := range [][]string{
		{"issuer", "discoveryURL"}, {"issuer", "egressSelectorType"}, {"userValidationRules"}, {"claimMappings", "uid"}, {"claimMappings", "extra"},
		{"claimMappings", "username", "expression"}, {"claimMappings", "groups", "expression"},
	} {
		if part := jwt.Get(path...); part.Text != "" || len(part.Items)+len(part.Fields) > 0 {
			return strings.Join(path, "."), part
		}
	}
	for _, rule := range jwt.Get("claimValidationRules").Items {
		if claim := rule.Get("claim").Text; claim == "" || strings.Contains(claim, "=") || rule.Get("expression").Text != "" {
			return "a claim validation rule that is not a plain claim with its requiredValue", rule
		}
	}
	return "", yamldoc.Node{}
}

// ToFlags says an authenticator in flags, all but its CA. It must have nothing BeyondFlags.
func ToFlags(jwt yamldoc.Node) Flags {
	username, groups := jwt.Get("claimMappings", "username"), jwt.Get("claimMappings", "groups")
	flags := Flags{
		FlagIssuer:         {jwt.Get("issuer", "url")},
		flagClientID:       jwt.Get("issuer", "audiences").Items,
		FlagAlgorithms:     {yamldoc.String(allAlgorithms, jwt.Place)},
		flagUsernameClaim:  {username.Get("claim")},
		flagUsernamePrefix: {yamldoc.String(cmp.Or(username.Get("prefix").Text, noPrefix), username.Place)},
	}
	if groups.Get("claim").Text != "" {
		flags[flagGroupsClaim] = []yamldoc.Node{groups.Get("claim")}
		flags[flagGroupsPrefix] = []yamldoc.Node{groups.Get("prefix")}
	}
	for _, rule := range jwt.Get("claimValidationRules").Items {
		required := yamldoc.String(rule.Get("claim").Text+"="+rule.Get("requiredValue").Text, rule.Place)
		flags[flagRequiredClaim] = append(flags[flagRequiredClaim], required)
	}
	return flags
}

// FromFlags says flags as an authenticator, with the API server's defaults written out. Its CA is under KeyCAFile.
func FromFlags(flags Flags) yamldoc.Node {
	url := flags.Last(FlagIssuer)
	valueOr := func(name, fallback string) yamldoc.Node {
		return yamldoc.String(cmp.Or(flags.Last(name).Text, fallback), cmp.Or(flags.Last(name).Place, url.Place))
	}
	jwt := yamldoc.Node{Place: url.Place}.With(url, "issuer", "url")
	jwt = jwt.With(yamldoc.Node{Kind: yamldoc.List, Items: []yamldoc.Node{valueOr(flagClientID, "")}}, "issuer", "audiences")
	if file := flags.Last(FlagCAFile); file.Text != "" {
		jwt = jwt.With(file, "issuer", KeyCAFile)
	}

	claim, prefix := valueOr(flagUsernameClaim, "sub"), valueOr(flagUsernamePrefix, "")
	if prefix.Text == noPrefix {
		prefix.Text = ""
	} else if prefix.Text == "" && claim.Text != "email" {
		prefix.Text = url.Text + "#"
	}
	jwt = jwt.With(claim, "claimMappings", "username", "claim").With(prefix, "claimMappings", "username", "prefix")
	if groups := flags.Last(flagGroupsClaim); groups.Text != "" {
		groupsPrefix := yamldoc.String(flags.Last(flagGroupsPrefix).Text, groups.Place)
		jwt = jwt.With(groups, "claimMappings", "groups", "claim").With(groupsPrefix, "claimMappings", "groups", "prefix")
	}

	rules := yamldoc.Node{Kind: yamldoc.List}
	for _, required := range flags[flagRequiredClaim] {
		name, value, _ := strings.Cut(required.Text, "=")
		name = strings.TrimSpace(name)
		// Of two values for one claim, the last counts.
		rules.Items = slices.DeleteFunc(rules.Items, func(rule yamldoc.Node) bool { return rule.Get("claim").Text == name })
		rule := yamldoc.Node{}.With(yamldoc.String(name, required.Place), "claim")
		rules.Items = append(rules.Items, rule.With(yamldoc.String(strings.TrimSpace(value), required.Place), "requiredValue"))
	}
	if len(rules.Items) > 0 {
		jwt = jwt.With(rules, "claimValidationRules")
	}
	return jwt
}
