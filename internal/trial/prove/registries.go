package prove

import (
	"bytes"
	"context"
	"fmt"
	"slices"
)

// registriesWritten reads what RKE2 generated for containerd. A healthy start alone says nothing about registries.
func registriesWritten(_ context.Context, s Subject) Verdict {
	all := passed()
	for _, endpoint := range s.Expect.Registries {
		if endpoint.Login && !bytes.Contains(s.target.Files.Read(s.Base.ContainerdPath("config.toml")).Data, []byte(endpoint.Host)) {
			return verdict(Wrong, "containerd's config.toml has no login for %s", endpoint.Host)
		}
		if !endpoint.NeedsHostsFile() {
			continue
		}
		file := s.target.Files.Read(s.Base.ContainerdPath("certs.d/" + endpoint.HostsFile()))
		if file.Err != nil {
			return verdict(Wrong, "RKE2 has not written %s", file.Path)
		} else if err := endpoint.In(file.Data); err != nil {
			return verdict(Wrong, "%s %v", file.Path, err)
		}
		if evidence := fmt.Sprintf("containerd's hosts.toml for %s is as the policy says", endpoint.Registry); !slices.Contains(all.Evidence, evidence) {
			all.Evidence = append(all.Evidence, evidence)
		}
	}
	return all
}
