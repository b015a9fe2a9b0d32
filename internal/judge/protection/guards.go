package protection

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	flagAuthorization = "authorization-mode"
	flagTLSVersion    = "tls-min-version"
	flagCiphers       = "tls-cipher-suites"
)

// A guard knows which way a flag protects less.
type guard struct {
	// unset is the value that applies where nobody gives one.
	unset string
	// isWeaker takes values with commas between the items of a list.
	isWeaker func(before, after string) bool
	effect   string
}

const (
	anonymousGetsIn = "Requests with no credentials would be accepted."
	weakerTLS       = "Connections with weaker encryption would be accepted."
	forgetsSooner   = "Old events would be deleted sooner."
	losesEvents     = "Events could be lost without any request failing."
	longerTokens    = "A stolen token would be of use for longer."
	mayDoMore       = "Requests that are refused now could be allowed."
)

var (
	tlsVersionGuard = guard{unset: "VersionTLS12", isWeaker: isLower(tlsVersion), effect: weakerTLS}
	profilingGuard  = guard{unset: "false", isWeaker: turnsOn, effect: "The process would serve profiles of its memory and its work."}
)

var apiServerGuards = map[string]guard{
	authn.FlagAnonymous:                       {unset: "false", isWeaker: turnsOn, effect: anonymousGetsIn},
	flagAuthorization:                         {unset: "Node,RBAC", isWeaker: gainsMode, effect: mayDoMore},
	"allow-privileged":                        {unset: "true", isWeaker: turnsOn, effect: "Privileged containers would be allowed."},
	"profiling":                               profilingGuard,
	"token-auth-file":                         {isWeaker: isFilled, effect: "Tokens that never expire would log in."},
	"enable-bootstrap-token-auth":             {unset: "true", isWeaker: turnsOn, effect: "Bootstrap tokens would log in."},
	"service-account-lookup":                  {unset: "true", isWeaker: turnsOff, effect: "The token of a deleted Secret would go on working."},
	"service-account-extend-token-expiration": {unset: "true", isWeaker: turnsOn, effect: longerTokens},
	"service-account-max-token-expiration":    {unset: "0s", isWeaker: isHigher(spanOrEndless), effect: longerTokens},
	"oidc-required-claim":                     {isWeaker: losesItem, effect: "Tokens without that claim would log in."},
	"requestheader-allowed-names":             {unset: "system:auth-proxy", isWeaker: allowsMore, effect: "More certificates could speak for any user."},
	"kubelet-certificate-authority":           {unset: "RKE2's own", isWeaker: isEmptied, effect: "The API server would check no kubelet's certificate."},
	"cors-allowed-origins":                    {isWeaker: gainsItem, effect: "Pages from more origins could call the API."},
	flagTLSVersion:                            tlsVersionGuard,
	flagCiphers:                               {unset: rke2.DefaultCiphers, isWeaker: gainsCipher, effect: weakerTLS},

	// guardOf adds the unset values of the first two, which depend on the release.
	audit.FlagMaxAge:             {isWeaker: isLower(numberOrEndless), effect: forgetsSooner},
	audit.FlagMaxBackup:          {isWeaker: isLower(numberOrEndless), effect: forgetsSooner},
	audit.FlagMaxSize:            {unset: "100", isWeaker: isLower(megabytes), effect: forgetsSooner},
	audit.FlagMode:               {unset: "blocking", isWeaker: isLower(auditMode), effect: losesEvents},
	"audit-webhook-mode":         {unset: "batch", isWeaker: isLower(auditMode), effect: losesEvents},
	"audit-log-truncate-enabled": {unset: "false", isWeaker: turnsOn, effect: "Large events would lose their bodies."},
	audit.FlagWebhook:            {isWeaker: isEmptied, effect: "No event would be sent there."},
	audit.FlagPath:               {isWeaker: isLower(auditSink), effect: "Events would be kept for a shorter time, or not on this node."},
}

var kubeletGuards = map[string]guard{
	authn.FlagAnonymous:       {unset: "false", isWeaker: turnsOn, effect: anonymousGetsIn},
	flagAuthorization:         {unset: "Webhook", isWeaker: gainsMode, effect: mayDoMore},
	"client-ca-file":          {unset: "RKE2's own", isWeaker: isEmptied, effect: "The kubelet would check no client's certificate."},
	"read-only-port":          {unset: "0", isWeaker: opensPort, effect: "Anyone who reaches the port could list the node's pods."},
	"protect-kernel-defaults": {unset: "false", isWeaker: turnsOff, effect: "The kubelet would change the kernel's settings by itself."},
	"seccomp-default":         {unset: "false", isWeaker: turnsOff, effect: "Pods with no seccomp profile would run unconfined."},
	flagTLSVersion:            tlsVersionGuard,
	flagCiphers:               {isWeaker: gainsCipher, effect: weakerTLS},
}

