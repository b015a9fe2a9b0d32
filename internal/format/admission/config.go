// Package admission reads, judges and writes the API server's admission file.
package admission

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

const (
	wrapperVersion = "apiserver.config.k8s.io/v1"
	wrapperKind    = "AdmissionConfiguration"
	// strictFrom is the first minor whose API server exits on an unknown or repeated key in the file.
	strictFrom = 32
)

// Config is the plugins' settings. Each value keeps the place where someone wrote it.
type Config struct {
	File    string
	Entries []Entry
}

// Entry is one plugin's settings.
type Entry struct {
	Name string
	finding.Place
	Settings yamldoc.Node
	// Path is the file that the settings come from, if they are not inline.
	Path string
	// Problems are those of that file. They matter only while the plugin is on.
	Problems finding.List
}

// Reader returns the file that the API server means by a path.
type Reader func(path string) hostfs.File

var wrapperSchema = yamldoc.Object(yamldoc.Fields{
	"apiVersion": yamldoc.Text, "kind": yamldoc.Text,
	"plugins": yamldoc.ListOf(yamldoc.Object(yamldoc.Fields{"name": yamldoc.Text, "path": yamldoc.Text, "configuration": yamldoc.Anything})),
})

// Parse reads an admission file as the API server of a minor release does. Minor 0 is an unknown one.
func Parse(path string, data []byte, minor int, read Reader) (Config, finding.List) {
	config := Config{File: path}
	doc, found := yamldoc.Parse(path, data)
	if found != nil {
		return config, found
	}
	if doc.More != nil {
		found.Add(finding.ExtraDocument.At(doc.More.Place, "only the first YAML document of %s is read", filepath.Base(path)).
			So("The API server ignores everything from here on.").Do("%s", doc.More.Fix("move the entries into the first document's plugins list")))
	}
	if !isWrapper(doc.Node) {
		if config.Entries = legacyEntries(doc.Node); config.Entries == nil {
			found.Add(finding.AdmissionFileInvalid.At(doc.Place, "%s is not an AdmissionConfiguration", filepath.Base(path)).
				So(ServerExits).
				Do("begin with apiVersion: %s and kind: %s, and put each plugin's settings under plugins[].configuration", wrapperVersion, wrapperKind))
		}
		return config, found
	}

	for _, mistake := range wrapperSchema.Check(doc.Node, "an AdmissionConfiguration") {
		found.Add(graded(mistake, minor >= strictFrom))
	}
	for _, item := range doc.Get("plugins").Items {
		entry := Entry{Name: item.Get("name").Text, Place: item.Place, Settings: item.Get("configuration")}
		if first := config.Entry(entry.Name); first.Name != "" {
			found.Add(finding.EntryIgnored.At(entry.Place, "%s has a second entry", entry.Name).
				So("The API server uses only the first, on line %d.", first.Line).Do("merge the two entries"))
			continue
		}
		if named := item.Get("path"); named.Text != "" && entry.Settings.Kind != yamldoc.Null {
			found.Add(finding.EntryIgnored.At(named.Place, "%s has both configuration and path", entry.Name).
				So("The API server never opens %s.", named.Text).Do("keep one of the two"))
		} else if named.Text != "" {
			entry.load(beside(path, named.Text), minor, read)
		}
		config.Entries = append(config.Entries, entry)
	}
	return config, found
}

// beside resolves a path that a file names against that file's folder.
func beside(file, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(file), path)
}

func isWrapper(doc yamldoc.Node) bool {
	version := doc.Get("apiVersion").Text
	return doc.Get("kind").Text == wrapperKind && (version == wrapperVersion || version == "apiserver.k8s.io/v1alpha1")
}

// legacyEntries reads a file from before the wrapper existed, which can configure only two plugins.
func legacyEntries(doc yamldoc.Node) []Entry {
	var entries []Entry
	if doc.Has(imagePolicyKey) {
		entries = append(entries, Entry{Name: ImagePolicyWebhook, Place: doc.Place, Settings: doc.Without(selectorsKey)})
	}
	if doc.Has(selectorsKey) {
		entries = append(entries, Entry{Name: PodNodeSelector, Place: doc.Place, Settings: doc.Without(imagePolicyKey)})
	}
	return entries
}

func (e *Entry) load(path string, minor int, read Reader) {
	const lastHangingMinor = 32
	e.Path = path
	file := read(path)
	if file.Err != nil {
		e.Problems.Add(Unreadable(e.Place, e.Name+"'s settings file", file))
		return
	}
	doc, problems := yamldoc.Parse(file.Path, file.Data)
	e.Settings, e.Problems = doc.Node, problems
	if e.Name != PodNodeSelector {
		return
	}
	if bytes.HasPrefix(bytes.TrimSpace(file.Data), []byte("{")) && !json.Valid(file.Data) && minor != 0 && minor <= lastHangingMinor {
		e.Problems = finding.List{finding.AdmissionFileInvalid.At(finding.In(file.Path), "%s begins with { but is not JSON", filepath.Base(path)).
			So("The API server of this release would hang at start.").Do("write it as indented YAML or as strict JSON")}
	} else if problems != nil {
		e.Problems[0] = problems[0].As(finding.Warning).So("PodNodeSelector runs as if it had no settings.")
	}
}

// Unreadable is the finding for a file that the API server needs and cannot have.
func Unreadable(place finding.Place, what string, file hostfs.File) finding.Finding {
	if file.Missing() {
		return finding.FileMissing.At(place, "%s, %s, does not exist", what, file.Path).
			ForLackOf(file.Path).So(ServerExits).Do("put the file on this node, or correct the path")
	}
	return finding.FileUnreadable.At(place, "%s, %s, cannot be read: %v", what, file.Path, file.Err).
		Do("name a regular file that root can read")
}

// graded says of a mistake in shape whether the API server exits on it or passes over it.
func graded(mistake finding.Finding, strict bool) finding.Finding {
	if strict || mistake.Code == finding.WrongType {
		return mistake.So(ServerExits)
	}
	return mistake.As(finding.Warning).So("The API server silently drops it.")
}

// Entry returns a plugin's entry, or the zero Entry.
func (c Config) Entry(name string) Entry {
	for _, entry := range c.Entries {
		if entry.Name == name {
			return entry
		}
	}
	return Entry{}
}

// With returns the config with one plugin's settings replaced, and leaves c as it is.
func (c Config) With(name string, settings yamldoc.Node) Config {
	c.Entries = slices.DeleteFunc(slices.Clone(c.Entries), func(e Entry) bool { return e.Name == name })
	c.Entries = append(c.Entries, Entry{Name: name, Place: settings.Place, Settings: settings})
	return c
}

// Bytes writes an admission file with all settings inline, since RKE2 mounts no file that one names.
func (c Config) Bytes() []byte {
	text := func(s string) yamldoc.Node { return yamldoc.String(s, finding.Place{}) }
	plugins := yamldoc.Node{Kind: yamldoc.List}
	for _, entry := range slices.SortedFunc(slices.Values(c.Entries), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }) {
		if entry.Settings.Kind != yamldoc.Null {
			plugins.Items = append(plugins.Items, yamldoc.Node{}.With(text(entry.Name), "name").With(entry.Settings, "configuration"))
		}
	}
	return yamldoc.Node{}.With(text(wrapperVersion), "apiVersion").With(text(wrapperKind), "kind").With(plugins, "plugins").Bytes()
}
