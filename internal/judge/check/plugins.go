package check

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func (c *checker) loadAdmission() {
	if c.Admission != nil {
		c.admission = *c.Admission
		return
	}
	var found finding.List
	c.admission, found = c.server.Admission()
	c.found.Add(found...)
}

// plugins finds faults in the lists of plugins to enable and disable.
func (c *checker) plugins() {
	enable, disable := c.server.Flags.Items(rke2.FlagEnablePlugins), c.server.Flags.Items(rke2.FlagDisablePlugins)
	for _, item := range slices.Concat(enable, disable) {
		if trimmed := strings.TrimSpace(item.Value); trimmed != item.Value || trimmed == "" {
			c.found.Add(finding.PluginUnknown.At(item.Place, "%s has a stray space or comma at %q", item.Name, item.Value).
				So(apiServerExits).Do("separate the names with single commas and no spaces"))
		} else if lack, lacks := pluginTable().lacks(item.Value, c.Node.Version.Minor, "admission plugin"); lacks {
			// Any release that RKE2 has made is in the table, so an unknown one is not likely to be newer.
			lack.certain = lack.certain || !c.Node.Version.Known() || pluginTable().Rows[item.Value] != ""
			c.found.Add(lack.finding(finding.PluginUnknown, item.Place, item.Value, apiServerExits).About(finding.OfPlugin.Named(item.Value)))
		}
	}
	for _, item := range disable {
		if i := slices.Index(enable.Values(), item.Value); i >= 0 {
			by, fix := "at "+enable[i].Place.String(), "take it out of one of the two lists; neither can cancel the other"
			if item.Value == admission.NodeRestriction {
				by, fix = "by RKE2 itself", "leave it on"
			}
			c.found.Add(finding.PluginConflict.At(item.Place, "%s is disabled here, and enabled %s", item.Value, by).
				About(finding.OfPlugin.Named(item.Value)).So(apiServerExits).Do("%s", fix))
		}
	}
	for _, item := range enable {
		entry := c.admission.Entry(item.Value)
		if item.Value == admission.AlwaysDeny {
			c.found.Add(finding.PluginRefusesPods.At(item.Place, "AlwaysDeny is enabled").
				About(finding.OfPlugin.Named(item.Value)).So("The API server would refuse every write.").Do("remove it"))
		} else if admission.NeedsSettings(item.Value) && entry.Settings.Kind == yamldoc.Null && entry.Problems == nil {
			c.found.Add(finding.PluginNeedsConfig.At(item.Place, "%s is enabled, and the admission file that counts has no settings for it", item.Value).
				About(finding.OfPlugin.Named(item.Value)).So(apiServerExits).Do("add admission.configure.%s to the policy, or an entry to the admission file", item.Value))
		}
	}
}

// entries judges each plugin's settings, and finds the ones that nothing reads.
func (c *checker) entries() {
	server := admission.Server{
		Minor: c.Node.Version.Minor, Switches: c.server.Flags.Switches(),
		HasOwnSelector: func(namespace string) bool { return c.Namespaces(namespace).Selector() != nil },
	}
	plugins := admission.Plugins()
	for _, entry := range c.admission.Entries {
		_, known := plugins[entry.Name]
		switch {
		case !known && c.Node.Version.Minor <= admission.NewestMinor:
			c.found.Add(finding.EntryIgnored.At(entry.Place, "%q is not the name of an admission plugin", entry.Name).So("The API server never reads this entry.").
				Do("%s", finding.Suggest(entry.Name, slices.Collect(maps.Keys(plugins)), "name one of "+strings.Join(admission.Configurable(), ", "))))
		case known && !server.On(entry.Name) && (entry.Settings.Kind != yamldoc.Null || entry.Path != "") && entry.Name != admission.PodSecurity:
			c.found.Add(finding.EntryIgnored.At(entry.Place, "%s has settings, and is not enabled", entry.Name).
				So("An entry does not turn its plugin on.").Do("add it to admission.enable in the policy, or to %s", rke2.FlagEnablePlugins))
		case server.On(entry.Name):
			c.found.Add(entry.Judge(server)...)
			if entry.Path != "" && entry.Problems == nil {
				c.visible(entry.Path, entry.Place, entry.Name+"'s settings file")
			}
			if path, named := entry.Kubeconfig(); named {
				c.kubeconfig(path.Text, path.Place, entry.Name+"'s kubeconfig")
			}
		}
	}
}

// rivalFiles finds admission files that the operator named and another beats. Ours is made of the winner.
func (c *checker) rivalFiles() {
	named := c.Node.APIServer(c.Node.Base).Flags.All(rke2.FlagAdmissionFile)
	winner := named[len(named)-1]
	for _, flag := range named {
		if flag.File != "" && flag.Value != winner.Value && flag.Value != rke2.DefaultPodSecurityFile {
			c.found.Add(finding.AdmissionFileLoses.At(flag.Place, "%s loses to %s, which %s names", flag.Value, winner.Value, winner.Place).
				So("The API server opens only the last, and merges nothing.").Do("keep one file, and put the other's settings in the policy"))
		}
	}
}

// archivedImages finds AlwaysPullImages on a node that may have no registry to pull from.
func (c *checker) archivedImages() {
	enabled := c.server.Flags.Items(rke2.FlagEnablePlugins)
	i := slices.Index(enabled.Values(), admission.AlwaysPullImages)
	if i < 0 {
		return
	}
	dir := c.config.ImagesDir()
	entries, _ := c.Node.Files.List(dir)
	if slices.ContainsFunc(entries, func(entry hostfs.Entry) bool { return rke2.IsArchive(entry.Name) }) {
		c.found.Add(finding.ImagesNotPullable.At(enabled[i].Place, "AlwaysPullImages is enabled, and this node gets images from archives in %s", dir).
			About(finding.OfPlugin.Named(admission.AlwaysPullImages)).So("Every new pod pulls its image, so none starts whose image is only in an archive.").
			Do("turn the plugin off; or put every image in a registry that the nodes reach, and waive this"))
	}
}
