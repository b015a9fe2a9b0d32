package check

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
)

// values finds values that reach RKE2 as something other than what was written.
func (c *checker) values() {
	for _, key := range c.config.Keys() {
		if rke2.TypeOf(key) == rke2.NoKey || c.Node.Role == rke2.Worker && !isForAgents(key) {
			continue
		}
		for _, value := range c.config.Given(key) {
			c.value(key, value)
		}
	}
}

func isForAgents(key string) bool {
	return !strings.HasPrefix(key, "etcd-") && !strings.HasPrefix(key, "tls-san") && !strings.HasPrefix(key, "datastore-") && key != "agent-token-file" &&
		(!strings.HasSuffix(key, "-arg") || key == "kubelet-arg" || key == "kube-proxy-arg")
}

// neededFiles are the keys whose value is a file that RKE2 cannot start without.
var neededFiles = []string{"token-file", "agent-token-file", "cloud-provider-config", "datastore-cafile", "datastore-certfile", "datastore-keyfile"}

func (c *checker) value(key string, value rke2.Value) {
	_, boolErr := strconv.ParseBool(value.Text)
	_, intErr := strconv.Atoi(value.Text)
	switch keyType := rke2.TypeOf(key); {
	case value.Was == yamldoc.Map:
		c.found.Add(finding.ItemIsMap.At(value.Place, "YAML reads a value of %s as a map%s", key, mapKey(value)).
			So("RKE2 passes it on as garbled text.").Do("write name=value with no space after a colon, or put the whole item in quotes"))
	case value.Was == yamldoc.List:
		c.found.Add(finding.ValuesDiscarded.At(value.Place, "an item of %s is itself a list", key).
			So("RKE2 keeps only its first item.").Do("write one flat list"))
	case keyType == rke2.BoolKey && boolErr != nil:
		c.found.Add(finding.WrongType.At(value.Place, "%s must be true or false", key).So(rke2Exits).Do("write true or false, with no quotes"))
	case keyType == rke2.IntKey && intErr != nil:
		c.found.Add(finding.WrongType.At(value.Place, "%s must be a whole number", key).So(rke2Exits).Do("write digits only"))
	case value.Text == "" && strings.HasSuffix(key, "-arg"):
		c.found.Add(finding.InvalidValue.At(value.Place, "%s has an empty item", key).
			So("The component is given --=true, and exits.").Do("remove the key or the item, or write []"))
	case key == "server" && value.Text != "" && !strings.HasPrefix(value.Text, "https://"):
		c.found.Add(finding.InvalidValue.At(value.Place, "server is not an https URL").So("The node could not join.").Do("write https://HOST:9345"))
	case slices.Contains(neededFiles, key) && value.Text != "" && !c.Node.Files.Exists(value.Text):
		c.found.Add(finding.FileMissing.At(value.Place, "%s, %s, does not exist", key, value.Text).So("RKE2 would not start.").Do("put the file on this node, or correct the path"))
	case value.Altered && keyType != rke2.IntKey && keyType != rke2.BoolKey:
		c.found.Add(finding.WrongType.At(value.Place, "YAML reads the value of %s as a number", key).As(finding.Warning).
			So("RKE2 gets %s.", rke2.Mask(key, value.Text)).Do("put it in quotes"))
	}
}

// mapKey names the first key of a map that RKE2 has turned into text, as in [{name value}].
func mapKey(value rke2.Value) string {
	key, _, _ := strings.Cut(strings.TrimPrefix(value.Text, "[{"), " ")
	if key == "[]" {
		return ""
	}
	return ", with the key " + yamldoc.ShowKey(key)
}
