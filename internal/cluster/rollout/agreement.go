package rollout

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// mustMatch are the settings that RKE2 needs to be alike on all servers, with their
// defaults. The profile is among them since it decides what the policy is laid over.
var mustMatch = map[string]string{
	"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16", "cluster-dns": "10.43.0.10", "cluster-domain": "cluster.local",
	"cni": "canal", "disable": "", "disable-cloud-controller": "false", "disable-kube-proxy": "false", "egress-selector-mode": "agent",
	"embedded-registry": "false", "enable-servicelb": "false", "secrets-encryption-provider": "aescbc", rke2.KeyProfile: "",
}

func sharedSettings(node *rke2.Snapshot) map[string]string {
	if node.Role == rke2.Worker {
		return nil
	}
	digests := map[string]string{}
	for key, usual := range mustMatch {
		values := strings.Split(strings.Join(node.Config.Texts(key), ","), ",")
		if key == "disable" {
			slices.Sort(values)
		}
		if value := strings.Join(values, ","); value != "" && value != usual {
			digests[key] = shortDigest(value)
		}
	}
	return digests
}

// booleanSpellings are the other texts that RKE2 takes for true and for false.
var booleanSpellings = map[string]bool{
	"1": true, "t": true, "T": true, "True": true, "TRUE": true,
	"0": false, "f": false, "F": false, "False": false, "FALSE": false,
}

// settingOf returns the digest of a setting, with all spellings of a boolean alike.
// The reader does this, so that a report stays comparable with that of an older release.
func settingOf(report *kube.Report, key string) string {
	digest := report.Settings[key]
	if rke2.TypeOf(key) != rke2.BoolKey {
		return digest
	}
	for spelling, isOn := range booleanSpellings {
		if digest != shortDigest(spelling) {
			continue
		}
		text := strconv.FormatBool(isOn)
		if text == mustMatch[key] {
			// A default has no digest.
			return ""
		}
		return shortDigest(text)
	}
	return digest
}

func shortDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:4])
}

// ownFlags gives a digest for each flag in the node's own config. That of a secret is of its mask, so that it cannot be guessed at.
func ownFlags(node observe.Machine) map[string]string {
	const mostFlags = 100
	digests := map[string]string{}
	for _, component := range node.Components() {
		flags := node.Base.Flags(component.ArgKey).AsPassed()
		reading := component.Name.Read(flags)
		for _, flag := range flags {
			// What is not a flag's name may be a secret that has slipped out of its place.
			isShown := flagName.MatchString(flag.Name) && node.Secrets.Scrub(flag.Spelling()) == flag.Spelling()
			name := fmt.Sprintf("%s --%s", component.Name, flag.Name)
			if isShown && !rke2.IsFlagOfOneNode(flag.Name) && len(digests) < mostFlags && digests[name] == "" {
				read := rke2.Flag{Name: flag.Name, Value: reading.Text(flag.Name)}
				digests[name] = shortDigest(node.Secrets.Scrub(read.Shown()))
			}
		}
	}
	return digests
}

var flagName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,60}$`)

// sides has the names of nodes, by what they say.
type sides map[string][]string

func sidesOf(nodes []kube.Node, says func(*kube.Report) string) sides {
	all := sides{}
	for _, node := range nodes {
		value := says(node.Said())
		all[value] = append(all[value], node.Name)
	}
	return all
}

// describe names each side, with a word for what it says.
func (s sides) describe(word func(value string) string) string {
	var parts []string
	for _, value := range slices.Sorted(maps.Keys(s)) {
		parts = append(parts, word(value)+" on "+finding.Some(s[value]))
	}
	return strings.Join(parts, "; ")
}

func policyWord(digest string) string {
	if digest == "" {
		return "no policy"
	}
	return "policy " + digest
}

func revisionWord(revision string) string { return "revision " + deploy.Revision(revision).Name() }

func valueWord(digest string) string {
	if digest == "" {
		return "the default"
	}
	return "value " + digest
}

func those(nodes []kube.Node, are func(kube.Node) bool) []kube.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node kube.Node) bool { return !are(node) })
}

// Disagreements finds the nodes that have no steward or another policy, and servers whose RKE2 settings differ.
func Disagreements(nodes []kube.Node) (found finding.List) {
	// A worker has no need of a policy.
	managed := those(nodes, func(node kube.Node) bool { return node.HasSteward() && (node.IsServer() || node.Wants() != "") })
	var silent []string
	for _, node := range nodes {
		if node.IsServer() && !node.HasSteward() {
			silent = append(silent, node.Name)
		}
	}
	if len(silent) > 0 && len(managed) > 0 {
		found.Add(finding.ServersDiffer.At(finding.Place{}, "no steward has a policy on %s", finding.Some(silent)).
			So("Each API server uses only its own node's files, so requests that reach those are not subject to the policy.").
			Do("copy the policy there; install the steward first where `status --cluster` says no-steward"))
	}
	servers := those(managed, kube.Node.IsServer)
	policyOf := func(report *kube.Report) string { return string(report.Policy) }
	if files := sidesOf(managed, policyOf); len(files) > 1 {
		effect := "A worker goes on with the registries and the keys of its own file."
		if len(sidesOf(servers, policyOf)) > 1 {
			effect = "Objects in the cluster are not loosened, changed or removed until the servers agree."
		}
		found.Add(finding.ServersDiffer.At(finding.Place{}, "policies differ: %s", files.describe(policyWord)).
			So("%s", effect).Do("give every node the same file, as `rke2-steward apply -f FILE --cluster` does"))
	}
	for key := range mustMatch {
		values := sidesOf(servers, func(report *kube.Report) string { return settingOf(report, key) })
		if len(values) > 1 {
			found.Add(finding.ServersDiffer.At(finding.Place{}, "servers disagree on %s: %s", key, values.describe(valueWord)).Do("give it the same value on all"))
		}
	}
	return found.Sorted()
}
