// Package registries reads, judges and merges RKE2's registries.yaml, and asks
// the registries in it whether they would let containerd in.
package registries

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// Wildcard is the entry for every registry that has none of its own.
const Wildcard = "*"

// Schema is RKE2's own. A policy may also have extraAuth keys under auth.
func Schema(extraAuth yamldoc.Fields) yamldoc.Schema {
	text := yamldoc.Verbatim
	auth := yamldoc.Fields{"username": text, "password": text, "auth": text, "identity_token": text}
	maps.Copy(auth, extraAuth)
	return yamldoc.Object(yamldoc.Fields{
		"mirrors": yamldoc.MapOf(yamldoc.Object(yamldoc.Fields{"endpoint": yamldoc.ListOf(text), "rewrite": yamldoc.MapOf(text)})),
		"configs": yamldoc.MapOf(yamldoc.Object(yamldoc.Fields{
			"auth": yamldoc.Object(auth),
			"tls":  yamldoc.Object(yamldoc.Fields{"ca_file": text, "cert_file": text, "key_file": text, "insecure_skip_verify": yamldoc.Boolean}),
		})),
		"auths": yamldoc.Anything,
	})
}

// Config is the content of a registries.yaml.
type Config struct{ yamldoc.Node }

// Parse reads a file, and says of each mistake in its shape what RKE2 does about it.
func Parse(path string, data []byte) (Config, finding.List) {
	const hangs = "RKE2 would start neither containerd nor the kubelet, and log only that it is waiting for the server."
	doc, found := yamldoc.Parse(path, data)
	if found != nil {
		return Config{}, finding.List{found[0].So(hangs)}
	}
	for _, mistake := range Schema(nil).Check(doc.Node, "registries.yaml") {
		switch mistake.Code {
		case finding.WrongType:
			mistake.Message += ", in " + path[strings.LastIndex(path, "/")+1:]
			found.Add(mistake.So(hangs))
		case finding.RepeatedKey:
			found.Add(mistake.As(finding.Warning).So("RKE2 uses only the last."))
		default:
			found.Add(mistake.As(finding.Warning).So("RKE2 silently ignores it."))
		}
	}
	if doc.More != nil {
		found.Add(finding.ExtraDocument.At(doc.More.Place, "RKE2 reads only the first YAML document of a file").
			So("Everything from here on is ignored.").Do("%s", doc.More.Fix("remove the --- line above it")))
	}
	if auths := doc.Get("auths"); len(auths.Fields) > 0 {
		found.Add(finding.RegistryUnused.At(auths.Place, "auths is no longer used").Do("move the credentials to configs.HOST.auth"))
	}
	return Config{Schema(nil).Loosen(doc.Node)}, found
}

// Empty reports whether the config sets nothing.
func (c Config) Empty() bool { return len(c.Get("mirrors").Fields)+len(c.Get("configs").Fields) == 0 }

// HasCredentials reports whether any host has a login.
func (c Config) HasCredentials() bool {
	return len(c.Get("auths").Fields) > 0 || slices.ContainsFunc(c.Get("configs").Fields, func(host yamldoc.Field) bool { return hasValues(host.Value.Get("auth")) })
}

func hasValues(section yamldoc.Node) bool {
	return slices.ContainsFunc(section.Fields, func(field yamldoc.Field) bool { return field.Value.Text != "" && field.Value.Value() != false })
}

// Over lays the config over a base. Its endpoints are tried first, its login for a host
// replaces the base's whole, and rewrites and TLS settings are laid over key by key.
func (c Config) Over(base Config) Config {
	merged := base.Node
	for _, section := range c.Fields {
		inBase := merged.Get(section.Key).ByKey()
		var entries []yamldoc.Field
		for _, entry := range section.Value.Fields {
			value, isInBase := inBase[entry.Key]
			if !isInBase {
				value = yamldoc.Node{Kind: yamldoc.Map, Place: entry.Place}
			}
			hasParts := false
			for _, part := range entry.Value.Fields {
				if part.Value.Kind != yamldoc.Null {
					value, hasParts = value.With(lay(part.Key, part.Value, value.Get(part.Key)), part.Key), true
				}
			}
			if hasParts || !isInBase {
				entries = append(entries, yamldoc.Field{Key: entry.Key, Place: value.Place, Value: value})
			}
		}
		if len(entries) > 0 {
			merged = merged.With(merged.Get(section.Key).WithAll(entries), section.Key)
		}
	}
	return Config{merged}
}

func lay(key string, value, base yamldoc.Node) yamldoc.Node {
	switch key {
	case "endpoint":
		texts := value.Texts()
		value.Items = slices.Concat(value.Items, slices.DeleteFunc(slices.Clone(base.Items), func(item yamldoc.Node) bool { return slices.Contains(texts, item.Text) }))
	case "tls", "rewrite":
		for _, field := range base.Fields {
			if !value.Has(field.Key) {
				value = value.With(field.Value, field.Key)
			}
		}
	}
	return value
}

