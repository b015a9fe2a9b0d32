// Package apiserver is the section apiServer of the policy: flags of the API server that no other section sets.
package apiserver

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Section is for the list in package policy.
var Section = section.Section{
	Keys: yamldoc.Fields{
		"apiServer": yamldoc.Object(yamldoc.Fields{
			"args": yamldoc.Anything.About("Flags, as name: value. Storage and encryption flags are refused."),
		}).About("The API server's own settings."),
	},
	Decode:      decodeSettings,
	DigestsFlat: true,
}

// Settings are what a policy says under apiServer.
type Settings struct {
	Args map[string]decode.Value `json:"args"` // lists, by flag
}

func decodeSettings(d *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
	args := decodeArgs(d, root.Get("apiServer", "args"))
	if len(args) == 0 {
		return nil
	}
	return Settings{Args: args}
}

// Target is the API server.
func (Settings) Target() rke2.Program { return rke2.KubeAPIServer }

// Render gives one flag for each value.
func (s Settings) Render(r *section.Renderer) {
	for _, name := range slices.Sorted(maps.Keys(s.Args)) {
		for _, value := range s.Args[name].Texts() {
			r.Flag(rke2.KubeAPIServer, name, value, s.Args[name].Place)
		}
	}
}

// PlaceOf finds a flag.
func (s Settings) PlaceOf(subject finding.Subject) finding.Place {
	if subject != finding.FlagOf(rke2.KubeAPIServer, subject.Name) {
		return finding.Place{}
	}
	return s.Args[subject.Name].Place
}

var flagName = regexp.MustCompile(`^[a-z]([a-z0-9-]*[a-z0-9])?$`)

// flagSections are the flags that another part of the policy sets.
var flagSections = map[string]string{
	rke2.FlagEnablePlugins:  "admission.enable",
	rke2.FlagDisablePlugins: "admission.disable",
	rke2.FlagAdmissionFile:  "podSecurity and admission.configure",
	"admission-control":     "admission.enable",
}

// decodeArgs reads a map of flags, or RKE2's own form, a list of name=value.
func decodeArgs(d *decode.Decoder, given yamldoc.Node) map[string]decode.Value {
	args := map[string]decode.Value{}
	for _, field := range argFields(given) {
		name := strings.TrimPrefix(strings.TrimSpace(field.Key), "--")
		if !allowedFlag(d, name, field.Place) {
			continue
		}
		if earlier, isRepeated := args[name]; isRepeated {
			d.Found.Add(finding.RepeatedKey.At(field.Place, "%s is given twice; the first is on line %d", name, earlier.Line).
				Do("keep one, or give a list of values"))
		}
		values := yamldoc.Node{Kind: yamldoc.List, Place: field.Place}
		for _, value := range field.Value.Elements() {
			if value.Kind != yamldoc.Scalar || strings.ContainsFunc(strings.TrimSpace(value.Text), unicode.IsControl) {
				d.Invalid(value, "write it as the API server's command line takes it, such as A=true,B=false", "the value of %s is not one line of text", name)
			}
			values.Items = append(values.Items, yamldoc.String(strings.TrimSpace(value.Text), value.Place))
		}
		if len(values.Items) == 0 {
			d.Invalid(field.Value, `give it one, or "" for an empty one`, "%s has no value", name)
		}
		args[name] = decode.Value{Node: values}
	}
	return args
}

func argFields(given yamldoc.Node) []yamldoc.Field {
	var fields []yamldoc.Field
	for _, element := range given.Elements() {
		if element.Kind == yamldoc.Map {
			fields = append(fields, element.Fields...)
			continue
		}
		name, value, hasValue := strings.Cut(element.Text, "=")
		if !hasValue {
			value = "true"
		}
		fields = append(fields, yamldoc.Field{Key: name, Place: element.Place, Value: yamldoc.String(value, element.Place)})
	}
	return fields
}

func allowedFlag(d *decode.Decoder, name string, place finding.Place) bool {
	refused := finding.FlagRefused.At(place, "the policy may not set %s", name)
	switch {
	case !flagName.MatchString(name):
		d.Found.Add(finding.InvalidValue.At(place, "%s is not the name of a flag", yamldoc.ShowKey(name)).Do("write name: value, such as request-timeout: 2m"))
	case flagSections[name] != "":
		d.Found.Add(refused.Do("use %s", flagSections[name]))
	case rke2.IsStorageFlag(name):
		d.Found.Add(refused.So("A wrong storage or encryption flag can pass every probe, on an empty cluster.").
			Do("set it in RKE2's own config, by RKE2's own procedure"))
	case name == "service-cluster-ip-range":
		d.Found.Add(refused.So("Every server and component must agree on it.").Do("set service-cidr in RKE2's own config"))
	case name == "secure-port":
		d.Found.Add(refused.So("RKE2 and its probes expect the API server on port 6443.").Do("remove it"))
	default:
		return true
	}
	return false
}

// RefuseOwned finds the flags under apiServer.args that the section under another key sets too.
func (s Settings) RefuseOwned(d *decode.Decoder, key string, owns func(flag string) bool) {
	for _, name := range slices.Sorted(maps.Keys(s.Args)) {
		if owns(name) {
			d.Found.Add(finding.FlagRefused.At(s.Args[name].Place, "%s is set here, and is for the section %s to set", name, key).
				Do("say it under %s, or remove that section", key))
		}
	}
}
