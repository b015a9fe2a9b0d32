package check

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const kubeletExits = "The kubelet would exit at start."

const labelSyntax = "use up to 63 letters, digits, dots, dashes and underscores, with a letter or digit at each end"

// labels finds what the kubelet refuses in node-label, or in its own flag for that.
func (c *checker) labels(name string, value rke2.Value) {
	for item := range strings.SplitSeq(value.Text, ",") {
		key, text, _ := strings.Cut(item, "=")
		key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		refused := func(cause string) finding.Finding {
			return finding.LabelRefused.At(value.Place, "the label %q in %s %s", rke2.MaskValue(key), name, cause).So(kubeletExits)
		}
		switch {
		case item == "":
		case len(validation.IsQualifiedName(key)) > 0:
			c.found.Add(refused("is not a valid name").Do("write name=value or prefix/name=value; %s", labelSyntax))
		case len(validation.IsValidLabelValue(text)) > 0:
			c.found.Add(refused(fmt.Sprintf("has the value %q, which no label may have", rke2.MaskValue(text))).Do(labelSyntax))
		case isReservedLabel(key) && !kubeletapis.IsKubeletLabel(key):
			c.found.Add(refused("is one that a node may not give itself").Do("remove it, and set it with `kubectl label node`"))
		}
	}
}

func isReservedLabel(key string) bool {
	prefix, _, hasPrefix := strings.Cut(key, "/")
	return hasPrefix && (strings.HasSuffix("."+prefix, ".kubernetes.io") || strings.HasSuffix("."+prefix, ".k8s.io"))
}

// nodeName allows for capitals, since RKE2 makes them small.
func (c *checker) nodeName(_ string, value rke2.Value) {
	if len(validation.IsDNS1123Subdomain(strings.ToLower(value.Text))) > 0 {
		c.found.Add(finding.InvalidValue.At(value.Place, "node-name, %q, is not a DNS name", rke2.MaskValue(value.Text)).
			So("The API server would refuse the Node.").Do("use letters, digits, dashes and dots, with a letter or digit at each end"))
	}
}

const (
	keyTaint   = rke2.KeyNodeTaint
	flagTaints = "register-with-taints"
)

// kubeletStaysDown is true whether RKE2 refuses a taint or the kubelet does.
const kubeletStaysDown = "The kubelet would not start."

// parsesTaintsItself reports whether RKE2 reads each item of node-taint as one taint, to write it into the kubelet's drop-in.
// Older releases join the items with commas, and leave the rest to the kubelet.
func (c *checker) parsesTaintsItself() bool { return c.Node.Version.Has(rke2.UsesKubeletDropIns) }

// nodeTaint judges one item of node-taint.
func (c *checker) nodeTaint(key string, item rke2.Value) {
	if c.parsesTaintsItself() && strings.Contains(item.Text, ",") {
		c.found.Add(finding.TaintInvalid.At(item.Place, "an item of node-taint has a comma, and from v1.32 RKE2 reads each item as one taint").
			So(kubeletStaysDown).Do("write a list, with one taint in each item"))
		return
	}
	c.taints(key, item)
}

var taintEffect = choice("an effect", string(corev1.TaintEffectNoSchedule), string(corev1.TaintEffectPreferNoSchedule), string(corev1.TaintEffectNoExecute))

// taints finds what is not of the form key[=value]:Effect.
func (c *checker) taints(name string, value rke2.Value) {
	for item := range strings.SplitSeq(value.Text, ",") {
		pair, effect, hasEffect := strings.Cut(item, ":")
		key, text, _ := strings.Cut(pair, "=")
		invalid := func(cause string) finding.Finding {
			return finding.TaintInvalid.At(value.Place, "the taint %q in %s %s", rke2.MaskValue(key), name, cause).So(kubeletStaysDown)
		}
		switch {
		case value.Text == "":
		case !hasEffect || effect == "" || strings.Contains(text, "="):
			c.found.Add(invalid("is not of the form key=value:Effect").Do("write it with a colon before the effect, as in pool=batch:NoSchedule"))
		case len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(text)) > 0:
			c.found.Add(invalid("has a key or a value that no taint may have").Do(labelSyntax))
		case !taintEffect.fits(effect):
			c.found.Add(invalid(fmt.Sprintf("has the unknown effect %q", rke2.MaskValue(effect))).Do("%s", taintEffect.suggest(effect)))
		}
	}
}

// dropsNodeTaint reports whether the operator's flag takes the place of the one that RKE2 makes of node-taint, so that nothing reads the key.
func (c *checker) dropsNodeTaint() bool {
	return !c.parsesTaintsItself() && !c.Node.Kubelet().Flags.KeepsDefault(flagTaints)
}

// taintLists judges node-taint and each register-with-taints flag as a whole. The kubelet parses every such flag, and uses the last.
func (c *checker) taintLists() {
	if !c.dropsNodeTaint() {
		c.repeatsAmong(keyTaint, c.config.Items(keyTaint))
	}
	hasKey := len(c.config.Given(keyTaint)) > 0
	for _, flag := range c.Node.Kubelet().Flags {
		if flag.Name != flagTaints {
			continue
		}
		c.repeatsAmong(flagTaints, valueOf(flag).Items())
		if hasKey {
			keyPlace := c.config.Value(keyTaint).Place
			c.found.Add(finding.ValuesDiscarded.At(flag.Place, "%s is given beside node-taint at %s", flagTaints, keyPlace).
				So("The taints of only one of them count; they are not joined.").
				Do("put the taints in node-taint and remove the flag, and then run check again"))
		}
	}
}

// repeatsAmong finds two taints with one key and one effect.
func (c *checker) repeatsAmong(name string, taints []rke2.Value) {
	seen := map[string]bool{}
	for _, item := range taints {
		pair, effect, _ := strings.Cut(item.Text, ":")
		if effect == "" {
			// Its form is wrong, which has a finding of its own.
			continue
		}
		key, _, _ := strings.Cut(pair, "=")
		if seen[key+":"+effect] {
			c.found.Add(finding.TaintInvalid.At(item.Place, "%s has %q twice with one effect", name, rke2.MaskValue(key)).
				So(kubeletStaysDown).Do("keep one"))
		}
		seen[key+":"+effect] = true
	}
}
