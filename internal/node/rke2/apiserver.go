package rke2

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// APIServer is the pod that RKE2 would make of a config.
type APIServer struct {
	Flags  Flags
	Mounts []Mount
	config Config
	node   *Snapshot
}

// APIServer works out the pod for a config, with those of RKE2's own flags that are the same on every node.
func (s *Snapshot) APIServer(config Config) APIServer { return s.apiServer(config, nil) }

// WholeAPIServer also has the flags that depend on the node and the release, taken from the manifest. loaded
// is the config that the manifest was made of, so that its items are not mistaken for RKE2's defaults.
func (s *Snapshot) WholeAPIServer(config, loaded Config) APIServer {
	defaults, before := config.nodeDefaults(), loaded.nodeDefaults()
	items := loaded.Flags(KeyAPIServerArg)
	for name, usual := range defaults {
		own, known := s.Manifest.ownValue(name, items)
		if known && usual == before[name] {
			defaults[name] = own
		}
		if defaults[name] == "" {
			delete(defaults, name)
		}
	}
	return s.apiServer(config, defaults)
}

func (s *Snapshot) apiServer(config Config, nodeDefaults map[string]string) APIServer {
	items := slices.Concat(Flags{{Name: FlagEnablePlugins, Value: admission.NodeRestriction}}, config.Flags(KeyAPIServerArg))
	defaults := maps.Clone(fixedDefaults)
	maps.Copy(defaults, nodeDefaults)
	if s.Version.Has(YieldsToAuthFiles) && len(items.spelled("authentication-config")) > 0 {
		delete(defaults, "anonymous-auth")
	}
	if s.Version.Has(YieldsToAuthFiles) && len(items.spelled("authorization-config")) > 0 {
		delete(defaults, "authorization-mode")
	}
	server := APIServer{Flags: slices.Concat(s.leadingFlags(config, items), items.over(defaults)), config: config, node: s}
	server.Mounts = server.mounts()
	return server
}

// leadingFlags are those that RKE2 puts in front of the rest, where any item of the same name beats them.
func (s *Snapshot) leadingFlags(config Config, items Flags) Flags {
	named := config.Value(KeyPodSecurityFile)
	flags := Flags{{Name: FlagAdmissionFile, Value: cmp.Or(named.Text, DefaultPodSecurityFile), Place: named.Place}}
	if policy := config.auditPolicy(); policy.Text != "" {
		flags = append(flags, Flag{Name: KeyAuditPolicyFile, Value: policy.Text, Place: policy.Place},
			Flag{Name: "audit-log-maxage", Value: "30"}, Flag{Name: "audit-log-maxbackup", Value: "10"}, Flag{Name: "audit-log-maxsize", Value: "100"})
		replaced := len(items.spelled("audit-log-path")) > 0 && s.Version.Has(HeedsAuditLogPath)
		if !replaced && !s.Version.Has(OmitsAuditLogPath) {
			flags = append(flags, Flag{Name: "audit-log-path", Value: config.DefaultAuditLog()})
		}
	}
	if config.CIS() && s.Version.Has(LimitsTokenLifetime) {
		flags = append(flags, Flag{Name: "service-account-extend-token-expiration", Value: "false"})
	}
	return flags
}

// DefaultAuditLog is where RKE2 has the audit log written, in a folder that every release mounts.
func (c Config) DefaultAuditLog() string { return c.DataPath("server/logs/audit.log") }

// auditPolicy is the audit policy that RKE2 itself names, and creates if it is missing.
func (c Config) auditPolicy() Value {
	if named := c.Value(KeyAuditPolicyFile); named.Text != "" || !c.CIS() {
		return named
	}
	return Value{Text: defaultAuditPolicyFile, Place: c.Value(KeyProfile).Place}
}

// UsesDefaultAdmission reports whether the admission file is the one that RKE2 writes anew at each start.
func (a APIServer) UsesDefaultAdmission() bool {
	return a.Flags.Last(FlagAdmissionFile).Value == DefaultPodSecurityFile && a.config.Text(KeyPodSecurityFile) == ""
}

// Admission reads the admission file that counts.
func (a APIServer) Admission() (admission.Config, finding.List) {
	flag := a.Flags.Last(FlagAdmissionFile)
	file := a.Read(flag.Value)
	if a.UsesDefaultAdmission() {
		file.Path, file.Data, file.Err = "", a.node.Version.DefaultPodSecurity(a.config.CIS()), nil
	}
	if file.Err != nil {
		return admission.Config{File: flag.Value}, finding.List{admission.Unreadable(flag.Place, "the admission file", file)}
	}
	config, found := admission.Parse(cmp.Or(file.Path, BuiltIn), file.Data, a.node.Version.Minor, a.Read)
	config.File = flag.Value
	return config, found
}

// BuiltIn is the file name in the place of a value that RKE2 supplies by itself.
const BuiltIn = "(RKE2's default)"
