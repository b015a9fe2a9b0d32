// Package starter writes a first policy for a server. That policy refuses nothing that is seen to run, and loosens nothing that is in force.
package starter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Workloads has the strictest level that each namespace's workloads meet. It is nil if they could not be seen.
type Workloads map[string]impact.Suggestion

// Policy returns the text of a starting policy.
func Policy(node *observe.Node, workloads Workloads) (string, error) {
	if !node.Role.HasAPIServer() {
		return "", errors.New("this node has no API server, so it tells nothing of what to enforce; run this on a server that has one, and copy the policy here")
	}
	if node.Base.Problems.HasErrors() {
		return "", errors.New("RKE2's config cannot be read, so no policy can be fitted to it; `rke2-steward check` says why")
	}
	own := node.APIServer(node.Base)
	config, problems := own.Admission()
	if problems.HasErrors() {
		return "", fmt.Errorf("the admission file %s cannot be read, so what the node enforces is not known; `rke2-steward check` says why", config.File)
	}

	var text document
	text.line("# A first policy for rke2-steward. Give every server the same file; `man steward.yaml` has all keys.")
	text.line("version: 1")
	text.line("")
	security := config.Security()
	exceptions := exceptionsFor(node, security, workloads)
	switch {
	case !own.Flags.Switches().On(admission.PodSecurity):
		text.line("# RKE2's config disables Pod Security. Take it out of disable-admission-plugins, and run init again.")
	case !security.Enforce().Privileged():
		text.keepLevel(own, security, exceptions)
	case workloads == nil:
		text.onlyWarn(security, exceptions)
	default:
		text.raiseLevel(exceptions)
	}
	text.line("")
	text.auditing(node.Machine, own)
	text.line("")
	text.renewal()
	return text.String(), nil
}

// document is a policy in the writing.
type document struct {
	strings.Builder
	// isSuggestion has the lines that follow commented out.
	isSuggestion bool
}

func (d *document) line(text string) {
	if d.isSuggestion {
		d.WriteString("# ")
	}
	d.WriteString(text + "\n")
}

// setting writes a line with its reason. That may have names from the cluster in it, so it is kept to ASCII on one line.
func (d *document) setting(text, reason string) {
	escaped := fmt.Sprintf("%+q", reason)
	d.line(fmt.Sprintf("%-30s # %s", text, escaped[1:len(escaped)-1]))
}

// renewal is only suggested, since it has the daemon restart RKE2 at a time when nobody has changed anything.
func (d *document) renewal() {
	d.line("# RKE2's certificates last a year, and only a restart in their last months renews them. To have the daemon see to that:")
	d.line("# restart: {renewCertificates: true}")
}

// raiseLevel is for a node that enforces nothing, and whose workloads have been seen.
func (d *document) raiseLevel(exceptions exceptions) {
	d.line("podSecurity:")
	d.setting("  enforce: baseline", "Refuses privileged pods and host access, except in kube-system.")
	d.setting("  # warn: restricted", "Warns whoever applies a pod that the strictest level would refuse.")
	d.exceptions(exceptions)
}

// onlyWarn is for one whose workloads cannot be seen. Nor can its namespaces' labels then, which an exemption would override.
func (d *document) onlyWarn(security admission.Security, exceptions exceptions) {
	if security.Levels[admission.Warn].Privileged() {
		d.line("podSecurity:")
		d.setting("  warn: baseline", "Warns whoever applies a privileged pod, except in kube-system.")
	}
	d.line("# The cluster's workloads could not be seen from here, so this refuses nothing yet. To refuse privileged pods,")
	d.line("# take the \"# \" off these lines. `rke2-steward plan` on a server then names any workload that would break.")
	d.isSuggestion = true
	if !security.Levels[admission.Warn].Privileged() {
		d.line("podSecurity:")
	}
	d.line("  enforce: baseline")
	d.exceptions(exceptions)
	d.isSuggestion = false
}

// keepLevel is for a node that enforces a level already. An exception would loosen that, so each is only suggested.
func (d *document) keepLevel(own rke2.APIServer, security admission.Security, exceptions exceptions) {
	source := "its own admission file"
	if own.UsesDefaultAdmission() {
		source = "the CIS profile"
	}
	d.line(fmt.Sprintf("# RKE2 enforces the Pod Security level %s here, by %s. That stays as it is.", security.Enforce().Short(), source))
	if len(exceptions.presets)+len(exceptions.privileged) == 0 {
		return
	}
	d.line("# Some pods need more than that level allows. To let them in, take the \"# \" off these lines:")
	d.isSuggestion = true
	if len(exceptions.presets) > 0 {
		d.line("podSecurity:")
	}
	d.exceptions(exceptions)
	d.isSuggestion = false
}

// list writes an item and its reason for each name, in order.
func (d *document) list(itemFormat string, reasons map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		d.setting(fmt.Sprintf(itemFormat, name), reasons[name])
	}
}

// exceptions continues the section podSecurity with the presets, and then writes the section namespaces.
func (d *document) exceptions(needed exceptions) {
	if len(needed.presets) > 0 {
		d.line("  exempt:")
		d.setting("    presets:", "`rke2-steward plan` lists the namespaces of each.")
		d.list("      - %s", needed.presets)
	}
	if len(needed.kept) > 0 {
		d.line("    remove:")
		d.list("      - %q", needed.kept)
	}
	if len(needed.privileged) > 0 {
		d.line("namespaces:")
		d.list("  %q: {podSecurity: privileged}", needed.privileged)
	}
}

func (d *document) auditing(node observe.Machine, own rke2.APIServer) {
	const section = "audit: {preset: recommended}"
	path := own.Flags.Last(audit.FlagPolicyFile).Value
	switch {
	case path != "" && (node.CannotSee(path) || audit.ParsePolicy(own.Read(path).Data).LogsAnything()):
		d.line("# Your own audit policy stays as it is. `rke2-steward adopt` can carry it over.")
	case node.Base.CIS():
		d.setting(section, "The CIS profile sets up an audit log, and its policy logs nothing.")
	default:
		d.setting("# "+section, "Logs who did what, in at most 1.1 GB, and never a Secret's value.")
	}
}
