package registries

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/pelletier/go-toml/v2"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// asPasted is what containerd reads of a text that RKE2 has put between double quotes in TOML, with no escaping.
// An escape that TOML has too, such as \b, gives a control character, which no image's name has.
func asPasted(text string) (read string, isTOML bool) {
	var line struct{ Text string }
	err := toml.Unmarshal([]byte(`Text = "`+text+`"`), &line)
	return line.Text, err == nil && !strings.Contains(text, `"`) && !strings.ContainsFunc(line.Text, unicode.IsControl)
}

// UnquotableRewrites finds rewrites that spoil the file that RKE2 pastes them into: a registry's hosts.toml, or else containerd's whole config.
func (c Config) UnquotableRewrites(hasHostsFiles bool) (found finding.List) {
	for _, mirror := range c.Get("mirrors").Fields {
		for _, rule := range mirror.Value.Get("rewrite").Fields {
			_, isPatternTOML := asPasted(rule.Key)
			_, isReplacementTOML := asPasted(rule.Value.Text)
			if isPatternTOML && isReplacementTOML {
				continue
			}
			spoils := finding.RegistryInvalid.At(rule.Place, "a rewrite for %s has a backslash or a quote, which RKE2 does not escape", secret.Mask(mirror.Key)).
				So("containerd could not read that registry's hosts.toml, and would use none of its mirrors.").
				Do("write classes in brackets, such as [.] and [a-z0-9_], and $1 for a group")
			if !hasHostsFiles {
				spoils = spoils.As(finding.Error).So("containerd could not read its config, and would not start.")
			}
			found.Add(spoils)
		}
	}
	return found
}

var groupReference = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)

func judgeRewrite(rule yamldoc.Field) finding.List {
	pasted, isTOML := asPasted(rule.Key)
	if !isTOML {
		return nil // UnquotableRewrites has it
	}
	pattern, err := regexp.Compile(pasted)
	if err != nil {
		return finding.List{finding.RegistryInvalid.At(rule.Place, "the rewrite pattern %q is not valid: %v", rule.Key, err).
			So("containerd skips the rule.").Do("write a Go regular expression, such as ^rancher/(.*)")}
	}
	for _, match := range groupReference.FindAllStringSubmatch(rule.Value.Text, -1) {
		name := match[1] + match[2]
		if number, err := strconv.Atoi(name); err == nil && number > pattern.NumSubexp() || err != nil && pattern.SubexpIndex(name) < 0 {
			return finding.List{finding.RegistryInvalid.At(rule.Place, "the rewrite of %q uses %s, and the pattern has no such group", rule.Key, match[0]).
				So("That part of the name comes out empty.").Do("put the part in brackets in the pattern, and write ${1} if a letter follows")}
		}
	}
	return nil
}

// UnusedRewrites finds rewrites with no endpoint to apply to. RKE2 applies none to a registry's own address.
func (c Config) UnusedRewrites() (found finding.List) {
	rewritten := map[string]bool{}
	for _, endpoint := range c.Endpoints() {
		rewritten[endpoint.Registry] = rewritten[endpoint.Registry] || endpoint.Mirror && !endpoint.isOwnAddress()
	}
	for _, mirror := range c.Get("mirrors").Fields {
		if rewrite := mirror.Value.Get("rewrite"); len(rewrite.Fields) > 0 && !rewritten[mirror.Key] {
			found.Add(finding.RegistryUnused.At(rewrite.Place, "the rewrite for %s has no endpoint but the registry's own", secret.Mask(mirror.Key)).
				So("RKE2 applies no rewrite to that one.").Do("list an endpoint that differs from it; for the same host, add :443"))
		}
	}
	return found
}
