package audit

import (
	"iter"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// unnamed is a value that no rule lists. So a rule that matches it matches every value in its place.
const unnamed = "?"

// mostSamples bounds the requests that are tried for one rule.
const mostSamples = 2000

// isOfResources reports whether a rule matches only requests for resources.
func isOfResources(rule yamldoc.Node) bool {
	return len(rule.Get("resources").Items)+len(rule.Get("namespaces").Items) > 0
}

func orUnnamed(list yamldoc.Node) []string {
	if len(list.Items) == 0 {
		return []string{unnamed}
	}
	return list.Texts()
}

// samplesOf gives each target with each caller and verb that a rule matches. A target that has a verb keeps it.
func samplesOf(rule yamldoc.Node, targets iter.Seq[Request]) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		for request := range targets {
			verbs := []string{request.Verb}
			if request.Verb == "" {
				verbs = orUnnamed(rule.Get("verbs"))
			}
			for caller := range callersOf(rule) {
				for _, verb := range verbs {
					request.User, request.Groups, request.Verb = caller.User, caller.Groups, verb
					if !yield(request) {
						return
					}
				}
			}
		}
	}
}

// callersOf gives each user and group that a rule matches.
func callersOf(rule yamldoc.Node) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		for _, name := range orUnnamed(rule.Get("users")) {
			for _, group := range orUnnamed(rule.Get("userGroups")) {
				caller := Request{User: name, Groups: []string{group}}
				mayBeAnonymous := (name == unnamed || name == user.Anonymous) && (group == unnamed || group == user.AllUnauthenticated)
				if !mayBeAnonymous {
					caller.Groups = append(caller.Groups, user.AllAuthenticated)
				}
				if !yield(caller) {
					return
				}
			}
		}
	}
}

// targetsOf gives a request for each resource or path that a rule matches. Whatever matches them all matches all that the rule does.
func targetsOf(rule yamldoc.Node) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		isOfPaths := len(rule.Get("nonResourceURLs").Items) > 0
		for _, path := range orUnnamed(rule.Get("nonResourceURLs")) {
			if !isOfResources(rule) && !yield(Request{Path: withoutWildcard(path)}) {
				return
			}
		}
		if isOfPaths {
			return
		}
		for request := range resourcesOf(rule) {
			for _, namespace := range orUnnamed(rule.Get("namespaces")) {
				request.Namespace = namespace
				if !yield(request) {
					return
				}
			}
		}
	}
}

func resourcesOf(rule yamldoc.Node) iter.Seq[Request] {
	return func(yield func(Request) bool) {
		groups := rule.Get("resources").Items
		if len(groups) == 0 {
			yield(Request{Group: unnamed, Resource: unnamed})
		}
		for _, some := range groups {
			for _, resource := range orUnnamed(some.Get("resources")) {
				for _, name := range orUnnamed(some.Get("resourceNames")) {
					if !yield(Request{Group: withoutWildcard(some.Get("group").Text), Resource: withoutWildcard(resource), Name: name}) {
						return
					}
				}
			}
		}
	}
}

func withoutWildcard(text string) string { return strings.ReplaceAll(text, "*", unnamed) }
