package registries

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// HostsFile is where, below containerd's certs.d, RKE2 writes the settings for the endpoint's registry.
func (e Endpoint) HostsFile() string {
	if e.Registry == Wildcard {
		return "_default/hosts.toml"
	}
	return e.Registry + "/hosts.toml"
}

// NeedsHostsFile is false for a registry's own address with no TLS settings. containerd
// goes there with no file, and RKE2 writes none, even if the address is listed as a mirror.
func (e Endpoint) NeedsHostsFile() bool {
	return e.TLS != TLS{} || e.Mirror && !e.isOwnAddress()
}

func (e Endpoint) isOwnAddress() bool {
	own, ok := parseEndpoint(e.Registry)
	if !ok {
		return false
	}
	dialled := strings.NewReplacer("//docker.io/", "//"+dockerHubHost+"/").Replace
	return dialled(own.String()) == dialled(e.URL)
}

// hostSettings are containerd's. ca and client are each a path, or a list that may be nested.
type hostSettings struct {
	CA         any  `toml:"ca"`
	Client     any  `toml:"client"`
	SkipVerify bool `toml:"skip_verify"`
}

func (h hostSettings) is(want TLS) bool {
	names := func(value any) string {
		if value == nil {
			return ""
		}
		return strings.Trim(fmt.Sprint(value), "[] ")
	}
	return h.SkipVerify == want.SkipVerify && names(h.CA) == want.CA && names(h.Client) == strings.TrimSpace(want.Cert+" "+want.Key)
}

// In checks that a hosts.toml has the endpoint, with exactly its TLS settings.
func (e Endpoint) In(hostsTOML []byte) error {
	var file struct {
		hostSettings
		Server string                  `toml:"server"`
		Host   map[string]hostSettings `toml:"host"`
	}
	if toml.Unmarshal(hostsTOML, &file) != nil {
		return errors.New("is not valid TOML")
	}
	if !e.Mirror && file.is(e.TLS) {
		return nil
	}
	problem := fmt.Errorf("does not name %s", e.Host)
	candidates := map[string]hostSettings{file.Server: file.hostSettings}
	for address, settings := range file.Host {
		candidates[address+" "] = settings // the same address may be the server too
	}
	for address, settings := range candidates {
		if parsed, ok := parseEndpoint(address); ok && (parsed.Host == e.Host || parsed.Host == dockerHubHost && e.Host == "docker.io") {
			if settings.is(e.TLS) {
				return nil
			}
			problem = fmt.Errorf("has other TLS settings for %s", e.Host)
		}
	}
	return problem
}
