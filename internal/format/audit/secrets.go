package audit

import (
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// carrier is a kind of request that has a secret in one of its bodies.
type carrier struct {
	group, resource string
	verbs           []string
	// from is the least level at which the secret is logged.
	from Level
	what string
}

const (
	ofSecrets = "the values of Secrets"
	ofTokens  = "bearer tokens"
)

var carriers = []carrier{
	{"", "secrets", []string{"create", "update", "patch"}, WithRequest, ofSecrets},
	{"", "secrets", []string{"get", "list", "delete", "deletecollection"}, RequestResponse, ofSecrets},
	{"", "serviceaccounts/token", []string{"create"}, RequestResponse, ofTokens},
	{TokenReview.Group, TokenReview.Resource, []string{"create"}, WithRequest, ofTokens},
}

// TokenReview is the request by which a token is tested, less who sends it.
var TokenReview = Request{Verb: "create", Group: "authentication.k8s.io", Resource: "tokenreviews"}

// leaksOf has a finding if there is a request on which a rule decides, and whose secret it then logs.
func (p Policy) leaksOf(index int) finding.List {
	rule := p[index]
	var leaked []string
	for _, one := range carriers {
		if rule.OnCompletion().GreaterOrEqual(one.from) && !slices.Contains(leaked, one.what) && p.decidesOnAny(index, one) {
			leaked = append(leaked, one.what)
		}
	}
	if leaked == nil {
		return p.failedPatchesOf(index)
	}
	what := strings.Join(leaked, " and ")
	return finding.List{finding.AuditLogsSecrets.At(rule.Place, "this audit rule puts %s in the log", what).
		So("Whoever can read the log, or any copy of it, can use them.").
		Do("put a rule first that keeps secrets, serviceaccounts/token and tokenreviews at level Metadata; the steward's presets have one")}
}

// failedPatchesOf has a finding if a rule logs how a patch of a Secret has ended.
func (p Policy) failedPatchesOf(index int) finding.List {
	rule := p[index]
	patch := carrier{resource: "secrets", verbs: []string{"patch"}}
	if rule.OnCompletion() == None || !p.decidesOnAny(index, patch) {
		return nil
	}
	const effect = "The event quotes the whole Secret, at every level."
	if isOfPreset(rule.Place) {
		return finding.List{finding.AuditLogsSecrets.At(finding.Place{}, "the audit preset in force was rendered by an earlier steward, and logs a failed patch of a Secret").
			So(effect).Do("`rke2-steward restart` renders it anew, and so does your next change that restarts RKE2")}
	}
	return finding.List{finding.AuditLogsSecrets.At(rule.Place, "this audit rule logs a failed patch of a Secret").As(finding.Info).So(effect).
		Do("use a preset; or put a rule first for the verb patch on secrets, with omitStages: [ResponseStarted, ResponseComplete, Panic]")}
}

// SeesArrivals reports whether the policy logs requests as they arrive, other than those that a preset logs at no other time.
func (p Policy) SeesArrivals() bool {
	return slices.ContainsFunc(p, func(rule Rule) bool {
		isPatchGuard := isOfPreset(rule.Place) && rule.OnCompletion() == None
		return rule.OnArrival() != None && !isPatchGuard
	})
}

func (p Policy) decidesOnAny(index int, one carrier) bool {
	tried := 0
	rule := p[index].Node
	before := coverOf(p[:index])
	for request := range samplesOf(rule, slices.Values(one.targets(rule))) {
		// Only someone who has logged in gets far enough for a body to be logged.
		request.Groups = append(slices.Clip(request.Groups), user.AllAuthenticated)
		if p[index].matches(request.attributes()) && !before.has(request) {
			return true
		}
		tried++
		if tried > mostSamples {
			break
		}
	}
	return false
}

// targets are the carrier's requests in the first namespaces, and under the first names, that a rule lists.
func (c carrier) targets(rule yamldoc.Node) []Request {
	const most = 20
	namespaces, names := orUnnamed(rule.Get("namespaces")), []string{unnamed}
	if c.resource == TokenReview.Resource {
		namespaces = []string{""}
	}
	for _, some := range rule.Get("resources").Items {
		names = append(names, some.Get("resourceNames").Texts()...)
	}
	var targets []Request
	for _, verb := range c.verbs {
		for _, namespace := range namespaces[:min(len(namespaces), most)] {
			for _, name := range names[:min(len(names), most)] {
				targets = append(targets, Request{Verb: verb, Group: c.group, Resource: c.resource, Namespace: namespace, Name: name})
			}
		}
	}
	return targets
}
