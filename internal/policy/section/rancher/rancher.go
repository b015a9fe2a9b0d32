// Package rancher is the section rancher of the policy: who may set Pod Security labels past Rancher's webhook.
package rancher

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Section is for the list in package policy.
var Section = section.Section{
	Keys: yamldoc.Fields{
		"rancher": yamldoc.Object(yamldoc.Fields{
			"updatePSA": decode.Texts.About("Service accounts, as namespace/name, that may set Pod Security labels."),
		}).About("For clusters that Rancher manages."),
	},
	Decode:      decodeSettings,
	DigestsFlat: true,
	Effects:     effects,
}

// Settings are what a policy says under rancher.
type Settings struct {
	UpdatePSA decode.Value `json:"updatePSA"` // service accounts, as namespace/name
}

func decodeSettings(d *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
	accounts := decode.Words(root.Get("rancher", "updatePSA"))
	if len(accounts) == 0 {
		return nil
	}
	for i, account := range accounts {
		if rest, isUser := strings.CutPrefix(account.Text, "system:serviceaccount:"); isUser {
			accounts[i].Text = strings.Replace(rest, ":", "/", 1)
		}
		namespace, name, _ := strings.Cut(accounts[i].Text, "/")
		if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
			d.Invalid(account, "write namespace/name, such as trident/trident-operator", "%q is not a service account", account.Text)
		}
	}
	return Settings{UpdatePSA: decode.Set(accounts)}
}

// Target is the cluster.
func (Settings) Target() rke2.Program { return part.Cluster }

// Render asks for the role that Rancher's webhook looks for.
func (s Settings) Render(r *section.Renderer) {
	r.Objects(deploy.Objects{UpdatePSA: s.UpdatePSA.Texts()})
}

func effects(rollback section.Rollback) []string {
	return section.GainsAndLosses("Rancher's updatePSA for", rollback.From.Objects.UpdatePSA, rollback.To.Objects.UpdatePSA)
}
