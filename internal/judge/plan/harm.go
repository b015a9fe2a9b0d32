package plan

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// harm is what a flag would do to the cluster, beyond what a proof on this node can see.
type harm struct {
	deed, consequence string
	// isFatal is set where no cluster is meant to run so. A policy may not ask for that at all.
	isFatal bool
}

// reviewHarm finds the risks in what a change newly sets. So what is live stays live.
func (p *Plan) reviewHarm(node *observe.Node, request Request) {
	if p.Kind == store.Release || !node.Role.HasAPIServer() && !p.Restart {
		return
	}
	p.reviewPolicysFlags(node)
	// To load their own edits is what a person asks for with `restart`.
	isAskedFor := request.Kind == store.Restart && !request.Unattended()
	for _, risk := range p.risksOfLoadedEdits(node.Snapshot) {
		if isAskedFor {
			risk = risk.As(finding.Warning)
		}
		p.Findings.Add(risk)
	}
}

// risksOfLoadedEdits are those of the operator's own edits that the plan's restart would load.
func (p *Plan) risksOfLoadedEdits(node *rke2.Snapshot) finding.List {
	loadsEdits := p.Restart && p.Pending.Any() && !node.Base.Problems.HasErrors()
	if !loadsEdits {
		return nil
	}
	return p.risksOfEdits(node)
}

func (p *Plan) reviewPolicysFlags(node *observe.Node) {
	before := slices.Concat(node.Base.Flags(rke2.KeyAPIServerArg), ourFlags(p.From))
	for _, flag := range newItems(before, ourFlags(p.To)) {
		risk, isHarmful := harmOf(flag)
		if !isHarmful {
			continue
		}
		code := finding.ClusterAtRisk
		if risk.isFatal {
			code = finding.FlagRefused
		}
		p.Findings.Add(code.At(p.placeInPolicy(node.Asked, subjectOf(flag)), "the policy %s", risk.deed).About(subjectOf(flag)).
			So("%s", risk.consequence).Do("take it out of the policy"))
	}
}

func subjectOf(flag rke2.Flag) finding.Subject {
	if flag.Name == rke2.FlagDisablePlugins {
		return finding.OfPlugin.Named(flag.Value)
	}
	return finding.FlagOf(rke2.KubeAPIServer, flag.Name)
}

const decidesAccess = "It decides who may use the cluster, and no test of the steward's can tell whether that is as meant."

// risksOfEdits finds the same kinds of risk in the operator's own edits, which any restart loads.
func (p *Plan) risksOfEdits(node *rke2.Snapshot) (found finding.List) {
	const fix = "load it with `rke2-steward restart`, or take the edit back"
	edited := p.Pending
	loaded := edited.Loaded.Base
	if node.Role.HasAPIServer() {
		items := newItems(loaded.Flags(rke2.KeyAPIServerArg), node.Base.Flags(rke2.KeyAPIServerArg))
		for _, flag := range slices.Concat(items, newAddresses(node, edited)) {
			if risk, isHarmful := harmOf(flag); isHarmful {
				found.Add(finding.ClusterAtRisk.At(flag.Place, "a restart would also load your edit, which %s", risk.deed).About(subjectOf(flag)).
					So("%s", risk.consequence).Do(fix))
			}
		}
	}
	for _, component := range node.Components() {
		before, after := loaded.Flags(component.ArgKey), node.Base.Flags(component.ArgKey)
		for _, name := range p.changedAuthFlags(component.Name, before, after) {
			place := cmp.Or(after.Last(name).Place, finding.In(before.Last(name).File))
			found.Add(finding.AuthFlagChanged.At(place, "a restart would also load your edit of %s, for %s", name, component.Title).
				About(finding.FlagOf(component.Name, name)).So(decidesAccess).Do(fix))
		}
	}
	named := edited.Loaded.NamedFiles()
	for _, path := range slices.Concat(edited.Others, edited.Credentials) {
		if flag := named.At(path).By; rke2.IsAuthFlag(flag) || trustFlags[flag] != "" {
			found.Add(finding.AuthFlagChanged.At(finding.In(path), "a restart would also load your edit of the file of %s", flag).So(decidesAccess).Do(fix))
		}
	}
	return found
}

// newAddresses gives the flag that RKE2 makes of its key node-external-ip. The key advertise-address is held as one of
// identity. The key bind-address is the supervisor's, and leaves the API server on every address.
func newAddresses(node *rke2.Snapshot, edited pending.Edits) rke2.Flags {
	const key = "node-external-ip"
	value := node.Base.Value(key)
	if value.Text == "" || !slices.Contains(edited.Keys, key) {
		return nil
	}
	return rke2.Flags{{Name: "advertise-address", Value: value.Text, Place: value.Place}}
}

// changedAuthFlags lists the flags that say who may do what, and that a program reads otherwise after its items have changed.
func (p *Plan) changedAuthFlags(program rke2.Program, before, after rke2.Flags) []string {
	changed := program.Read(before.AsPassed()).Differences(program.Read(after.AsPassed()))
	return slices.DeleteFunc(changed, func(name string) bool {
		return !rke2.IsAuthFlag(name) || protection.IsRoutine(p.protectsNow, p.wouldProtect, program, name)
	})
}

