package registries

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"path/filepath"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

const pullsFail = "RKE2 starts as if all were well, and pulls from it fail."

// Judge finds settings that would never take effect, or would make pulls fail. RKE2 itself checks none of this.
func (c Config) Judge(read func(path string) hostfs.File, now time.Time) (found finding.List) {
	for _, section := range []string{"mirrors", "configs"} {
		for _, entry := range c.Get(section).Fields {
			found.Add(judgeKey(entry)...)
		}
	}
	for _, mirror := range c.Get("mirrors").Fields {
		for _, endpoint := range mirror.Value.Get("endpoint").Items {
			if _, ok := parseEndpoint(endpoint.Text); !ok {
				found.Add(finding.RegistryInvalid.At(endpoint.Place, "the endpoint %q is not a URL", secret.Mask(endpoint.Text)).So("RKE2 skips it.").Do("write https://HOST:PORT"))
			}
		}
		for _, rule := range mirror.Value.Get("rewrite").Fields {
			found.Add(judgeRewrite(rule)...)
		}
	}
	found.Add(c.unusableMirrors()...)
	uses := c.uses()
	for _, host := range c.Get("configs").Fields {
		found.Add(uses.judge(host)...)
		found.Add(judgeAuth(host)...)
		found.Add(judgeTLS(host.Value.Get("tls"), read, now)...)
	}
	return found
}

func judgeKey(entry yamldoc.Field) finding.List {
	parsed, ok := parseEndpoint(entry.Key)
	if entry.Key == Wildcard || ok && parsed.Host == entry.Key && !strings.Contains(entry.Key, Wildcard) {
		return nil
	}
	problem := finding.RegistryInvalid.At(entry.Place, "%q is not a host and port", secret.Mask(entry.Key)).So("It never matches a pull.")
	if ok && parsed.Host != entry.Key {
		return finding.List{problem.Do("write %s, with no scheme and no path", parsed.Host)}
	}
	return finding.List{problem.Do(`write HOST, HOST:PORT, or "*" alone`)}
}

// uses tells which hosts the mirrors name.
type uses struct {
	isMirrored, isEndpoint map[string]bool
	// bare are the first of the mirrors' endpoints that have no settings. A host that is no endpoint may have been meant for one of them.
	bare []Endpoint
}

func (c Config) uses() uses {
	const mostCompared = 100
	u := uses{isMirrored: map[string]bool{}, isEndpoint: map[string]bool{}}
	for _, mirror := range c.Get("mirrors").Fields {
		u.isMirrored[mirror.Key] = true
	}
	configs := c.Get("configs").ByKey()
	for _, endpoint := range c.Endpoints() {
		if !endpoint.Mirror {
			continue
		}
		u.isEndpoint[endpoint.Host] = true
		if _, hasSettings := configs[endpoint.Host]; !hasSettings && len(u.bare) < mostCompared {
			u.bare = append(u.bare, endpoint)
		}
	}
	return u
}

// judge finds settings for a host that was meant to be an endpoint's, and is not. A host alone is fine: it is pulled from directly.
func (u uses) judge(host yamldoc.Field) finding.List {
	hasSettings := hasValues(host.Value.Get("auth")) || hasValues(host.Value.Get("tls"))
	if !hasSettings || u.isEndpoint[host.Key] {
		return nil
	}
	name := func(host string) string { return strings.Split(host, ":")[0] }
	for _, endpoint := range u.bare {
		isMeant := endpoint.Registry == host.Key || name(endpoint.Host) == name(host.Key) || !u.isMirrored[host.Key] && misspelt(host.Key, endpoint.Host)
		if !isMeant && host.Key != Wildcard {
			continue
		}
		unused := finding.RegistryUnused.At(host.Place, "the settings for %s do not reach the endpoint %s", secret.Mask(host.Key), endpoint.Host).
			So("They are matched against the endpoint's own host and port, not against the registry that it mirrors.").Do("key them by %s", endpoint.Host)
		if host.Key == Wildcard {
			unused = unused.As(finding.Info)
		}
		return finding.List{unused}
	}
	return nil
}

