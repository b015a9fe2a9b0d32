package check

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	cliflag "k8s.io/component-base/cli/flag"
	netutils "k8s.io/utils/net"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/known"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// form is what a value must look like.
type form struct {
	name    string // a phrase to follow "is not"
	example string // a phrase to follow "write"
	fits    func(text string) bool
	// choices are all the values that fit, where those can be listed.
	choices []string
	// isList is set if each part between commas must fit.
	isList bool
}

func parses[T any](parse func(string) (T, error)) func(string) bool {
	return func(text string) bool {
		_, err := parse(text)
		return err == nil
	}
}

func choice(name string, choices ...string) form {
	fits := func(text string) bool { return slices.Contains(choices, text) }
	return form{name: name, example: "one of " + strings.Join(choices, ", "), fits: fits, choices: choices}
}

// suchAs names the one choice to recommend, of more than can be listed.
func (f form) suchAs(example string) form {
	f.example = "one such as " + example
	return f
}

func (f form) list() form {
	f.isList = true
	return f
}

func between(least, most int64) form {
	fits := func(text string) bool {
		number, err := strconv.ParseInt(text, 0, 64)
		return err == nil && least <= number && number <= most
	}
	return form{name: fmt.Sprintf("a whole number from %d to %d", least, most), example: "one in that range, with no unit", fits: fits}
}

// fix words the fix for a value that does not have the form.
func (f form) fix(text string) string {
	if bare := strings.Trim(text, `"' `); bare != text && bare != "" && f.fits(bare) {
		return replace(strconv.Quote(text), strconv.Quote(bare)) + "; nothing takes quotes or spaces off a value"
	}
	return f.suggest(text)
}

func (f form) suggest(text string) string {
	return finding.Suggest(text, f.choices, "write "+f.example)
}

// judge adds a finding if a value of a key, a flag or a field does not have the form. It reports whether it has.
func (c *checker) judge(f form, name string, value rke2.Value, effect string) bool {
	parts := []string{value.Text}
	if f.isList {
		parts = strings.Split(value.Text, ",")
	}
	misfits := slices.DeleteFunc(parts, f.fits)
	if len(misfits) == 0 {
		return true
	}
	part := misfits[0]
	shown := rke2.MaskValue(part)
	fix := f.fix(part)
	if shown != part {
		fix = f.fix("")
	}
	c.found.Add(finding.InvalidValue.At(value.Place, "%q in %s is not %s", shown, name, f.name).So("%s", effect).Do("%s", fix))
	return false
}

// judgeField is judge for a field of a file that may be left out.
func (c *checker) judgeField(f form, name string, field yamldoc.Node, effect string) {
	if field.Text != "" {
		c.judge(f, name, rke2.Value{Text: field.Text, Place: field.Place}, effect)
	}
}

// doubt is judge for a value that is not known to stop a start, and gives a warning.
func (c *checker) doubt(f form, name string, value rke2.Value, effect string) {
	trial := c.trial()
	trial.judge(f, name, value, effect)
	for _, found := range trial.found {
		c.found.Add(found.As(finding.Warning))
	}
}

func valueOf(flag rke2.Flag) rke2.Value {
	return rke2.Value{Text: flag.Value, Place: flag.Place, Was: yamldoc.Scalar}
}

var (
	ipAddress = form{name: "an IP address", example: "an address alone, such as 192.0.2.10", fits: func(text string) bool { return netutils.ParseIPSloppy(text) != nil }}
	ipRange   = form{name: "a range of addresses", example: "an address and a prefix length, such as 10.42.0.0/16", fits: func(text string) bool {
		_, _, err := netutils.ParseCIDRSloppy(text)
		return err == nil
	}}
	portRange  = form{name: "a range of ports", example: "two ports with a dash between, such as 30000-32767", fits: parses(utilnet.ParsePortRange)}
	quantity   = form{name: "a quantity", example: "one such as 500m, 300Mi or 2Gi", fits: isAmount}
	timeSpan   = form{name: "a duration", example: "a number and a unit, such as 30s, 5m or 1h", fits: parses(time.ParseDuration)}
	tlsCiphers = choice("a cipher suite", cliflag.TLSCipherPossibleValues()...).suchAs("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384").list()
)

