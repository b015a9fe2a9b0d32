package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func (r *renderer) apiServer() {
	config := r.inherited()
	config = r.podSecurity(config)
	config = r.selectors(config)
	for _, name := range slices.Sorted(maps.Keys(r.policy.Configure)) {
		config = config.With(name, r.attach(admission.Entry{Name: name, Settings: r.policy.Configure[name].Node}))
	}
	config.File = r.file(deploy.AdmissionFile, append([]byte(block.Header), config.Bytes()...))
	r.Admission = &config
	for _, section := range sections {
		section(r)
	}

	r.set(rke2.KeyPodSecurityFile, config.File)
	r.set(rke2.KeyAPIServerArg+"+", r.args(config.File)...)
	if given := r.node.Base.Given(rke2.KeyAPIServerMount); len(r.mounts) > 0 && r.node.Version.Has(rke2.ListsDiscardVariables) &&
		len(given) == 1 && given[0] == r.node.Unit.Env["RKE2_KUBE_APISERVER_EXTRA_MOUNT"] {
		r.mounts = append(r.mounts, given[0].Text) // any item in a file discards the variable
	}
	r.set(rke2.KeyAPIServerMount+"+", r.mounts...)
}

// inherited is the base's admission file with everything inline. What cannot be read cannot be inherited.
func (r *renderer) inherited() admission.Config {
	config, found := r.base.Admission()
	r.Findings.Add(found...)
	switches := r.base.Flags.Switches()
	switches.Enable = append(switches.Enable, r.policy.Plugins()...)
	for _, entry := range config.Entries {
		if switches.On(entry.Name) && r.policy.Configure[entry.Name].IsZero() {
			r.Findings.Add(entry.Problems...)
		}
		config = config.With(entry.Name, entry.Settings)
	}
	return config
}

func (r *renderer) args(admissionFile string) []string {
	var args []string
	// An item of this name beats the key, and so does the key on RKE2's command line.
	onCommandLine := r.node.Unit.HasArg(rke2.KeyPodSecurityFile)
	if onCommandLine || r.node.Base.Flags(rke2.KeyAPIServerArg).Has(rke2.FlagAdmissionFile) {
		args = append(args, rke2.FlagAdmissionFile+"="+admissionFile)
	}
	if plugins := r.policy.Plugins(); len(plugins) > 0 {
		args = append(args, r.enableItem(plugins))
	}
	if plugins := r.policy.Disable.Texts(); len(plugins) > 0 {
		args = append(args, rke2.FlagDisablePlugins+"="+strings.Join(plugins, ","))
	}
	for _, name := range slices.Sorted(maps.Keys(r.policy.Args)) {
		for _, value := range r.policy.Args[name].Texts() {
			args = append(args, name+"="+value)
		}
	}
	for _, flag := range r.Flags {
		args = append(args, flag.Name+"="+flag.Value)
	}
	if r.sharesPort(args) {
		args = append(args, rke2.FlagPortSharing+"=true")
	}
	if off := r.base.Flags.Items(rke2.FlagDisablePlugins); len(r.policy.Levels) > 0 {
		if i := slices.Index(off.Values(), admission.PodSecurity); i >= 0 {
			r.Findings.Add(finding.PluginConflict.At(off[i].Place, "PodSecurity is disabled here, and the policy sets its levels").
				So("The levels would have no effect.").Do("take PodSecurity out of %s", rke2.FlagDisablePlugins))
		}
	}
	return args
}

// sharesPort reports whether the rendering lets the next API server start while the old one still has the port.
// The operator's own choice stands.
func (r *renderer) sharesPort(otherArgs []string) bool {
	_, inPolicy := r.policy.Args[rke2.FlagPortSharing]
	chosen := inPolicy || r.base.Flags.Has(rke2.FlagPortSharing)
	// A block that has to stay in config.yaml may have no room there for one more key.
	wouldAddKey := len(otherArgs) == 0 && r.policy.Target == policy.ConfigYAML
	return r.Deployment.Rendering == folderMounts && !chosen && !wouldAddKey
}

// enableItem turns plugins on in the way that CIS scanners look for. They read only the first flag
// of a name, need NodeRestriction in it, and see AlwaysPullImages only at its start.
func (r *renderer) enableItem(plugins []string) string {
	if r.Deployment.Rendering == fileMounts {
		return rke2.FlagEnablePlugins + "=" + strings.Join(withFirst(admission.NodeRestriction, plugins), ",")
	}
	// Our item takes the first place from any that the operator put there, so it repeats that item's plugins.
	displaced := slices.DeleteFunc(r.node.Base.Flags(rke2.KeyAPIServerArg), func(item rke2.Flag) bool { return !item.GoesFirst() })
	for _, plugin := range displaced.Items(rke2.FlagEnablePlugins).Values() {
		if !slices.Contains(plugins, plugin) {
			plugins = append(plugins, plugin)
		}
	}
	plugins = withFirst(admission.NodeRestriction, plugins)
	if slices.Contains(plugins, admission.AlwaysPullImages) {
		plugins = withFirst(admission.AlwaysPullImages, plugins)
	}
	return rke2.FlagEnablePlugins + "-=" + strings.Join(plugins, ",")
}

// withFirst returns a list that begins with a name, and has it only once.
func withFirst(first string, names []string) []string {
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == first })
	return slices.Insert(others, 0, first)
}
