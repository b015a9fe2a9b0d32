package rke2

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*=`)
	// runOn is where a value goes on after a space. That is most often a line that it has swallowed.
	runOn = regexp.MustCompile(`(?s)([^,\s]\s|\n)\s*\S.*`)
	// amountInWords is a value such as 4 hours, which is a typo and no secret.
	amountInWords = regexp.MustCompile(`^([\w-]+=)?\d{1,9}(\.\d+)? [A-Za-z%]{1,7}$`)
	schedule      = regexp.MustCompile(`^((CRON_)?TZ=\S+ )?(@\w+( [\d.a-z]+)?|[\d*?/,-]+( +([\d*?/,-]|[A-Za-z]{3}\b)+)*)$`)
)

// Mask returns a value of a key as it may be shown. It shows only what has the form that the key takes,
// and nothing of an unknown key, which may be a secret's, misspelt.
func Mask(key, value string) string {
	isMap := strings.HasPrefix(value, "[{")
	switch {
	case value == "" || key == KeySnapshotSchedule && schedule.MatchString(value):
		return value
	case TypeOf(key) == NoKey || secret.IsName(key) || isMap:
		return secret.Masked
	case strings.HasSuffix(key, "-extra-env"):
		return variableName.FindString(value) + secret.Masked
	}
	return MaskValue(value)
}

// MaskValue returns a value that should be one word as it may be shown.
func MaskValue(value string) string {
	if amountInWords.MatchString(value) && secret.Mask(value) == value {
		return value
	}
	return runOn.ReplaceAllString(secret.Mask(value), "${1}"+secret.Masked)
}

// Redact takes the config's secrets out of another program's message, those that look like ordinary words too.
func (c Config) Redact(message string) string {
	const shortest = 4 // anything shorter would blank out ordinary words
	for key, setting := range c.settings {
		for _, value := range slices.Concat(setting.Values, setting.Displaced) {
			shown, _, hasSecret := strings.Cut(Mask(key, value.Text), secret.Masked)
			hidden := strings.TrimPrefix(value.Text, shown)
			if hasSecret && TypeOf(key) != NoKey && len(hidden) >= shortest {
				message = strings.ReplaceAll(message, hidden, secret.Masked)
			}
		}
	}
	return secret.MaskURLs(message)
}
