package secret

import (
	"regexp"
	"slices"
	"strings"
)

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