// TLS is how an endpoint's certificate is checked, and which one is shown to it.
type TLS struct {
	CA         string `json:"ca,omitempty"`
	Cert       string `json:"cert,omitempty"`
	Key        string `json:"key,omitempty"`
	SkipVerify bool   `json:"skipVerify,omitempty"`
}

// Endpoint is one place that a registry's images are pulled from. It holds no secret.
type Endpoint struct {
	Registry string `json:"registry"`
	Host     string `json:"host"` // with its port, if it has one
	URL      string `json:"url"`
	TLS      TLS    `json:"tls,omitzero"`
	Login    bool   `json:"login,omitempty"`
	// Mirror is false for a registry's own address, which a key of configs stands for.
	Mirror        bool `json:"mirror,omitempty"`
	finding.Place `json:"-"`
}

// parseEndpoint completes an endpoint as RKE2 does.
func parseEndpoint(text string) (*url.URL, bool) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || !slices.Contains([]string{"", "http", "https"}, parsed.Scheme) {
		return nil, false
	}
	loopback := parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback()
	if parsed.Scheme == "" && loopback && parsed.Port() != "" && parsed.Port() != "443" {
		parsed.Scheme = "http"
	}
	parsed.Scheme, parsed.Path, parsed.User = cmp.Or(parsed.Scheme, "https"), cmp.Or(strings.TrimSuffix(parsed.Path, "/"), "/v2"), nil
	return parsed, true
}

// Endpoints lists the mirrors' endpoints, and then the hosts that configs names.
func (c Config) Endpoints() []Endpoint {
	var endpoints []Endpoint
	configs, mirrors := c.Get("configs").ByKey(), c.Get("mirrors").ByKey()
	add := func(registry string, at yamldoc.Node, mirror bool) {
		if parsed, ok := parseEndpoint(at.Text); ok {
			settings := configs[parsed.Host]
			tls := settings.Get("tls")
			endpoints = append(endpoints, Endpoint{
				Registry: registry, Host: parsed.Host, URL: parsed.String(), Login: hasValues(settings.Get("auth")), Mirror: mirror, Place: at.Place,
				TLS: TLS{tls.Get("ca_file").Text, tls.Get("cert_file").Text, tls.Get("key_file").Text, tls.Get("insecure_skip_verify").Value() == true},
			})
		}
	}
	for _, mirror := range c.Get("mirrors").Fields {
		for _, endpoint := range mirrors[mirror.Key].Get("endpoint").Items {
			add(mirror.Key, endpoint, true)
		}
	}
	for _, host := range c.Get("configs").Fields {
		if host.Key != Wildcard && !strings.Contains(host.Key, "/") {
			add(host.Key, yamldoc.String(host.Key, host.Place), false)
		}
	}
	return endpoints
}

// Hosts has each registry and endpoint of the config, also by the name that containerd has for it.
func (c Config) Hosts() map[string]bool {
	hosts := map[string]bool{}
	for _, entry := range slices.Concat(c.Get("mirrors").Fields, c.Get("configs").Fields) {
		hosts[entry.Key] = true
	}
	for _, endpoint := range c.Endpoints() {
		hosts[endpoint.Host] = true
	}
	hosts["_default"] = hosts[Wildcard]
	hosts[dockerHubHost] = hosts[dockerHubHost] || hosts[dockerHub]
	return hosts
}

// Shown writes the config as it takes effect, with nothing in it that may be a secret. Unknown keys may be.
func (c Config) Shown() string {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(finding.Printable(fmt.Sprintf(format, args...)) + "\n")
	}
	for _, endpoint := range c.Endpoints() {
		line("%s: %s", secret.Mask(endpoint.Registry), secret.Mask(endpoint.URL))
		for _, setting := range [][2]string{{"ca_file", endpoint.TLS.CA}, {"cert_file", endpoint.TLS.Cert}, {"key_file", endpoint.TLS.Key}} {
			if strings.HasPrefix(setting[1], "/") {
				line("  %s: %s", setting[0], secret.Mask(setting[1]))
			}
		}
		if endpoint.TLS.SkipVerify {
			out.WriteString("  insecure_skip_verify: true\n")
		}
		if endpoint.Login {
			out.WriteString("  auth: ********\n")
		}
	}
	for _, mirror := range c.Get("mirrors").Fields {
		for _, rule := range mirror.Value.Get("rewrite").Fields {
			line("%s: rewrite %s to %s", secret.Mask(mirror.Key), secret.Mask(rule.Key), secret.Mask(rule.Value.Text))
		}
	}
	return out.String()
}