func misspelt(host, other string) bool { return finding.Nearest(host, []string{other}) != "" }

func judgeAuth(host yamldoc.Field) finding.List {
	auth := host.Value.Get("auth")
	decoded, err := base64.StdEncoding.DecodeString(auth.Get("auth").Text)
	switch {
	case auth.Get("auth").Text != "" && (err != nil || !strings.Contains(string(decoded), ":")):
		return finding.List{finding.RegistryInvalid.At(auth.Get("auth").Place, "auth of %s is not base64 of user:password", secret.Mask(host.Key)).
			So(pullsFail).Do("write username and password instead")}
	case (auth.Get("username").Text == "") != (auth.Get("password").Text == "") && auth.Get("auth").Text+auth.Get("identity_token").Text == "":
		return finding.List{finding.RegistryInvalid.At(auth.Place, "the login for %s has only one of username and password", secret.Mask(host.Key)).
			So(pullsFail).Do("give both")}
	}
	return nil
}

func judgeTLS(settings yamldoc.Node, read func(string) hostfs.File, now time.Time) (found finding.List) {
	bad := func(at yamldoc.Node, fix, format string, args ...any) {
		found.Add(finding.RegistryCertificate.At(at.Place, format, args...).So(pullsFail).Do("%s", fix))
	}
	content := map[string][]byte{}
	for _, key := range []string{"ca_file", "cert_file", "key_file"} {
		switch path := settings.Get(key); {
		case path.Text == "":
		case strings.Contains(path.Text, "-----") || len(path.Text) > 1024:
			bad(path, "save it in a file, and give the file's path", "%s contains the data itself, not a path", key)
		case !filepath.IsAbs(path.Text):
			bad(path, "write the whole path", "%s, %s, is not an absolute path", key, path.Text)
		case read(path.Text).Err != nil:
			found.Add(finding.RegistryCertificate.At(path.Place, "%s, %s, cannot be read: %v", key, path.Text, read(path.Text).Err).
				ForLackOf(path.Text).So(pullsFail).Do("put the file on this node, or correct the path"))
		case isPEMWithOnlyCR(read(path.Text).Data):
			const cause = "%s, %s, has lines that end in CR alone, which containerd cannot read"
			bad(path, "save it with LF line ends", cause, key, path.Text)
		default:
			content[key] = append([]byte{}, read(path.Text).Data...)
			if flaw := certificateFlaw(content[key], key == "ca_file", now); key != "key_file" && flaw != "" {
				bad(path, "put a current certificate there, in PEM form", "%s, %s, %s", key, path.Text, flaw)
			}
		}
	}
	cert, key := settings.Get("cert_file"), settings.Get("key_file")
	if _, err := tls.X509KeyPair(content["cert_file"], content["key_file"]); (cert.Text == "") != (key.Text == "") {
		bad(settings, "give both", "cert_file and key_file go together, and only one is given")
	} else if err != nil && content["cert_file"] != nil && content["key_file"] != nil && found == nil {
		bad(key, "give the key that the certificate was made for", "cert_file %s and key_file %s are not a pair", cert.Text, key.Text)
	}
	return found
}

// isPEMWithOnlyCR reports whether a PEM file's lines end in CR alone. It looks for the header, since a binary certificate may contain a CR.
func isPEMWithOnlyCR(data []byte) bool {
	return bytes.Contains(data, []byte("-----BEGIN")) && lineend.IsOnlyCR(string(data))
}

// certificateFlaw judges a file's first certificate or, for a bundle, whether any of them is current.
func certificateFlaw(data []byte, bundle bool, now time.Time) string {
	flaw := "contains no PEM certificate"
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		switch {
		case err != nil:
			continue
		case now.After(certificate.NotAfter):
			flaw = "expired on " + certificate.NotAfter.Format(time.DateOnly)
		case now.Before(certificate.NotBefore):
			flaw = "is not valid before " + certificate.NotBefore.Format(time.DateOnly)
		default:
			return ""
		}
		if !bundle {
			break
		}
	}
	return flaw
}
