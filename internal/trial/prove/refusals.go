package prove

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// refusal is why something other than Pod Security or PodNodeSelector has refused a test pod.
type refusal struct {
	// cause names that thing, or else is the error with its numbers taken out.
	cause string
	kind  refusalKind
}

type refusalKind int

const (
	unnamed refusalKind = iota
	// denied is by a rule that the cluster's owners have made.
	denied
	// imageDenied is by a backend that the policy itself may have brought in, and that has every right to deny the test pod's image.
	imageDenied
	unreachable
)

var refusers = []struct {
	words *regexp.Regexp
	cause string
	kind  refusalKind
}{
	{regexp.MustCompile(`admission webhook ("[^"]+") denied`), "webhook $1 refuses the test pod", denied},
	{regexp.MustCompile(`failed calling webhook ("[^"]+")`), "webhook $1 cannot be reached, so pods are refused", unreachable},
	{regexp.MustCompile(`admission webhook ("[^"]+") does not support dry run`), "webhook $1 refuses dry runs", denied},
	{regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)'`), `ValidatingAdmissionPolicy "$1" refuses the test pod`, denied},
	{regexp.MustCompile(`(?:failed|exceeded|insufficient|status unknown for) quota: ([a-z0-9.-]+)`), `ResourceQuota "$1" refuses the test pod`, denied},
	{regexp.MustCompile(`(?:usage|ratio) per (?:Container|Pod)`), "a LimitRange refuses the test pod", denied},
	{regexp.MustCompile(`image policy webhook backend denied|one or more images rejected by webhook backend`), "the image policy webhook refuses the test pod", imageDenied},
}

var number = regexp.MustCompile(`\b\d+\b`)

func refusalOf(err error) refusal {
	text := err.Error()
	for _, refuser := range refusers {
		if match := refuser.words.FindString(text); match != "" {
			return refusal{cause: refuser.words.ReplaceAllString(match, refuser.cause), kind: refuser.kind}
		}
	}
	// Ports and times differ from one try to the next.
	const longest = 200
	text = strings.TrimPrefix(text, fmt.Sprintf("pods %q is forbidden: ", probeName))
	return refusal{cause: "the test pod is refused: " + finding.Clip(number.ReplaceAllString(text, "N"), longest)}
}

// judgeRefusal decides whether a refusal that the policy does not explain counts against the change.
func judgeRefusal(s Subject, p probe, err error) Verdict {
	refused := refusalOf(err)
	detail := finding.Clip(fmt.Sprintf("%s: %v", p, err), store.LongestText)
	wasAdmitted := !p.outside && slices.Contains(s.Before.Admitted, p.key())
	_, wasRefused := s.Before.Refused[p.key()]
	wasSeen := slices.Contains(slices.Collect(maps.Values(s.Before.Refused)), refused.cause)
	// The cluster's own rules give their names, and one may have hidden another. A new refusal with no name is the API server's.
	isNewFault := wasRefused && refused.kind == unnamed && !wasSeen

	isOutage := refused.kind == unreachable && s.IsNarrow && s.Before.Webhooks == webhookSettings(s.Snapshot)
	isExcused := s.Undoing || refused.kind == imageDenied || isOutage
	if isExcused || !wasAdmitted && !isNewFault {
		return Doubtful(refused.cause, detail)
	}
	wrong := verdict(Wrong, "%s, admitted before the change, is refused: %v", p, err)
	if isNewFault {
		wrong = verdict(Wrong, "%s is refused for another reason than before the change: %v", p, err)
	}
	wrong.Suspect = refused.cause
	return wrong
}

// webhookSettings is a digest of all by which a policy can change how the API server calls webhooks.
func webhookSettings(node *rke2.Snapshot) string {
	server := node.APIServer(node.Config)
	config, _ := server.Admission()
	settings := map[string][]byte{}
	for _, name := range []string{"egress-selector-config-file", "enable-aggregator-routing", "feature-gates"} {
		settings[name] = fmt.Append(nil, server.Flags.All(name).Values())
	}
	for _, plugin := range []string{admission.MutatingAdmissionWebhook, admission.ValidatingAdmissionWebhook} {
		settings[plugin] = fmt.Appendf(nil, "%t %s", server.Flags.Switches().On(plugin), config.Entry(plugin).Settings.Bytes())
	}
	return deploy.Digest(settings)
}
