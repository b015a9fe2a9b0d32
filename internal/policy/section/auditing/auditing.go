// Package auditing is the section audit of the policy: what the API server records, and where.
package auditing

import (
	"cmp"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/apiserver"
)

// Section is for the list in package policy.
var Section = section.Section{
	Keys:   yamldoc.Fields{"audit": schema},
	Decode: decodeSettings,
	Files:  []part.Description{policyFile},
}

var policyFile = part.Description{
	Name:     "audit.yaml",
	Target:   rke2.KubeAPIServer,
	IsPublic: true,
	// What has been logged cannot be taken back, so new rules that log secrets need a person's word.
	Holds: []finding.Code{finding.AuditLogsSecrets},
}

// Policy returns a revision's audit policy, or nil.
func Policy(read deploy.FileReader) []byte { return read(policyFile.Name) }

var presets = []string{string(audit.Recommended), string(audit.STIG)}

var schema = yamldoc.Object(yamldoc.Fields{
	"preset":            decode.OneOf(presets).About("Ready-made rules. With stig, requests fail while the log cannot be written."),
	"rules":             audit.RulesSchema.About("Rules in upstream's own form. They come before those of the preset."),
	"omitStages":        decode.Texts.NeedsValue().About("As in upstream's policy. Only without a preset."),
	"omitManagedFields": decode.Toggle.About("As in upstream's policy. Only without a preset."),
	"log": yamldoc.Object(yamldoc.Fields{
		"path":      decode.Setting.About("The log's file, or - for the API server's own output."),
		"maxAge":    decode.Number.About("Days for which a rotated file is kept."),
		"maxBackup": decode.Number.About("How many rotated files are kept."),
		"maxSize":   decode.Number.With(yamldoc.Hints{Least: 1}).About("Megabytes at which the file is rotated."),
	}).About("Where the log goes, and its rotation."),
}).About("The API server's audit log.")

// Settings are what a policy says under audit.
type Settings struct {
	finding.Place `json:"-"`
	Preset        audit.Preset `json:"preset,omitempty"`
	// Own is a map with the operator's rules, and with the other keys of an audit policy that they gave.
	Own decode.Value `json:"own,omitzero"`
	// Log has the values that were given, by flag.
	Log map[string]decode.Value `json:"log,omitempty"`
}

// OwnsFlag reports whether a flag of the API server is for the section to set.
func (s Settings) OwnsFlag(name string) bool {
	for _, flag := range audit.LogFlags {
		if name == flag {
			return true
		}
	}
	return name == audit.FlagPolicyFile || name == audit.FlagMode && s.Preset == audit.STIG
}

func decodeSettings(d *decode.Decoder, root yamldoc.Node, earlier section.Given) section.Settings {
	given := root.Get("audit")
	if given.Kind != yamldoc.Map {
		return nil
	}
	settings := Settings{Place: given.Place, Preset: audit.Preset(d.Choice(given, "preset", presets...)), Log: map[string]decode.Value{}}
	own := yamldoc.Node{Place: given.Place}
	if rules := given.Get("rules"); len(rules.Items) > 0 {
		own = own.With(rules, "rules")
	} else if !given.Has("preset") {
		d.Invalid(given, "write preset: recommended, or give rules", "audit has neither a preset nor rules")
	}
	for _, key := range []string{"omitStages", "omitManagedFields"} {
		switch value := given.Get(key); {
		case value.Kind == yamldoc.Null:
		case given.Has("preset"):
			d.Invalid(value, "remove it, or put it in your own rules", "%s is the preset's to decide", key)
		default:
			own = own.With(value, key)
		}
	}
	settings.Own = decode.Value{Node: own}
	for key, flag := range audit.LogFlags {
		if value := given.Get("log", key); value.Kind == yamldoc.Scalar {
			settings.Log[flag] = logValue(d, key, value)
		}
	}
	section.Find[apiserver.Settings](earlier).RefuseOwned(d, "audit", settings.OwnsFlag)
	return settings
}

func logValue(d *decode.Decoder, key string, value yamldoc.Node) decode.Value {
	if key == "path" {
		isFile := filepath.IsAbs(value.Text) && !strings.HasSuffix(value.Text, "/") && filepath.Dir(value.Text) != "/"
		if !isFile && value.Text != audit.StandardOutput || strings.ContainsFunc(value.Text, unicode.IsControl) {
			d.Invalid(value, "write the whole path of a file in a folder, such as /var/log/kube-audit/audit.log", "%q is not a path for the audit log", value.Text)
		}
		return decode.Value{Node: yamldoc.String(filepath.Clean(value.Text), value.Place)}
	}
	number, isNumber := value.Value().(int)
	// Releases of Kubernetes differ in what a size of 0 means.
	if isNumber && (number < 0 || number == 0 && key == "maxSize") {
		d.Invalid(value, "write a whole number, 1 or more; for maxAge and maxBackup, 0 means no limit", "%s cannot be %d", key, number)
	}
	return decode.Value{Node: yamldoc.String(strconv.Itoa(number), value.Place)}
}

// PlaceOf finds the flags that are given under log.
func (s Settings) PlaceOf(subject finding.Subject) finding.Place {
	if subject != finding.FlagOf(rke2.KubeAPIServer, subject.Name) {
		return finding.Place{}
	}
	return s.Log[subject.Name].Place
}

// Target is the API server.
func (Settings) Target() rke2.Program { return rke2.KubeAPIServer }

// LeaksUnder reports whether a rendering gives a preset without the rule for patches of Secrets.
func (s Settings) LeaksUnder(rendering deploy.Rendering) bool {
	return rendering < deploy.OwnPort && s.Preset != ""
}

// Render uses flags alone. They beat RKE2's own key and its profile in every release, and
// with the key RKE2 would put a policy that logs nothing in place of a file that is missing.
func (s Settings) Render(r *section.Renderer) {
	doc := audit.Compose(s.Preset, s.Own.Node)
	if s.Preset != "" && !s.LeaksUnder(r.Rendering) {
		doc = audit.WithPatchGuard(doc)
	}
	path := r.Document(policyFile, doc)
	r.Flag(rke2.KubeAPIServer, audit.FlagPolicyFile, path, s.Place)

	// RKE2's own values are repeated, since whether it passes them depends on its release and on how auditing was turned on.
	// A log that has had no limits gets none, or the API server would delete its old files.
	ownPath, givenPath := r.Base.Flags.Last(audit.FlagPath).Value, s.Log[audit.FlagPath].Text
	keepsLog := r.Base.Flags.Has(audit.FlagPolicyFile) && ownPath != "" && (givenPath == "" || givenPath == ownPath)
	for _, usual := range []struct{ flag, value string }{
		{audit.FlagPath, r.Node.Base.DefaultAuditLog()}, {audit.FlagMaxAge, "30"}, {audit.FlagMaxBackup, "10"}, {audit.FlagMaxSize, "100"},
	} {
		given := s.Log[usual.flag]
		value := cmp.Or(given.Text, r.Base.Flags.Last(usual.flag).Value)
		if value != "" || !keepsLog {
			r.Flag(rke2.KubeAPIServer, usual.flag, cmp.Or(value, usual.value), cmp.Or(given.Place, s.Place))
		}
	}
	if s.Preset == audit.STIG {
		r.Flag(rke2.KubeAPIServer, audit.FlagMode, audit.Strict, s.Place)
	}

	own := r.Base.Flags.Last(audit.FlagPolicyFile)
	if own.Value != "" && audit.ParsePolicy(r.Base.Read(own.Value).Data).LogsAnything() {
		r.Replaces(s.Place, "audit", own.Value)
	}
}
