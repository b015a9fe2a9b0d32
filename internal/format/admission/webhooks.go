package admission

import (
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

const (
	imagePolicyKey = "imagePolicy"
	kubeconfigKey  = "kubeConfigFile"
)

var imagePolicyFormat = format{
	fields: yamldoc.Fields{imagePolicyKey: yamldoc.Object(yamldoc.Fields{
		kubeconfigKey: yamldoc.Text, "allowTTL": yamldoc.Integer, "denyTTL": yamldoc.Integer,
		"retryBackoff": yamldoc.Integer, "defaultAllow": yamldoc.Boolean,
	})},
	required: true,
	judge:    judgeImagePolicy,
}

func judgeImagePolicy(settings yamldoc.Node, _ Server) finding.List {
	policy := settings.Get(imagePolicyKey)
	found := needsKubeconfig(policy.Get(kubeconfigKey))
	for key, limit := range map[string]struct {
		most int
		unit string
	}{"allowTTL": {1800, "seconds"}, "denyTTL": {1800, "seconds"}, "retryBackoff": {300_000, "milliseconds"}} {
		if value := policy.Get(key); number(value) < -1 || number(value) > limit.most {
			found.Add(Fatal(value, "ImagePolicyWebhook's %s is out of range", key).Do("write 1 to %d %s, 0 for the default, or -1 for none", limit.most, limit.unit))
		}
	}
	if allow, _ := policy.Get("defaultAllow").Value().(bool); !allow && found == nil {
		found.Add(finding.PluginRefusesPods.At(policy.Place, "ImagePolicyWebhook fails closed").As(finding.Info).
			So("While its backend is down, every pod is refused, kube-system's included.").Do("run the backend outside this cluster, or set defaultAllow: true"))
	}
	return found
}

var webhookFormat = format{
	types: []typeMeta{
		{wrapperVersion, "WebhookAdmissionConfiguration"},
		{"apiserver.config.k8s.io/v1alpha1", "WebhookAdmission"},
	},
	fields:     yamldoc.Fields{kubeconfigKey: yamldoc.Text, "staticManifestsDir": yamldoc.Text},
	strictFrom: 36,
	judge: func(settings yamldoc.Node, server Server) finding.List {
		const optionalFrom = 37
		if kubeconfig := settings.Get(kubeconfigKey); kubeconfig.Text != "" || server.Minor < optionalFrom {
			return needsKubeconfig(kubeconfig)
		}
		return nil
	},
}

func needsKubeconfig(path yamldoc.Node) finding.List {
	if filepath.IsAbs(path.Text) {
		return nil
	}
	return finding.List{Fatal(path, "kubeConfigFile is missing, empty or relative").Do("give the kubeconfig's absolute path, or remove the plugin's settings")}
}

func (e Entry) kubeconfigPath() []string {
	if e.Name == ImagePolicyWebhook {
		return []string{imagePolicyKey, kubeconfigKey}
	}
	return []string{kubeconfigKey}
}

// Kubeconfig is the absolute path of the kubeconfig that the settings name, if there is one to be found.
func (e Entry) Kubeconfig() (yamldoc.Node, bool) {
	path := e.folded().Get(e.kubeconfigPath()...)
	// /dev/null is an empty kubeconfig that every pod has.
	return path, filepath.IsAbs(path.Text) && path.Text != "/dev/null"
}

// WithKubeconfig returns the settings, naming another kubeconfig.
func (e Entry) WithKubeconfig(path yamldoc.Node) yamldoc.Node {
	return e.Settings.With(path, e.kubeconfigPath()...)
}

// MapKubeconfigFiles returns a kubeconfig with each file that it names replaced by what visit returns for it.
func MapKubeconfigFiles(kubeconfig yamldoc.Node, visit func(key string, path yamldoc.Node) string) yamldoc.Node {
	for _, section := range []struct {
		list, item string
		keys       []string
	}{
		{"clusters", "cluster", []string{"certificate-authority"}},
		{"users", "user", []string{"client-certificate", "client-key", "tokenFile"}},
	} {
		list := yamldoc.Node{Kind: yamldoc.List}
		for _, item := range kubeconfig.Get(section.list).Items {
			for _, key := range section.keys {
				if path := item.Get(section.item, key); path.Text != "" {
					path.Text = beside(path.File, path.Text)
					item = item.With(yamldoc.String(visit(key, path), path.Place), section.item, key)
				}
			}
			list.Items = append(list.Items, item)
		}
		if list.Items != nil {
			kubeconfig = kubeconfig.With(list, section.list)
		}
	}
	return kubeconfig
}
