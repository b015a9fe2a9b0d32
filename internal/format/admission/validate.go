package admission

import (
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// ServerExits is the consequence of most mistakes.
const ServerExits = "The API server would exit at start."

// Server is the API server that settings are judged for.
type Server struct {
	Minor int // 0 if unknown
	Switches
	// HasOwnSelector reports whether a namespace is known to have, or to be given, a node selector of its own.
	HasOwnSelector func(namespace string) bool
}

type typeMeta struct{ apiVersion, kind string }

// format is what one plugin accepts as its settings.
type format struct {
	types      []typeMeta // the first is the one that we write
	fields     yamldoc.Fields
	strictFrom int  // the first minor that exits on an unknown key; 0 if none does
	required   bool // the API server exits if the plugin is on with no settings
	judge      func(settings yamldoc.Node, server Server) finding.List
}

var formats = map[string]format{
	PodSecurity:                podSecurityFormat,
	PodNodeSelector:            selectorsFormat,
	PodTolerationRestriction:   tolerationsFormat,
	EventRateLimit:             eventLimitsFormat,
	ResourceQuota:              quotaFormat,
	ImagePolicyWebhook:         imagePolicyFormat,
	ValidatingAdmissionWebhook: webhookFormat,
	MutatingAdmissionWebhook:   webhookFormat,
}

// Configurable lists the plugins that take settings.
func Configurable() []string { return slices.Sorted(maps.Keys(formats)) }

// NeedsSettings reports whether the API server exits when the plugin is on and has none.
func NeedsSettings(plugin string) bool { return formats[plugin].required }

// Schema is the shape of a plugin's settings.
func Schema(plugin string) yamldoc.Schema {
	fields := yamldoc.Fields{"apiVersion": yamldoc.Text, "kind": yamldoc.Text}
	maps.Copy(fields, formats[plugin].fields)
	return yamldoc.Object(fields)
}

// Typed fills in a plugin's apiVersion and kind, unless the settings give them.
func Typed(plugin string, settings yamldoc.Node) yamldoc.Node {
	types := formats[plugin].types
	if len(types) == 0 {
		return settings
	}
	meta := types[0]
	for _, other := range types {
		if other.apiVersion == settings.Get("apiVersion").Text {
			meta = other
		}
	}
	for key, value := range map[string]string{"apiVersion": meta.apiVersion, "kind": meta.kind} {
		if settings.Get(key).Kind == yamldoc.Null {
			settings = settings.With(yamldoc.String(value, settings.Place), key)
		}
	}
	return settings
}

// Judge finds what in the settings of a running plugin would stop the API server, refuse pods, or be ignored.
func (e Entry) Judge(server Server) finding.List {
	format, configurable := formats[e.Name]
	if !configurable || e.Problems != nil || e.Settings.Kind == yamldoc.Null {
		return e.Problems
	}
	settings := e.folded()
	found := format.checkType(e)
	for _, mistake := range Schema(e.Name).Check(settings, e.Name+"'s settings") {
		strict := format.strictFrom != 0 && max(server.Minor, OldestMinor) >= format.strictFrom
		if mistake.Code == finding.RepeatedKey && e.Path == "" {
			strict = server.Minor >= strictFrom // inline, it is the wrapper's decoder that meets it
		}
		mistake = graded(mistake, strict)
		if e.Name == PodNodeSelector && mistake.Code == finding.WrongType {
			mistake = mistake.As(finding.Warning).So("PodNodeSelector does not use it as written.")
		}
		found.Add(mistake)
	}
	return append(found, format.judge(settings, server)...)
}

// folded gives keys their usual spelling for the two plugins whose decoder ignores letter case.
func (e Entry) folded() yamldoc.Node {
	if len(formats[e.Name].types) > 0 {
		return e.Settings
	}
	return Schema(e.Name).FoldKeys(e.Settings)
}

func (f format) checkType(e Entry) finding.List {
	given := typeMeta{e.Settings.Get("apiVersion").Text, e.Settings.Get("kind").Text}
	if len(f.types) == 0 || slices.Contains(f.types, given) {
		return nil
	}
	return finding.List{Fatal(e.Settings, "%s's settings lack the right apiVersion and kind", e.Name).
		Do("write apiVersion: %s and kind: %s", f.types[0].apiVersion, f.types[0].kind)}
}

// Fatal is the finding for a value on which the API server exits.
func Fatal(at yamldoc.Node, format string, args ...any) finding.Finding {
	return finding.InvalidValue.At(at.Place, format, args...).So(ServerExits)
}

func number(n yamldoc.Node) int {
	value, _ := n.Value().(int)
	return value
}
