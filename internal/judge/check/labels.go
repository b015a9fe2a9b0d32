package check

import (
	"fmt"
	"strings"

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
