package rke2

import (
	"regexp"
	"slices"
	"strings"
)

// Masked stands in for a secret.
const Masked = "********"

var (
	secretName  = regexp.MustCompile(`(?i)(token|secret|password|passwd|credentials?|(access|secret|private|api)[-_]key)$|^datastore-endpoint$`)
	urlPassword = regexp.MustCompile(`://[^/@\s]+@`)
)

// Mask returns a value of a key as it may be shown. What an unknown key holds may be a secret, misspelt.
func Mask(key, value string) string {
	name, _, hasValue := strings.Cut(value, "=")
	switch {
	case value == "":
		return value
	case TypeOf(key) == NoKey || secretName.MatchString(key):
		return Masked
	case strings.HasSuffix(key, "-extra-env") && !hasValue, strings.HasPrefix(value, "[{"):
		return Masked
	case hasValue && (strings.HasSuffix(key, "-extra-env") || secretName.MatchString(name)):
		return name + "=" + Masked
	}
	return urlPassword.ReplaceAllString(value, "://"+Masked+"@")
}

// Redact takes the config's secrets out of another program's message.
func (c Config) Redact(message string) string {
	const shortest = 4 // anything shorter would blank out ordinary words
	for key, setting := range c.settings {
		for _, value := range slices.Concat(setting.Values, setting.Displaced) {
			if masked := Mask(key, value.Text); masked != value.Text && TypeOf(key) != NoKey {
				secret := strings.TrimPrefix(value.Text, strings.TrimSuffix(masked, Masked))
				if len(secret) >= shortest {
					message = strings.ReplaceAll(message, secret, Masked)
				}
			}
		}
	}
	return urlPassword.ReplaceAllString(message, "://"+Masked+"@")
}