// controllerGuards are those of the controller manager and the scheduler.
var controllerGuards = map[string]guard{
	"profiling":                        profilingGuard,
	"authorization-always-allow-paths": {unset: "/healthz,/readyz,/livez", isWeaker: gainsItem, effect: "Anyone who reaches the port could read those paths."},
	"use-service-account-credentials":  {unset: "true", isWeaker: turnsOff, effect: "Every controller would act with the rights of all."},
	flagTLSVersion:                     tlsVersionGuard,
	flagCiphers:                        {isWeaker: gainsCipher, effect: weakerTLS},
}

// guardOf returns the guard of a program's flag, or the zero guard.
func guardOf(program rke2.Program, name string, minor int) guard {
	switch program {
	case rke2.KubeAPIServer:
		found := apiServerGuards[name]
		if name == audit.FlagMaxAge || name == audit.FlagMaxBackup {
			found.unset = audit.UpstreamLimit(name, minor)
		}
		return found
	case rke2.Kubelet:
		return kubeletGuards[name]
	}
	return controllerGuards[name]
}

func opensPort(before, after string) bool { return before == "0" && after != "0" }
func turnsOn(before, after string) bool   { return before != "true" && after == "true" }
func turnsOff(before, after string) bool  { return turnsOn(after, before) }
func isEmptied(before, after string) bool { return before != "" && after == "" }
func isFilled(before, after string) bool  { return isEmptied(after, before) }
func gainsItem(before, after string) bool { return len(itemsBeyond(after, before)) > 0 }
func losesItem(before, after string) bool { return gainsItem(after, before) }

// allowsMore is for a list that allows everything while it is empty.
func allowsMore(before, after string) bool {
	return before != "" && (after == "" || gainsItem(before, after))
}

// gainsMode also holds for a webhook that goes, since no other authorizer can refuse what RBAC allows.
func gainsMode(before, after string) bool {
	gained := itemsBeyond(after, before)
	opens := slices.Contains(gained, "AlwaysAllow") || slices.Contains(gained, "ABAC")
	return opens || slices.Contains(itemsBeyond(before, after), "Webhook")
}

// gainsCipher goes by the suites' numbers, since some have two names. Those of TLS 1.3 are always on.
func gainsCipher(before, after string) bool {
	was, will := cipherNumbers(before), cipherNumbers(after)
	if before == "" { // Go's own choice has every suite that is not known to be weak.
		was = cipherNumbers(strings.Join(cliflag.PreferredTLSCipherNames(), ","))
	}
	const tls13Suites = 0x13
	isNew := func(suite uint16) bool { return suite>>8 != tls13Suites && !slices.Contains(was, suite) }
	return isEmptied(before, after) || slices.ContainsFunc(will, isNew)
}

func cipherNumbers(list string) []uint16 {
	numbers, _ := cliflag.TLSCipherSuites(strings.Split(list, ",")) // An unknown suite is reported elsewhere.
	return numbers
}

func itemsBeyond(list, other string) []string {
	others := sets.New(strings.Split(other, ",")...).Insert("")
	return slices.DeleteFunc(strings.Split(list, ","), others.Has)
}

// isLower compares values by a rank, of which more protects more.
func isLower(rank func(string) int64) func(before, after string) bool {
	return func(before, after string) bool { return rank(after) < rank(before) }
}

func isHigher(rank func(string) int64) func(before, after string) bool {
	return func(before, after string) bool { return rank(after) > rank(before) }
}

func tlsVersion(name string) int64 {
	version, _ := cliflag.TLSVersion(name)
	return int64(version)
}

func numberOrEndless(text string) int64 {
	number, _ := strconv.ParseInt(text, 10, 64)
	if number == 0 {
		return math.MaxInt64
	}
	return number
}

func spanOrEndless(text string) int64 {
	span, _ := time.ParseDuration(text)
	if span == 0 {
		return math.MaxInt64
	}
	return int64(span)
}

func megabytes(text string) int64 {
	const forZero = 100
	if text == "0" {
		return forZero
	}
	return numberOrEndless(text)
}

func auditMode(mode string) int64 {
	return int64(slices.Index([]string{"batch", "blocking", audit.Strict}, mode))
}

// auditSink ranks a file above the pod's output, which the kubelet rotates away. A relative path goes with the container.
func auditSink(path string) int64 {
	switch {
	case strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "/dev/"):
		return 2
	case path == audit.StandardOutput || path == "/dev/stdout":
		return 1
	}
	return 0
}
