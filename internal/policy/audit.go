package policy

import (
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

var auditPresets = []string{string(audit.Recommended), string(audit.STIG)}

var auditSchema = yamldoc.Object(yamldoc.Fields{
	"preset":            decode.OneOf(auditPresets).About("Ready-made rules. With stig, requests fail while the log cannot be written."),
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

// Audit is the policy's audit section.
type Audit struct {
	finding.Place `json:"-"`
	Preset        audit.Preset `json:"preset,omitempty"`
	// Own is a map with the operator's rules, and with the other keys of an audit policy that they gave.
	Own decode.Value `json:"own,omitzero"`
	// Log has the values that were given, by flag.
	Log map[string]decode.Value `json:"log,omitempty"`
}

// OwnsFlag reports whether a flag of the API server is for the section to set.
func (a *Audit) OwnsFlag(name string) bool {
	for _, flag := range audit.LogFlags {
		if name == flag {
			return true
		}
	}
	return name == audit.FlagPolicyFile || name == audit.FlagMode && a.Preset == audit.STIG
}

func (d *decoder) audit(p *Policy, section yamldoc.Node) {
	if section.Kind != yamldoc.Map {
		return
	}
	p.Audit = &Audit{Place: section.Place, Preset: audit.Preset(d.Choice(section, "preset", auditPresets...)), Log: map[string]decode.Value{}}
	own := yamldoc.Node{Place: section.Place}
	if rules := section.Get("rules"); len(rules.Items) > 0 {
		own = own.With(rules, "rules")
	} else if !section.Has("preset") {
		d.Invalid(section, "write preset: recommended, or give rules", "audit has neither a preset nor rules")
	}
	for _, key := range []string{"omitStages", "omitManagedFields"} {
		switch value := section.Get(key); {
		case value.Kind == yamldoc.Null:
		case section.Has("preset"):
			d.Invalid(value, "remove it, or put it in your own rules", "%s is the preset's to decide", key)
		default:
			own = own.With(value, key)
		}
	}
	p.Audit.Own = decode.Value{Node: own}
	for key, flag := range audit.LogFlags {
		if value := section.Get("log", key); value.Kind == yamldoc.Scalar {
			p.Audit.Log[flag] = d.auditLogValue(key, value)
		}
	}
	d.refuseArgs(p, "audit", p.Audit.OwnsFlag)
}

func (d *decoder) auditLogValue(key string, value yamldoc.Node) decode.Value {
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
