package registries

import (
	"net/url"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

const dockerHub = "docker.io"

// unusableMirrors finds mirrors that no pull is sent to, or that are asked for what no registry has.
func (c Config) unusableMirrors() (found finding.List) {
	mirrors := c.Get("mirrors")
	for _, mirror := range mirrors.Fields {
		hasEndpoints := len(mirror.Value.Get("endpoint").Items) > 0
		if hasEndpoints && judgeKey(mirror) == nil {
			found.Add(judgeMirrored(mirror, mirrors.Has(dockerHub) || mirrors.Has(Wildcard))...)
		}
	}
	for _, endpoint := range c.Endpoints() {
		found.Add(judgePath(endpoint)...)
	}
	return found
}

// judgeMirrored finds a key that containerd never takes for an image's registry.
func judgeMirrored(mirror yamldoc.Field, mirrorsDockerHub bool) finding.List {
	image, err := reference.ParseNormalizedNamed(mirror.Key + "/image")
	isOtherNameOfHub := slices.Contains([]string{"index.docker.io", dockerHubHost, "hub.docker.com"}, mirror.Key)
	switch {
	case isOtherNameOfHub && !mirrorsDockerHub:
		return finding.List{finding.MirrorUnusable.At(mirror.Place, "the mirror is for %s, and containerd knows Docker Hub as %s", mirror.Key, dockerHub).
			So("Images such as nginx do not go to it.").Do("key it by %s", dockerHub)}
	case !isOtherNameOfHub && err == nil && reference.Domain(image) != mirror.Key:
		return finding.List{finding.MirrorUnusable.At(mirror.Place, "%s is not the name of a registry, since it has neither a dot nor a port", secret.Mask(mirror.Key)).
			So("An image whose name begins with it comes from %s, so this mirror is never used.", dockerHub).
			Do("give the name a dot or a port, here and in the images")}
	}
	return nil
}

// judgePath finds a path that was meant as a prefix of the images' names. containerd puts it in the place of /v2.
func judgePath(endpoint Endpoint) finding.List {
	parsed, err := url.Parse(endpoint.URL)
	if err != nil || slices.Contains(strings.Split(parsed.Path, "/"), "v2") {
		return nil
	}
	path := secret.Mask(parsed.Path)
	return finding.List{finding.MirrorUnusable.At(endpoint.Place, "the endpoint on %s has the path %s, with no /v2 in it", endpoint.Host, path).
		So("containerd asks below that path in place of /v2, where a registry has no images.").
		Do("write /v2%s for a project of the registry, or %s/v2 if the whole registry is below that path", path, path)}
}