var listenAddress = form{name: "an IP address, with or without a port", example: "one such as 0.0.0.0", fits: func(text string) bool {
	host, _, _ := net.SplitHostPort(text)
	return ipAddress.fits(text) || ipAddress.fits(host)
}}

func (c *checker) proxyModes() form {
	const lastMinorWithUserspace, firstMinorWithNftables = 25, 29
	modes, minor := []string{"iptables", "ipvs"}, c.Node.Version.Minor
	if minor <= lastMinorWithUserspace {
		modes = append(modes, "userspace")
	}
	if minor >= firstMinorWithNftables || !c.Node.Version.Known() {
		modes = append(modes, "nftables")
	}
	return choice("a mode of kube-proxy in this release", modes...)
}

func isAmount(text string) bool {
	// A long exponent takes the parser minutes.
	const longest = 32
	if len(text) > longest || hugeExponent.MatchString(text) {
		return false
	}
	amount, err := resource.ParseQuantity(text)
	return err == nil && amount.Sign() >= 0
}

var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// typeForms are the forms of the tables' types.
var typeForms = map[byte]form{
	known.Boolean:  {name: "true or false", example: "true or false", fits: parses(strconv.ParseBool)},
	known.Integer:  {name: "a whole number", example: "digits only, with no unit", fits: parses(func(text string) (int64, error) { return strconv.ParseInt(text, 0, 64) })},
	known.Unsigned: {name: "a whole number from 0", example: "digits only, with no unit", fits: parses(func(text string) (uint64, error) { return strconv.ParseUint(text, 0, 64) })},
	known.Fraction: {name: "a number", example: "digits only, with no unit", fits: parses(func(text string) (float64, error) { return strconv.ParseFloat(text, 64) })},
	known.Duration: timeSpan,
}

// flagForms are the forms that a type does not tell. A flag has the same in every component that has it.
var flagForms = map[string]form{
	"advertise-address": ipAddress,
	"bind-address":      ipAddress,
	"secure-port":       between(0, 65535),
	"tls-cipher-suites": tlsCiphers,
	"tls-min-version":   choice("a version of TLS", cliflag.TLSPossibleVersions()...),
	"logging-format":    choice("a format of logs", "text", "json"),

	"audit-log-format":        choice("a format of audit logs", "json", "legacy"),
	"audit-log-mode":          choice("a mode of audit logs", "batch", "blocking", "blocking-strict"),
	"audit-log-maxage":        notNegative,
	"audit-log-maxbackup":     notNegative,
	"audit-log-maxsize":       notNegative,
	"authorization-mode":      choice("a mode of authorization", "ABAC", "AlwaysAllow", "AlwaysDeny", "Node", "RBAC", "Webhook").list(),
	"oidc-issuer-url":         issuerURL,
	"oidc-required-claim":     {name: "a claim with its value", example: "CLAIM=VALUE", fits: func(text string) bool { return strings.Contains(text, "=") }},
	"oidc-signing-algs":       choice("a signing algorithm", "RS256", "RS384", "RS512", "ES256", "ES384", "ES512", "PS256", "PS384", "PS512").list(),
	"service-node-port-range": portRange,

	"cluster-cidr":             ipRange.list(),
	"service-cluster-ip-range": ipRange.list(),
	"healthz-bind-address":     listenAddress,
	"metrics-bind-address":     listenAddress,
	"ipvs-scheduler":           choice("a scheduler of IPVS", strings.Fields("dh fo lblc lblcr lc mh nq ovf rr sed sh twos wlc wrr")...),
}

