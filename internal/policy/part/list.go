package part

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// List is the parts of one deployment, in the order of the block.
type List []Part

// Content is the stored form of the parts.
func (l List) Content() deploy.Content {
	content := deploy.Content{Files: map[string][]byte{}, Secrets: map[string]string{}}
	for _, part := range l {
		switch name := part.File.Name; part.Kind {
		case Key, Flag:
			content.Settings = withValue(content.Settings, part.Key, part.Value)
		case File:
			content.Files[name] = part.Data
			if part.IsSecret {
				content.Secrets[name] = deploy.Digest(map[string][]byte{name: part.Data})
			}
		case Objects:
			content.Objects = content.Objects.With(part.Objects)
		}
	}
	return content
}

func withValue(settings []block.Setting, key, value string) []block.Setting {
	i := slices.IndexFunc(settings, func(setting block.Setting) bool { return setting.Key == key })
	if i < 0 {
		return append(settings, block.Setting{Key: key, Values: []string{value}})
	}
	settings[i].Values = append(settings[i].Values, value)
	return settings
}

// In returns the parts that some content was made of. describe finds the description of a file by its name.
func In(content deploy.Content, describe func(name string) Description) List {
	var parts List
	for _, setting := range content.Settings {
		for _, value := range setting.Values {
			parts = append(parts, OfSetting(setting.Key, value, finding.Place{}))
		}
	}
	names := sets.KeySet(content.Files).Union(sets.KeySet(content.Secrets))
	for _, name := range sets.List(names) {
		file := describe(name)
		parts = append(parts, Part{Kind: File, Target: file.Target, File: file, Data: content.Files[name], IsSecret: content.Secrets[name] != ""})
	}
	return append(parts, Part{Kind: Objects, Target: Cluster, Objects: content.Objects})
}

// OfSetting returns the part that is one value of a key, as the block has that.
func OfSetting(key, value string, origin finding.Place) Part {
	name := strings.TrimSuffix(key, "+")
	component := rke2.ComponentOfKey(name)
	if name == component.ArgKey {
		return NewFlag(component.Name, value, origin)
	}
	target := cmp.Or(component.Name, rke2.Supervisor)
	if name == rke2.KeyPrivateRegistry {
		target = Containerd
	}
	if name == rke2.KeyPodSecurityFile {
		target = rke2.KubeAPIServer
	}
	return Part{Kind: Key, Target: target, Origin: origin, Key: key, Value: value}
}

// Of returns the parts of one kind.
func (l List) Of(kind Kind) List {
	return slices.DeleteFunc(slices.Clone(l), func(part Part) bool { return part.Kind != kind })
}

// Flags returns a component's flags, each at its origin. A revision's file is named without its folder.
func (l List) Flags(component rke2.Program) rke2.Flags {
	var flags rke2.Flags
	for _, part := range l {
		if part.Kind == Flag && part.Target == component {
			flags = append(flags, part.flag())
		}
	}
	return flags
}

// Document returns the file of settings that is of one of upstream's kinds, if there is one.
func (l List) Document(kind string) (doc yamldoc.Node, isRendered bool) {
	for _, part := range l {
		if part.Document.Get("kind").Text == kind {
			return part.Document, true
		}
	}
	return yamldoc.Node{}, false
}

// StandsFor reports whether a file among the parts says all that a component's flag does.
func (l List) StandsFor(component rke2.Program, flag string) bool {
	return slices.ContainsFunc(l, func(part Part) bool {
		return part.Target == component && part.File.StandsFor != nil && part.File.StandsFor(flag)
	})
}

// Beyond returns the keys, flags and files that another list lacks, or has with other content.
func (l List) Beyond(other List) List {
	type identity struct{ key, value, file, data string }
	identify := func(part Part) identity {
		return identity{part.Key, deploy.WithoutRevision(part.Value), part.File.Name, string(part.Data)}
	}
	known := sets.New[identity]()
	for _, part := range other {
		known.Insert(identify(part))
	}
	return slices.DeleteFunc(slices.Clone(l), func(part Part) bool { return part.Kind == Objects || known.Has(identify(part)) })
}

// DroppedBy is Beyond, less the settings that have one value in each list, since the new value says all.
func (l List) DroppedBy(next List) List {
	before, after := l.valueCounts(), next.valueCounts()
	return slices.DeleteFunc(l.Beyond(next), func(part Part) bool {
		name := part.settingName()
		return name != "" && before[name] == 1 && after[name] == 1
	})
}

func (l List) valueCounts() map[string]int {
	counts := map[string]int{}
	for _, part := range l {
		counts[part.settingName()]++
	}
	return counts
}

// settingName is "" for what a new value is added to, as a list of RKE2's is, and for files and objects.
func (p Part) settingName() string {
	switch {
	case p.Kind == Flag:
		name, _, _ := strings.Cut(p.Value, "=")
		return p.Key + " " + name
	case p.Kind == Key && !strings.HasSuffix(p.Key, "+"):
		return p.Key
	}
	return ""
}

// MayHarm reports whether any key or flag can make a program fail. A key of RKE2's own may reach every one.
func (l List) MayHarm(program rke2.Program) bool {
	return slices.ContainsFunc(l, func(part Part) bool { return part.Target == program || part.Target == rke2.Supervisor })
}
