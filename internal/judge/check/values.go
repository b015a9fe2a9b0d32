package check

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// values finds values that reach RKE2 as something other than what was written.
func (c *checker) values() {
	for _, key := range c.config.Keys() {
		isDropped := key == keyTaint && c.dropsNodeTaint()
		if !c.Node.Role.Uses(key) || isDropped {
			continue
		}
		if c.Node.Version.Skips(key) {
			c.keyOfLaterRelease(key)
			continue
		}
		for _, value := range c.config.Given(key) {
			c.value(key, value)
		}
	}
}

// neededFiles are the keys whose value is a file that RKE2 cannot start without.
var neededFiles = []string{"token-file", "agent-token-file", "cloud-provider-config", "datastore-cafile", "datastore-certfile", "datastore-keyfile"}

func (c *checker) value(key string, value rke2.Value) {
	_, boolErr := strconv.ParseBool(value.Text)
	_, intErr := strconv.Atoi(value.Text)
	switch keyType := rke2.TypeOf(key); {
	case value.Was == yamldoc.Map:
		c.found.Add(finding.ItemIsMap.At(value.Place, "YAML reads a value of %s as a map%s", key, mapKey(key, value)).
			So("RKE2 passes it on as garbled text.").Do("write name=value with no space after a colon, or put the whole item in quotes"))
	case value.Was == yamldoc.List:
		c.found.Add(finding.ValuesDiscarded.At(value.Place, "an item of %s is itself a list", key).
			So("RKE2 keeps only its first item.").Do("write one flat list"))
	case keyType == rke2.BoolKey && boolErr != nil:
		c.found.Add(finding.WrongType.At(value.Place, "%s must be true or false", key).So(rke2Exits).Do("write true or false, with no quotes"))
	case keyType == rke2.IntKey && intErr != nil:
		c.found.Add(finding.WrongType.At(value.Place, "%s must be a whole number", key).So(rke2Exits).Do("write digits only"))
	case slices.Contains(neededFiles, key) && value.Text != "" && !c.Node.Files.Exists(value.Text):
		c.found.Add(finding.FileMissing.At(value.Place, "%s, %s, does not exist", key, rke2.Mask(key, value.Text)).
			ForLackOf(value.Text).So("RKE2 would not start.").Do("put the file on this node, or correct the path"))
	case key == keyKubeconfigMode && value.Text != "" && c.isInEffect(key, value):
		c.kubeconfigMode(value)
	case value.Altered && keyType != rke2.IntKey && keyType != rke2.BoolKey:
		c.found.Add(finding.WrongType.At(value.Place, "YAML reads the value of %s as a number", key).As(finding.Warning).
			So("RKE2 gets %s.", rke2.Mask(key, value.Text)).Do("put it in quotes"))
	case keyType != rke2.ListKey && !c.isInEffect(key, value):
		// A later value replaces this one.
	case value.Text == "":
		c.emptyValue(key, value)
	default:
		c.valueOfKey(key, value)
	}
}

// isInEffect is false for a value that a later one replaces.
func (c *checker) isInEffect(key string, value rke2.Value) bool {
	return !slices.Contains(c.config.Setting(key).Displaced, value) || c.config.Value(key) == value
}

// keyForms are the forms of the keys whose value RKE2 exits on.
var keyForms = map[string]form{
	"advertise-address":                ipAddress,
	"bind-address":                     ipAddress,
	"cluster-cidr":                     ipRange.list(),
	"cluster-dns":                      ipAddress.list(),
	"egress-selector-mode":             choice("a mode", "agent", "cluster", "disabled", "pod"),
	"etcd-s3-timeout":                  timeSpan,
	"etcd-snapshot-reconcile-interval": timeSpan,
	"node-external-ip":                 ipAddress.list(),
	"node-ip":                          ipAddress.list(),
	"secrets-encryption-provider":      choice("a provider", "aescbc", "secretbox"),
	"service-cidr":                     ipRange.list(),
	"service-node-port-range":          portRange,
}

// valueRule judges one value of a key, a flag or a field that has the given name.
type valueRule func(c *checker, name string, value rke2.Value)

// keyRules are for the keys that need more than a form.
var keyRules = map[string]valueRule{
	"cloud-provider-name":     (*checker).cloudProvider,
	"cni":                     (*checker).cniNames,
	"disable":                 (*checker).disabled,
	keyIngress:                (*checker).ingress,
	"node-label":              (*checker).labels,
	"node-name":               (*checker).nodeName,
	keyTaint:                  (*checker).nodeTaint,
	"resolv-conf":             (*checker).resolverFile,
	"server":                  (*checker).serverURL,
	"system-default-registry": (*checker).defaultRegistry,
	"tls-san":                 (*checker).subjectNames,
}