// flagValue judges the value of a flag that the component has. last is the last flag of that name.
func (c *checker) flagValue(component rke2.Component, flag, last rke2.Flag) {
	name, effect := flag.Name, wouldExit(component)
	isReadByRKE2 := slices.Contains([]string{"tls-min-version", "tls-cipher-suites", "authentication-config", "authorization-config"}, name)
	if component.Name == rke2.KubeAPIServer && isReadByRKE2 && flag.Bare {
		c.found.Add(finding.InvalidValue.At(flag.Place, "%s has no value", name).So(rke2Exits).Do("write %s=VALUE", name))
		return
	}
	// The component parses every flag that it is given, and goes on to judge only those that count.
	typed, isTyped := typeForms[flagTable(component.Name).NearestMark(name, c.Node.Version.Minor)]
	if isTyped && !c.judge(typed, name, valueOf(flag), effect) {
		return
	}
	if last.Value != flag.Value && component.Name.TakesOneValue(name) {
		if name == flagTaints {
			// The kubelet parses the taints of every such flag, even one that a later flag replaces.
			c.taints(name, valueOf(flag))
		}
		if !c.config.Ours(flag.Place) && !c.config.Ours(last.Place) && name != rke2.FlagAdmissionFile {
			c.found.Add(finding.ValuesDiscarded.At(flag.Place, "%s is given again at %s", name, last.Place).So("Only the last counts.").Do("keep one"))
		}
		return
	}
	c.flagForm(component, flag)
}

func (c *checker) flagForm(component rke2.Component, flag rke2.Flag) {
	name, value := flag.Name, valueOf(flag)
	isQuoted := len(value.Text) > 1 && strings.ContainsAny(value.Text[:1], `"'`) && strings.HasSuffix(value.Text, value.Text[:1])
	// Quotes around several items make them one, which fits no form. So those quotes stay.
	hasComma := func(part string) bool { return strings.Contains(part, ",") }
	if parts := flag.Parts(); !component.Name.TakesOneValue(name) && !slices.ContainsFunc(parts, hasComma) {
		value.Text = strings.Join(parts, ",")
	}
	wanted, hasForm := flagForms[name]
	switch {
	case component.Name == rke2.Kubelet && kubeletSettings[name] != nil:
		kubeletSettings[name](c, name, value)
	case value.Text == "":
	case name == "proxy-mode":
		c.judge(c.proxyModes(), name, value, wouldExit(component))
	case hasForm:
		c.judge(wanted, name, value, wouldExit(component))
	case isQuoted && component.Name.TakesOneValue(name):
		c.found.Add(finding.InvalidValue.At(flag.Place, "the value of %s is in quotes, inside the item", name).As(finding.Warning).
			So("No shell takes them off, so they are part of the value.").Do("put the quotes around the whole item, or leave them out"))
	case component.Name != rke2.KubeAPIServer && needsItsFile(flag) && name != "cloud-config":
		c.componentFile(component, flag)
	}
}

// componentFile reports whether a file that a flag names is there for a component beside the API server, and adds a finding if not.
func (c *checker) componentFile(component rke2.Component, flag rke2.Flag) bool {
	path := flag.Value
	for _, item := range c.config.Given(component.MountKey()) {
		if mount, ok := c.Node.Version.ParseMount(item); ok && hostfs.Within(path, mount.Pod) {
			return path == filepath.Join(mount.Host, strings.TrimPrefix(path, mount.Pod)) && c.Node.Files.Exists(path)
		}
	}
	isGenerated := hostfs.Within(path, c.config.DataPath("server")) || filepath.Dir(path) == c.config.DataPath("agent")
	exists := filepath.IsAbs(path) && c.Node.Files.Exists(path)
	if !exists && !isGenerated && path != "" {
		c.found.Add(finding.FileMissing.At(flag.Place, "the file of %s for %s, %s, does not exist", flag.Name, component.Title, rke2.MaskValue(path)).
			ForLackOf(path).So("%s", wouldExit(component)).Do("put the file on this node, and give its whole path"))
	}
	return exists
}
