package admit

import (
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Config returns a revision's admission file, which is empty if the revision has none.
func Config(read deploy.FileReader) admission.Config {
	allIsInline := func(path string) hostfs.File { return hostfs.File{Path: path} }
	config, _ := admission.Parse("", read(admissionFile.Name), 0, allIsInline) // It was valid when it was rendered.
	return config
}

func inEffect(node *rke2.Snapshot) (path, text string) {
	config, _ := node.APIServer(node.Config).Admission()
	return config.File, string(config.Normal().Bytes())
}

func expect(node *rke2.Snapshot, expect *store.Expectation) {
	if !node.Role.HasAPIServer() {
		return
	}
	server := node.APIServer(node.Config)
	switches := server.Flags.Switches()
	config, _ := server.Admission()
	expect.AdmissionFile = server.Flags.Last(rke2.FlagAdmissionFile).Value
	expect.Selects = switches.On(admission.PodNodeSelector)
	expect.PullsAlways = switches.On(admission.AlwaysPullImages)
	if switches.On(admission.PodSecurity) {
		expect.Security = config.Security()
	}
	if expect.Selects {
		expect.Selectors = config.Selectors()
	}
}

// strandedNamespace finds an annotation that has moved to where a deployment's whitelist would refuse it.
func strandedNamespace(deployment deploy.Deployment, cluster *kube.Cluster) string {
	selectors := Config(deployment.File).Selectors()
	for _, name := range slices.Sorted(maps.Keys(selectors.Whitelists)) {
		namespace := cluster.Namespaces[name]
		if namespace.Owned.Selector() != nil && !selectors.Admits(name, namespace.Fields.Selector()) {
			return "whitelist would refuse every pod in namespace " + name
		}
	}
	return ""
}
