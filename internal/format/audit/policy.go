// Package audit evaluates and judges Kubernetes' audit policies, has the presets, and reads the log.
package audit

import (
	"slices"
	"strings"

	upstream "k8s.io/apiserver/pkg/apis/audit"
	auditing "k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// The API server's flags for auditing.
const (
	FlagPolicyFile = "audit-policy-file"
	FlagPath       = "audit-log-path"
	FlagMode       = "audit-log-mode"
	FlagMaxAge     = "audit-log-maxage"
	FlagMaxBackup  = "audit-log-maxbackup"
	FlagMaxSize    = "audit-log-maxsize"
	FlagWebhook    = "audit-webhook-config-file"
)

const (
	// StandardOutput is the path that sends the log to the pod's own.
	StandardOutput = "-"
	// Strict is the mode in which a request fails if its event cannot be written.
	Strict = "blocking-strict"
)

// LogFlags are the flags for the log, by their keys in the steward's policy.
var LogFlags = map[string]string{"path": FlagPath, "maxAge": FlagMaxAge, "maxBackup": FlagMaxBackup, "maxSize": FlagMaxSize}

// UpstreamLimit is the value of FlagMaxAge or FlagMaxBackup where it is not given, and "" for any other flag. 0 means no limit.
func UpstreamLimit(flag string, minor int) string {
	const firstWithLimits = 36
	if minor >= firstWithLimits {
		return map[string]string{FlagMaxAge: "366", FlagMaxBackup: "100"}[flag]
	}
	return map[string]string{FlagMaxAge: "0", FlagMaxBackup: "0"}[flag]
}

// Level is how much of a request is logged.
type Level = upstream.Level

// The levels, from the least to the most.
const (
	None            = upstream.LevelNone
	Metadata        = upstream.LevelMetadata
	WithRequest     = upstream.LevelRequest
	RequestResponse = upstream.LevelRequestResponse
)

// Request is what rules match. It has a Resource, or else a Path.
type Request struct {
	User   string
	Groups []string
	Verb   string
	// Resource may have a subresource after a slash.
	Group, Resource, Namespace, Name string
	Path                             string
}

func (r Request) attributes() authorizer.Attributes {
	resource, subresource, _ := strings.Cut(r.Resource, "/")
	return authorizer.AttributesRecord{
		User:            &user.DefaultInfo{Name: r.User, Groups: r.Groups},
		Verb:            r.Verb,
		ResourceRequest: r.Resource != "",
		APIGroup:        r.Group,
		Resource:        resource,
		Subresource:     subresource,
		Namespace:       r.Namespace,
		Name:            r.Name,
		Path:            r.Path,
	}
}

// Rule is one rule of a policy. The zero Rule logs nothing, as the API server does where no rule matches.
type Rule struct {
	yamldoc.Node
	omitted []string // stages, the policy's own included
	matcher auditing.PolicyRuleEvaluator
}

func newRule(node, doc yamldoc.Node) Rule {
	// Upstream's evaluator tells only the level, so each rule is given one of its own at which a match shows.
	rule := upstream.PolicyRule{
		Level:           Metadata,
		Users:           node.Get("users").Texts(),
		UserGroups:      node.Get("userGroups").Texts(),
		Verbs:           node.Get("verbs").Texts(),
		Namespaces:      node.Get("namespaces").Texts(),
		NonResourceURLs: node.Get("nonResourceURLs").Texts(),
	}
	for _, some := range node.Get("resources").Items {
		rule.Resources = append(rule.Resources, upstream.GroupResources{
			Group: some.Get("group").Text, Resources: some.Get("resources").Texts(), ResourceNames: some.Get("resourceNames").Texts(),
		})
	}
	return Rule{
		Node:    node,
		omitted: slices.Concat(doc.Get("omitStages").Texts(), node.Get("omitStages").Texts()),
		matcher: policy.NewPolicyRuleEvaluator(&upstream.Policy{Rules: []upstream.PolicyRule{rule}}),
	}
}

func (r Rule) levelAt(stage upstream.Stage) Level {
	if r.Kind == yamldoc.Null || slices.Contains(r.omitted, string(stage)) {
		return None
	}
	return Level(r.Get("level").Text)
}

// OnArrival is the level of the event that is written before a request is served. It has no bodies.
func (r Rule) OnArrival() Level { return r.levelAt(upstream.StageRequestReceived) }

// OnCompletion is the level of the event that is written after a request is served.
func (r Rule) OnCompletion() Level { return r.levelAt(upstream.StageResponseComplete) }

// Logs reports whether an ordinary request that the rule decides on leaves any event.
func (r Rule) Logs() bool { return r.OnArrival() != None || r.OnCompletion() != None }

// LogsBody reports whether the body of such a request is written to the log.
func (r Rule) LogsBody() bool { return r.OnCompletion().GreaterOrEqual(WithRequest) }

// Policy is an audit policy's rules. The first that matches a request decides.
type Policy []Rule

// NewPolicy takes a document that has no Faults.
func NewPolicy(doc yamldoc.Node) Policy {
	var rules Policy
	for _, node := range doc.Get("rules").Items {
		rules = append(rules, newRule(node, doc))
	}
	return rules
}

// ParsePolicy reads a file. One that does not parse has no rules, and so logs nothing.
func ParsePolicy(data []byte) Policy {
	doc, _ := yamldoc.Parse("", data)
	return NewPolicy(doc.Node)
}

// RuleFor returns the rule that decides on a request.
func (p Policy) RuleFor(request Request) Rule {
	if i := p.indexFor(request); i >= 0 {
		return p[i]
	}
	return Rule{}
}

func (p Policy) indexFor(request Request) int {
	attributes := request.attributes()
	return slices.IndexFunc(p, func(rule Rule) bool { return rule.matches(attributes) })
}

func (r Rule) matches(request authorizer.Attributes) bool {
	return r.matcher.EvaluatePolicyRule(request).Level != None
}

// cover tells whether any of some rules matches a request. One rule's samples are much alike, so it first
// tries the rules that have matched before, the latest first. That spares most samples a walk through all rules.
type cover struct{ rules Policy }

func coverOf(rules Policy) cover { return cover{slices.Clone(rules)} }

func (c cover) has(request Request) bool {
	i := c.rules.indexFor(request)
	if i < 0 {
		return false
	}
	matching := c.rules[i]
	copy(c.rules[1:i+1], c.rules[:i])
	c.rules[0] = matching
	return true
}
