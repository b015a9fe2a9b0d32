// Package images says which container images a cluster allows.
// The API server judges with the same regular expressions, which package rules puts in CEL.
package images

import (
	"errors"
	"regexp"
	"strings"

	"github.com/distribution/reference"
)

// Rules are what a policy says under images.
type Rules struct {
	// Allow has prefixes in the form that Prefix gives. With none, every registry is allowed.
	Allow      []string `json:"allow,omitempty"`
	DenyLatest bool     `json:"denyLatest,omitempty"`
}

// IsZero reports whether the rules allow every image.
func (r Rules) IsZero() bool { return len(r.Allow) == 0 && !r.DenyLatest }

// A runtime pulls a name with no host from the Hub, and a name with a single part from the Hub's Library.
const (
	Hub      = "docker.io/"
	Library  = Hub + "library/"
	HubAlias = "index.docker.io/"
)

// Regular expressions on an image's name.
const (
	// HasHost matches a name whose first part is a registry.
	HasHost = `^(localhost|[^/]*[.:A-Z][^/]*)/`
	// IsInLibrary matches a name on the Hub that has a single part after the host.
	IsInLibrary = `^docker\.io/[^/]+$`
	// IsLatest matches a name with no digest, whose tag is latest or missing.
	IsLatest = `^([^@]*/)?[^/:@]+(:latest)?$`
)

var (
	hasHost     = regexp.MustCompile(HasHost)
	isInLibrary = regexp.MustCompile(IsInLibrary)
	isLatest    = regexp.MustCompile(IsLatest)
)

// FullName is the name by which a runtime pulls an image.
func FullName(image string) string {
	name := withHost(image)
	if isInLibrary.MatchString(name) {
		return Library + strings.TrimPrefix(name, Hub)
	}
	return name
}

func withHost(name string) string {
	if rest, hasAlias := strings.CutPrefix(name, HubAlias); hasAlias {
		return Hub + rest
	}
	if !hasHost.MatchString(name) {
		return Hub + name
	}
	return name
}

// Prefix returns an item of Allow in its one spelling: a registry, with or without a path, and with no slash at its end.
func Prefix(written string) (string, error) {
	prefix := strings.TrimSuffix(strings.TrimSuffix(written, "/*"), "/") + "/"
	switch {
	case strings.Contains(written, "://"):
		return "", errors.New("it has a scheme")
	case strings.Contains(prefix, "*"):
		return "", errors.New("it has a wildcard")
	case !hasHost.MatchString(prefix):
		// nginx may mean the image in the Library, or an account of that name, which anyone may hold.
		return "", errors.New("it does not begin with a registry")
	}
	if _, err := reference.WithName(prefix + "image"); err != nil {
		return "", errors.New("it has a tag, a digest, or a character that no image's name has")
	}
	return strings.TrimSuffix(withHost(prefix), "/"), nil
}

// Allowed is a regular expression for the full names that lie under a prefix of Allow.
// A prefix ends where a part of the name does, so example.com covers neither example.com.evil.test nor example.com:5000.
func (r Rules) Allowed() string {
	var choices []string
	for _, prefix := range r.Allow {
		end := `/`
		if strings.Contains(prefix, "/") {
			end = `([/:@]|$)`
		}
		choices = append(choices, regexp.QuoteMeta(prefix)+end)
	}
	return "^(" + strings.Join(choices, "|") + ")"
}

// What the rules have against an image, in words that follow its name.
const (
	NotAllowed = "is not under images.allow"
	NotPinned  = "has the tag latest, or none"
)

// Judge returns a function that says what the rules have against an image, or "".
func (r Rules) Judge() func(image string) string {
	allowed := regexp.MustCompile(r.Allowed())
	return func(image string) string {
		switch {
		case !allowed.MatchString(FullName(image)):
			return NotAllowed
		case r.DenyLatest && isLatest.MatchString(image):
			return NotPinned
		}
		return ""
	}
}