// valueOfKey judges what one value says by itself. Other files judge how keys go together.
func (c *checker) valueOfKey(key string, value rke2.Value) {
	switch known, hasForm := keyForms[key]; {
	case hasForm:
		c.judge(known, key, value, rke2Exits)
	case keyRules[key] != nil:
		keyRules[key](c, key, value)
	case strings.HasSuffix(key, "-image"):
		c.judge(imageName, key, value, rke2Exits)
	case strings.HasSuffix(key, "-extra-env"):
		c.variable(key, value)
	case strings.HasSuffix(key, "-extra-mount"):
		c.mountForm(key, value)
	}
}

// mapKey names the flag of an item that was written name: value, which RKE2 turns into [{name value}].
// Any other map may be a value in braces, and is not shown.
func mapKey(key string, value rke2.Value) string {
	name, rest, _ := strings.Cut(strings.TrimPrefix(value.Text, "[{"), " ")
	hasValue := rest != "" && !strings.HasPrefix(rest, "<nil>")
	if !strings.HasSuffix(key, "-arg") || !hasValue || strings.HasPrefix(name, "[") {
		return ""
	}
	return ", with the key " + yamldoc.ShowKey(name)
}

const keyKubeconfigMode = "write-kubeconfig-mode"

// kubeconfigMode judges the mode that rke2.yaml would get. YAML makes 416 of 0640, and RKE2 reads those digits as octal again.
func (c *checker) kubeconfigMode(value rke2.Value) {
	const octal, usual, groupWrites, othersWrite = 8, 0o600, 0o020, 0o002
	mode, err := strconv.ParseInt(value.Text, octal, 0)
	if err != nil {
		mode = usual
	}
	cause, fix := fmt.Sprintf("%s is %04o", keyKubeconfigMode, mode), `write "0600", or "0640" for a group that may read it`
	code, meant := finding.KubeconfigExposed, mode
	if value.Altered {
		code = finding.WrongType
		meant, _ = strconv.ParseInt(value.Text, 10, 0)
		cause = fmt.Sprintf("YAML reads the value of %s as a number, so rke2.yaml gets the mode %04o", keyKubeconfigMode, mode)
		fix = "put it in quotes"
	}
	wrong := code.At(value.Place, "%s", cause).As(finding.Warning).Do("%s", fix)
	switch {
	case mode&othersWrite != 0:
		c.found.Add(wrong.So("Everyone on this node could write the administrator's kubeconfig."))
	case mode&groupWrites != 0 && value.Altered:
		c.found.Add(wrong.So("The file's group could write the administrator's kubeconfig."))
	case value.Altered && meant == mode:
		c.found.Add(wrong.As(finding.Info).So("That is what was meant, by chance."))
	case value.Altered:
		c.found.Add(wrong.So("That is not the mode that was meant."))
	case err != nil:
		c.found.Add(finding.SettingIgnored.At(value.Place, "%s is not an octal number", keyKubeconfigMode).So("RKE2 logs it, and keeps the mode 0600.").Do(`write one such as "0640"`))
	}
}

// parsedEvenIfEmpty are the keys that RKE2 fails to parse when they are empty. It does not use the default.
var parsedEvenIfEmpty = []string{
	"cluster-cidr", "cluster-dns", "egress-selector-mode", "etcd-s3-timeout", "etcd-snapshot-reconcile-interval",
	"node-external-ip", "node-ip", "secrets-encryption-provider", "service-cidr", keyLimits, keyProbes, keyRequests,
}

// emptyValue judges a value with no text, as a template leaves it when a variable is unset.
// RKE2 is given --key= for it, and a list then has one empty item.
func (c *checker) emptyValue(key string, value rke2.Value) {
	isAlone := len(c.config.Setting(key).Values) == 1
	empty := finding.InvalidValue.At(value.Place, "%s has an empty item", key).Do("give it a value, or remove it")
	if isAlone {
		empty = finding.InvalidValue.At(value.Place, "%s has an empty value", key).Do("give it a value, or remove the key")
	}
	isComponentFlag := strings.HasSuffix(key, "-arg") && key != rke2.KeyEtcdArg
	switch {
	case isComponentFlag:
		c.found.Add(empty.So("The component is given --=true, and exits."))
	case c.stopsIfEmpty(key, isAlone):
		// For some keys it exits, and for others it tries again without end.
		c.found.Add(empty.So("RKE2 would not start."))
	case key == keyIngress:
		c.found.Add(empty.As(finding.Warning).So("RKE2 would start, and would deploy no ingress controller that is not named here."))
	}
}

func (c *checker) stopsIfEmpty(key string, isAlone bool) bool {
	switch key {
	case "cni":
		// Older releases leave out one empty item, and no more.
		empties := slices.DeleteFunc(c.config.Texts(key), func(text string) bool { return text != "" })
		return isAlone || len(empties) > 1 || !c.Node.Version.Has(rke2.DropsEmptyCNI)
	case keyIngress:
		return c.Node.Version.Has(rke2.ChecksIngress)
	case keyTaint:
		// The kubelet takes an empty list of taints, but not a list with an empty one in it.
		return !isAlone || c.parsesTaintsItself()
	}
	return slices.Contains(parsedEvenIfEmpty, key)
}
