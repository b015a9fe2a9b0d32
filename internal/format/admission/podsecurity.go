package admission

import (
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// The three things that Pod Security can do about a pod.
const (
	Enforce = "enforce"
	Audit   = "audit"
	Warn    = "warn"
)

// Modes lists them.
var Modes = []string{Enforce, Audit, Warn}

// ExemptionKinds are the three lists of exemptions.
var ExemptionKinds = []string{"namespaces", "usernames", "runtimeClasses"}

var podSecurityFormat = format{
	types: []typeMeta{
		{"pod-security.admission.config.k8s.io/v1", "PodSecurityConfiguration"},
		{"pod-security.admission.config.k8s.io/v1beta1", "PodSecurityConfiguration"},
		{"pod-security.admission.config.k8s.io/v1alpha1", "PodSecurityConfiguration"},
	},
	fields: yamldoc.Fields{
		"defaults": yamldoc.Object(yamldoc.Fields{
			"enforce": yamldoc.Text, "enforce-version": yamldoc.Text,
			"audit": yamldoc.Text, "audit-version": yamldoc.Text,
			"warn": yamldoc.Text, "warn-version": yamldoc.Text,
		}),
		"exemptions": yamldoc.Object(yamldoc.Fields{
			"namespaces": yamldoc.ListOf(yamldoc.Text), "usernames": yamldoc.ListOf(yamldoc.Text), "runtimeClasses": yamldoc.ListOf(yamldoc.Text),
		}),
	},
	strictFrom: OldestMinor,
	judge:      judgePodSecurity,
}

func judgePodSecurity(settings yamldoc.Node, _ Server) (found finding.List) {
	for _, mode := range Modes {
		level, version := settings.Get("defaults", mode), settings.Get("defaults", mode+"-version")
		if _, err := psa.ParseLevel(level.Text); err != nil && level.Text != "" {
			found.Add(Fatal(level, "%q is not a Pod Security level", level.Text).Do("write privileged, baseline or restricted, in lower case"))
		}
		if _, err := psa.ParseVersion(version.Text); err != nil && version.Text != "" {
			found.Add(Fatal(version, "%q is not a Pod Security version", version.Text).Do("write latest, or a minor such as v1.31"))
		}
	}
	for _, kind := range ExemptionKinds {
		seen := map[string]bool{}
		for _, item := range settings.Get("exemptions", kind).Items {
			if problem := CheckName(kind, item); problem != nil {
				found.Add(problem[0].So(ServerExits))
			} else if seen[item.Text] {
				found.Add(Fatal(item, "%s is exempted twice", item.Text).Do("remove one"))
			}
			seen[item.Text] = true
		}
	}
	return found
}

// CheckName judges the name of one of the ExemptionKinds.
func CheckName(kind string, name yamldoc.Node) finding.List {
	switch {
	case kind == "namespaces" && len(apivalidation.ValidateNamespaceName(name.Text, false)) > 0:
		return finding.List{finding.InvalidValue.At(name.Place, "%q is not a namespace name", name.Text).
			Do("name each namespace in full, in lower-case letters, digits and dashes; there are no wildcards")}
	case kind == "runtimeClasses" && len(apivalidation.NameIsDNSSubdomain(name.Text, false)) > 0:
		return finding.List{finding.InvalidValue.At(name.Place, "%q is not a RuntimeClass name", name.Text).
			Do("use lower-case letters, digits, dashes and dots")}
	case name.Text == "":
		return finding.List{finding.InvalidValue.At(name.Place, "a user name is empty").Do("remove it")}
	}
	return nil
}

// ActsForEveryone reports whether a user name is one of Kubernetes' own, under which it makes the pods of other people's workloads.
func ActsForEveryone(username string) bool {
	isController := strings.HasPrefix(username, "system:serviceaccount:kube-system:") && strings.HasSuffix(username, "-controller")
	return isController || username == "system:kube-controller-manager"
}

// EveryoneIsExempt is the effect of exempting such a user.
const EveryoneIsExempt = "That controller makes the pods of everyone's workloads, so anyone could run a privileged pod through it."
