package admit

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

type renderer struct {
	*section.Renderer
	settings Settings
	objects  deploy.Objects
	mounts   []string
}

// Render gives the namespaces' fields. If any section configures the API server, it also gives the admission file.
func (s Settings) Render(out *section.Renderer) {
	r := renderer{Renderer: out, settings: s}
	r.objects = r.namespaceObjects()
	if r.Given.Configures(rke2.KubeAPIServer) {
		path := r.admissionFile()
		r.Key(rke2.KubeAPIServer, rke2.KeyPodSecurityFile, path, finding.Place{})
		r.flags(path)
		r.mountKeys()
	}
	r.objects.Guard = r.guard()
	r.Objects(r.objects)
}

func (r *renderer) admissionFile() (path string) {
	config := r.inherited()
	config = r.podSecurity(config)
	config = r.selectors(config)
	for _, name := range slices.Sorted(maps.Keys(r.settings.Configure)) {
		config = config.With(name, r.attach(admission.Entry{Name: name, Settings: r.settings.Configure[name].Node}))
	}
	config.File = r.File(admissionFile, block.WithHeader(config.Bytes()))
	r.Admission = &config
	return config.File
}

func (r *renderer) mountKeys() {
	given := r.Node.Base.Given(rke2.KeyAPIServerMount)
	isFromVariable := len(given) == 1 && given[0] == r.Node.Unit.Env["RKE2_KUBE_APISERVER_EXTRA_MOUNT"]
	if len(r.mounts) > 0 && isFromVariable && r.Node.Version.Has(rke2.ListsDiscardVariables) {
		r.mounts = append(r.mounts, given[0].Text) // any item in a file discards the variable
	}
	for _, mount := range r.mounts {
		r.Key(rke2.KubeAPIServer, rke2.KeyAPIServerMount+"+", mount, finding.Place{})
	}
}

// inherited is the base's admission file with everything inline. What cannot be read cannot be inherited.
func (r *renderer) inherited() admission.Config {
	config, found := r.Base.Admission()
	r.Findings.Add(found...)
	switches := r.Base.Flags.Switches()
	switches.Enable = append(switches.Enable, r.settings.plugins()...)
	for _, entry := range config.Entries {
		if switches.On(entry.Name) && r.settings.Configure[entry.Name].IsZero() {
			r.Findings.Add(entry.Problems...)
		}
		config = config.With(entry.Name, entry.Settings)
	}
	return config
}

func (r *renderer) flags(admissionFile string) {
	// An item of this name beats the key, and so does the key on RKE2's command line.
	onCommandLine := r.Node.Unit.HasArg(rke2.KeyPodSecurityFile)
	if onCommandLine || r.Node.Base.Flags(rke2.KeyAPIServerArg).Has(rke2.FlagAdmissionFile) {
		r.Flag(rke2.KubeAPIServer, rke2.FlagAdmissionFile, admissionFile, finding.Place{})
	}
	if plugins := r.settings.plugins(); len(plugins) > 0 {
		name, enabled := r.enableItem(plugins)
		r.Flag(rke2.KubeAPIServer, name, strings.Join(enabled, ","), placeOfFirst(r.settings.Enable))
	}
	if disabled := r.settings.Disable; !disabled.IsZero() {
		r.Flag(rke2.KubeAPIServer, rke2.FlagDisablePlugins, strings.Join(disabled.Texts(), ","), placeOfFirst(disabled))
	}
	off := r.Base.Flags.Items(rke2.FlagDisablePlugins)
	if i := slices.Index(off.Values(), admission.PodSecurity); i >= 0 && len(r.settings.Levels) > 0 {
		r.Findings.Add(finding.PluginConflict.At(off[i].Place, "PodSecurity is disabled here, and the policy sets its levels").
			So("The levels would have no effect.").Do("take PodSecurity out of %s", rke2.FlagDisablePlugins))
	}
}

func placeOfFirst(list decode.Value) finding.Place {
	if list.IsZero() {
		return finding.Place{}
	}
	return list.Items[0].Place
}

// enableItem turns plugins on in the way that CIS scanners look for. They read only the first flag
// of a name, need NodeRestriction in it, and see AlwaysPullImages only at its start.
func (r *renderer) enableItem(plugins []string) (name string, enabled []string) {
	if r.Rendering == deploy.FileMounts {
		return rke2.FlagEnablePlugins, withFirst(admission.NodeRestriction, plugins)
	}
	// Our item takes the first place from any that the operator put there, so it repeats that item's plugins.
	displaced := slices.DeleteFunc(r.Node.Base.Flags(rke2.KeyAPIServerArg), func(item rke2.Flag) bool { return !item.GoesFirst() })
	for _, plugin := range displaced.Items(rke2.FlagEnablePlugins).Values() {
		if !slices.Contains(plugins, plugin) {
			plugins = append(plugins, plugin)
		}
	}
	plugins = withFirst(admission.NodeRestriction, plugins)
	if slices.Contains(plugins, admission.AlwaysPullImages) {
		plugins = withFirst(admission.AlwaysPullImages, plugins)
	}
	return rke2.FlagEnablePlugins + "-", plugins
}

// withFirst returns a list that begins with a name, and has it only once.
func withFirst(first string, names []string) []string {
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == first })
	return slices.Insert(others, 0, first)
}
