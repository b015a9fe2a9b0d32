// Package secret keeps secrets out of what the steward prints, logs and publishes.
//
// It works on raw text, since a secret is most often shown when its line does not parse as it was meant to.
// Mask hides what a text itself gives away as a secret. A Filter remembers those of every file that was
// read, and hides them wherever they turn up later.
package secret

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
)

// Masked stands in for a secret.
const Masked = "********"

const names = `token|secret|password|passwd|credentials?|(?:access|secret|private|api|client)[-_]?key(?:-data)?`

var (
	wholeName = regexp.MustCompile(`(?i)(?:` + names + `|datastore[-_]endpoint)$`)
	// introduction is a name and what follows it, up to its value. A space alone counts only after the name of a flag or a variable.
	introduction = regexp.MustCompile(`(?i)(?:` + names + `|(?:^|[\s{,"'])auth)\+?["']?[ \t]*[:=][ \t]*|(?:[-_]|^\s*)(?:` + names + `)[ \t]+`)
	// nextSetting is where a value without quotes has surely ended.
	nextSetting = regexp.MustCompile(`,\s*["']?[\w-]+["']?:[ "']|, +["']?[\w-]+=|["'](?: +|,)["']|\s+--\w|\s+#`)
	// harmless values follow a secret's name, and are none: a comment, a switch, a map of other settings, or what is masked already.
	harmless = regexp.MustCompile(`^(?i:#\s|["']?(?:true|false)["']?(?:$|[\s,\]}])|\{\s*["']?[\w-]+["']?:\s|["']?\*{8})`)
	keyFile  = regexp.MustCompile(`^["']?(?:/[\w.@-]{1,64})+["']?(?:$|[\s,\]}])|^["']?[\w./-]+\.(?:key|pem)\b`)
	// login is that of a URL, with or without a scheme. A password may itself hold @, / and spaces.
	login = regexp.MustCompile(`://(\S+|[^/\s:@\[]+:[^\d\s][^\n@]{0,200})@|(?:^|[\s="'\[,])([^\s="'\[,:/]+:\S+)@`)
	// keyData is a private key, a PEM block in base64, or one of RKE2's full tokens.
	keyData = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*|LS0tLS1CRUdJTi[\w+/=]+|K10[0-9a-f]*::\S+`)
)

// IsName reports whether a key, a flag or a variable of this name holds a secret.
func IsName(name string) bool { return wholeName.MatchString(name) }

// span is a part of a text.
type span struct{ from, to int }

// mayHoldOne spares most texts the regular expressions.
func mayHoldOne(text string) bool {
	lower := strings.ToLower(text)
	signs := []string{"token", "secret", "passw", "credential", "key", "auth", "@", "?", "sig", "ls0tls1", "k10"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(lower, sign) })
}

// find returns where the secrets in a text are, in order. Two may overlap.
func find(text string) []span {
	if !mayHoldOne(text) {
		return nil
	}
	return inOrder(namedValues(text), logins(text), keys(text), queryValues(text, mayBeSecret))
}

func inOrder(lists ...[]span) []span {
	spans := slices.Concat(lists...)
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	return spans
}

func keys(text string) []span {
	var spans []span
	for _, match := range keyData.FindAllStringIndex(text, -1) {
		spans = append(spans, span{match[0], match[1]})
	}
	return spans
}

func namedValues(text string) []span {
	// A text with more names than this is no setting, and all the rest of it is hidden.
	const most = 100
	var spans []span
	next := -1 // where the next setting begins. Several names may come before that, and it is searched for only once.
	for i, match := range introduction.FindAllStringIndex(text, most) {
		start := match[1]
		name, value := strings.ToLower(text[match[0]:start]), text[start:]
		namesFile := strings.Contains(name, "key") && keyFile.MatchString(value)
		namesObject := strings.HasSuffix(text[:match[0]], "-config-") // etcd-s3-config-secret
		if i == most-1 {
			return append(spans, span{start, len(text)})
		}
		if value == "" || namesFile || namesObject || harmless.MatchString(value) {
			continue
		}
		if next <= start {
			next = nextSettingAfter(text, start)
		}
		end := next
		// In doubt, all the rest belongs to the value.
		if next < len(text) && isInsideQuotes(value, next-start) {
			end = len(text)
		}
		spans = append(spans, span{start, end})
	}
	return spans
}

// nextSettingAfter returns where the value that begins at start has surely ended, or the end of the text.
func nextSettingAfter(text string, start int) int {
	if found := nextSetting.FindStringIndex(text[start+1:]); found != nil {
		return start + 1 + found[0]
	}
	return len(text)
}

func isInsideQuotes(text string, position int) bool {
	isQuoted := text[0] == '"' || text[0] == '\''
	return isQuoted && !strings.Contains(text[1:position+1], text[:1])
}

func logins(text string) []span {
	var spans []span
	for _, match := range login.FindAllStringSubmatchIndex(text, -1) {
		isImage := strings.HasPrefix(text[match[1]:], "sha256:")
		found := span{max(match[2], match[4]), max(match[3], match[5])}
		if scheme := strings.Index(text[found.from:found.to], "://"); match[4] >= 0 && scheme >= 0 {
			found.from += scheme + len("://")
		}
		if !isImage {
			spans = append(spans, found)
		}
	}
	return spans
}

// Mask hides what a text gives away as a secret: the value after a secret's name, the login and the query of a URL, and key data.
func Mask(text string) string { return hide(text, find(text)) }

// MaskURLs hides only the logins and the queries of URLs. It is for prose, in which "token: " is seldom followed by one.
func MaskURLs(text string) string {
	return hide(text, inOrder(logins(text), queryValues(text, mayBeSecret)))
}

func hide(text string, secrets []span) string {
	var masked strings.Builder
	done := 0
	for _, secret := range secrets {
		if secret.from > done || masked.Len() == 0 {
			masked.WriteString(text[done:secret.from] + Masked)
		}
		done = max(done, secret.to)
	}
	return masked.String() + text[done:]
}

// opensText matches a secret's name whose value is on the lines that follow.
var opensText = regexp.MustCompile(`(?i)(?:` + names + `)["']?:[ \t]*[|>][-+\d]*\s*$`)

// MaskYAML is Mask for a whole document, in which a value may run over several lines.
func MaskYAML(text string) string {
	var masked strings.Builder
	keyIndent := -1 // of the secret whose value the lines are, if they are
	for line := range strings.Lines(text) {
		line = lineend.Trim(line)
		indent := len(line) - len(strings.TrimLeft(line, " "))
		if keyIndent >= 0 && (indent > keyIndent || indent == len(line)) {
			continue
		}
		keyIndent = -1
		if opensText.MatchString(line) {
			keyIndent = len(line) - len(strings.TrimLeft(line, " -"))
			line = line[:strings.LastIndex(line, ":")] + ": " + Masked
		}
		masked.WriteString(Mask(line) + "\n")
	}
	return masked.String()
}

var (
	// query is that of a URL, with or without a scheme. Two equals signs are a comparison in CEL, as in claims.?a==b.
	query = regexp.MustCompile(`\?[\w.%-]+=[^=\s"'][^\s"']*`)
	// parameter is one name and value of a query. JSON may write the ampersand as \u0026.
	parameter = regexp.MustCompile(`(?:\?|&(?:amp;)?|\\u0026)([\w.%-]+)=([^&\\]+)`)
	// signature is that of a signed URL, also where a log has cut the URL up or has encoded it once more.
	signature = regexp.MustCompile(`(?i)(?:\b|%3F|%26|\\u0026)(?:sig|signature)(?:=|%3D)([^=&\s"'\\][^&\s"'\\]*)`)
	// signsRequests matches the names of parameters that are known to hold a secret.
	signsRequests = regexp.MustCompile(`(?i)sig|key|token|secret|pass|auth|hmac`)
)

// openParameters are those that Kubernetes and containerd put in the URLs that they log, and that a reader of the log needs.
var openParameters = []string{
	"allowWatchBookmarks", "dryRun", "fieldManager", "fieldSelector", "labelSelector", "limit", "ns",
	"resourceVersion", "resourceVersionMatch", "scope", "sendInitialEvents", "service", "timeout", "timeoutSeconds", "watch",
}

// queryValues finds the values of the parameters whose names are wanted, and every signature.
func queryValues(text string, isWanted func(name string) bool) []span {
	var spans []span
	for _, match := range signature.FindAllStringSubmatchIndex(text, -1) {
		spans = append(spans, span{match[2], match[3]})
	}
	if !strings.Contains(text, "?") {
		return spans
	}
	for _, whole := range query.FindAllStringIndex(text, -1) {
		start := whole[0]
		for _, match := range parameter.FindAllStringSubmatchIndex(text[start:whole[1]], -1) {
			if name := text[start+match[2] : start+match[3]]; isWanted(name) {
				spans = append(spans, span{start + match[4], start + match[5]})
			}
		}
	}
	return spans
}

// mayBeSecret is true of nearly every parameter, since each service has its own name for what signs a URL.
func mayBeSecret(name string) bool { return !slices.Contains(openParameters, name) }
