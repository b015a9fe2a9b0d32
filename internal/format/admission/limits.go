package admission

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

var eventLimitsFormat = format{
	types: []typeMeta{{"eventratelimit.admission.k8s.io/v1alpha1", "Configuration"}},
	fields: yamldoc.Fields{"limits": yamldoc.ListOf(yamldoc.Object(yamldoc.Fields{
		"type": yamldoc.Text, "qps": yamldoc.Integer, "burst": yamldoc.Integer, "cacheSize": yamldoc.Integer,
	}))},
	required: true,
	judge:    judgeEventLimits,
}

func judgeEventLimits(settings yamldoc.Node, _ Server) (found finding.List) {
	const largest = 1<<31 - 1
	limits := settings.Get("limits")
	if len(limits.Items) == 0 {
		found.Add(Fatal(limits, "EventRateLimit has no limits").Do("add one, such as limits: [{type: Server, qps: 50, burst: 100}]"))
	}
	for _, limit := range limits.Items {
		if kind := limit.Get("type"); !slices.Contains([]string{"Server", "Namespace", "User", "SourceAndObject"}, kind.Text) {
			found.Add(Fatal(kind, "%q is not a type of EventRateLimit limit", kind.Text).Do("write Server, Namespace, User or SourceAndObject"))
		}
		for key, least := range map[string]int{"qps": 1, "burst": 1, "cacheSize": 0} {
			if value := limit.Get(key); number(value) < least || number(value) > largest {
				found.Add(Fatal(value, "an EventRateLimit limit has no usable %s", key).Do("set %s to a whole number, %d or more", key, least))
			}
		}
	}
	return found
}

var quotaFormat = format{
	types: []typeMeta{
		{wrapperVersion, "ResourceQuotaConfiguration"},
		{"resourcequota.admission.k8s.io/v1beta1", "Configuration"},
		{"resourcequota.admission.k8s.io/v1alpha1", "Configuration"},
	},
	fields: yamldoc.Fields{"limitedResources": yamldoc.ListOf(yamldoc.Object(yamldoc.Fields{
		"apiGroup": yamldoc.Text, "resource": yamldoc.Text, "matchContains": yamldoc.ListOf(yamldoc.Text),
		"matchScopes": yamldoc.ListOf(yamldoc.Object(yamldoc.Fields{
			"scopeName": yamldoc.Text, "operator": yamldoc.Text, "values": yamldoc.ListOf(yamldoc.Text),
		})),
	}))},
	strictFrom: strictFrom,
	judge:      judgeQuota,
}

func judgeQuota(settings yamldoc.Node, _ Server) (found finding.List) {
	everyPodUses := func(part string) bool { return strings.Contains("count/pods", part) }
	for _, limited := range settings.Get("limitedResources").Items {
		resource := limited.Get("resource").Text
		if resource == "" {
			found.Add(Fatal(limited, "a limited resource of ResourceQuota names no resource").Do("add one, such as resource: pods"))
		}
		if resource == "pods" && limited.Get("apiGroup").Text == "" && slices.ContainsFunc(limited.Get("matchContains").Texts(), everyPodUses) {
			found.Add(finding.PluginRefusesPods.At(limited.Place, "ResourceQuota asks for a quota on every pod").As(finding.Warning).
				So("Pods are refused in each namespace that has no pod quota, kube-system included.").
				Do("narrow it with matchScopes, or give every namespace a quota first"))
		}
	}
	return found
}