// newItems returns what the API server reads only after its items have changed, with one flag for each item of a list.
func newItems(before, after rke2.Flags) rke2.Flags {
	was := rke2.KubeAPIServer.Read(before.AsPassed())
	will := rke2.KubeAPIServer.Read(after.AsPassed())
	var items rke2.Flags
	for _, name := range will.Differences(was) {
		items = append(items, will.Beyond(was, name)...)
	}
	return items
}

func harmOf(flag rke2.Flag) (harm, bool) {
	sets := "sets " + flag.Shown()
	switch flag.Name {
	case rke2.FlagDisablePlugins:
		consequence := cmp.Or(withoutPlugin[flag.Value], "Kubernetes and the software on it count on what it does.")
		return harm{deed: "turns off " + flag.Value + ", which is on by default", consequence: consequence}, admission.Plugins()[flag.Value].OnByDefault
	case "runtime-config":
		return harmOfAPI(flag.Value)
	case "bind-address":
		address := net.ParseIP(flag.Value)
		const consequence = "RKE2's probes and clients dial localhost, and other machines dial the node's address. One of the two would no longer reach this API server."
		return harm{deed: sets, consequence: consequence, isFatal: true}, address != nil && !address.IsUnspecified()
	}
	consequence := cmp.Or(addressFlags[flag.Name], trustFlags[flag.Name])
	return harm{deed: sets, consequence: consequence}, consequence != ""
}

var withoutPlugin = map[string]string{
	"ServiceAccount":                     "New pods get no token, so whatever in them talks to the API server fails.",
	"NamespaceLifecycle":                 "kube-system can be deleted, and objects can be made in namespaces that are being deleted.",
	admission.MutatingAdmissionWebhook:   "Every mutating webhook is bypassed, so no sidecar or default is added.",
	admission.ValidatingAdmissionWebhook: "Every validating webhook is bypassed, so Kyverno, Gatekeeper and Rancher's guard refuse nothing.",
	"ValidatingAdmissionPolicy":          "No ValidatingAdmissionPolicy refuses anything.",
	admission.PodSecurity:                "Any pod is admitted, whatever its namespace's labels say.",
	admission.ResourceQuota:              "No quota is enforced.",
	"LimitRanger":                        "No LimitRange gives defaults or sets bounds.",
	"Priority":                           "New pods get no priority, so system pods can be evicted like any other.",
	"DefaultStorageClass":                "A claim that names no class is not given the default one when it is made.",
	admission.DefaultTolerationSeconds:   "New pods are evicted the moment their node is not ready.",
	"StorageObjectInUseProtection":       "A volume can be deleted while it is in use.",
	"TaintNodesByCondition":              "Pods can be scheduled on a new node before it is ready.",
	"CertificateApproval":                "Whoever may approve one certificate request may approve those of every signer.",
	"CertificateSigning":                 "Whoever may sign one certificate request may sign those of every signer.",
	"CertificateSubjectRestriction":      "A client certificate can be requested for the group system:masters.",
}

var addressFlags = map[string]string{
	"advertise-address":            "The kubernetes Service then sends pods to that address, whether or not an API server is there.",
	"endpoint-reconciler-type":     "It decides whether the kubernetes Service lists this API server.",
	"kubernetes-service-node-port": "It opens the API on a port of every node.",
	"peer-advertise-ip":            "The other API servers then pass requests to that address.",
}

var trustFlags = map[string]string{
	"kubelet-certificate-authority": "If that CA has not signed the kubelets' certificates, `kubectl logs` and `exec` fail.",
	"kubelet-client-certificate":    "If the kubelets do not trust that certificate, `kubectl logs` and `exec` fail.",
	"kubelet-client-key":            "If the kubelets do not trust its certificate, `kubectl logs` and `exec` fail.",
	"egress-selector-config-file":   "It replaces RKE2's tunnel to the nodes, through which webhooks and `kubectl logs` are reached.",
	"peer-ca-file":                  "It decides which other API servers this one trusts.",
	"tls-cert-file":                 "Every node and pod must trust that certificate, under each name by which it dials the API.",
}

// vitalAPI matches the keys of runtime-config that the control plane, or the steward's own lock, cannot do without.
var vitalAPI = regexp.MustCompile(`^(api/(all|ga)|(api/|/)?v1|(apps|batch|(coordination|discovery|rbac\.authorization)\.k8s\.io)/v1)(/|$)`)

func harmOfAPI(item string) (harm, bool) {
	key, text, _ := strings.Cut(item, "=")
	key = strings.TrimSpace(key)
	on, err := strconv.ParseBool(strings.TrimSpace(text))
	// No alpha API is on unless someone has turned it on.
	isTurnedOff := err == nil && !on && !strings.Contains(key, "alpha")
	risk := harm{deed: "turns off the API " + key + " in runtime-config", consequence: "Its objects can no longer be read or changed, and whatever uses them fails."}
	if vitalAPI.MatchString(key) {
		risk.consequence, risk.isFatal = "The control plane cannot work without it, and a corrected policy could not be rolled out safely.", true
	}
	return risk, isTurnedOff
}
