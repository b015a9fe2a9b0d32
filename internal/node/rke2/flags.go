package rke2

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
)

// API server flags that more than one package needs.
const (
	FlagAdmissionFile  = "admission-control-config-file"
	FlagEnablePlugins  = "enable-admission-plugins"
	FlagDisablePlugins = "disable-admission-plugins"
	FlagPortSharing    = "permit-port-sharing"
)

// Flag is one argument of a component. One that RKE2 adds by itself has no Place.
type Flag struct {
	// Name is as the component reads it, with a dash for each underscore.
	Name, Value string
	finding.Place
	Bare     bool   // written with no =, which gives "true"
	spelling string // of the name, if that has underscores
	position byte   // '+' or '-' if it goes after or before RKE2's default, which then stays
}

// Spelling is the name as it is written. RKE2 goes by that, and so takes a_b and a-b for two flags.
func (f Flag) Spelling() string { return cmp.Or(f.spelling, f.Name) }

func (f Flag) String() string { return "--" + f.Spelling() + "=" + f.Value }

// Shown is the flag as name=value, with a secret masked.
func (f Flag) Shown() string { return Mask(KeyAPIServerArg, f.Spelling()+"="+f.Value) }

// ParseFlag reads an item of kube-apiserver-arg or its like.
func ParseFlag(item string, place finding.Place) Flag {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(item, "--"), "=")
	flag := Flag{Name: strings.TrimRight(name, "+-"), Value: value, Place: place, Bare: !hasValue}
	if flag.Bare {
		flag.Value = "true"
	}
	if flag.Name != name {
		flag.position = name[len(name)-1]
	}
	if strings.Contains(flag.Name, "_") {
		flag.spelling = flag.Name
		flag.Name = strings.ReplaceAll(flag.Name, "_", "-")
	}
	return flag
}

// Flags is a component's arguments, in order.
type Flags []Flag

// Flags parses the items of a key such as kube-apiserver-arg.
func (c Config) Flags(key string) Flags {
	var flags Flags
	for _, value := range c.Given(key) {
		flags = append(flags, ParseFlag(value.Text, value.Place))
	}
	return flags
}

// All returns every flag of a name.
func (f Flags) All(name string) Flags {
	return slices.DeleteFunc(slices.Clone(f), func(flag Flag) bool { return flag.Name != name })
}

// spelled returns the flags that RKE2 takes to be of a name.
func (f Flags) spelled(name string) Flags {
	return slices.DeleteFunc(slices.Clone(f), func(flag Flag) bool { return flag.Spelling() != name })
}

// Without returns the flags less those of some names.
func (f Flags) Without(names ...string) Flags {
	return slices.DeleteFunc(slices.Clone(f), func(flag Flag) bool { return slices.Contains(names, flag.Name) })
}

// Has reports whether a flag is given.
func (f Flags) Has(name string) bool { return f.Last(name).Name != "" }

// Last returns the flag that counts where a name takes one value, or the zero Flag.
func (f Flags) Last(name string) Flag {
	for _, flag := range slices.Backward(f) {
		if flag.Name == name {
			return flag
		}
	}
	return Flag{}
}

// LastOfEach is Last for every name.
func (f Flags) LastOfEach() map[string]Flag {
	last := make(map[string]Flag, len(f))
	for _, flag := range f {
		last[flag.Name] = flag
	}
	return last
}

// SharesPort reports whether an API server with these flags can listen beside another one.
func (f Flags) SharesPort() bool {
	flag := f.Last(FlagPortSharing)
	return flag.Name != "" && !flag.IsOff()
}

// AuditLogFile is the file to which an API server with these flags writes its audit log, or "".
func (f Flags) AuditLogFile() string {
	path := f.Last(audit.FlagPath).Value
	if !filepath.IsAbs(path) || !f.Has(audit.FlagPolicyFile) {
		return ""
	}
	return path
}

// Values returns the flags' values.
func (f Flags) Values() []string {
	var values []string
	for _, flag := range f {
		values = append(values, flag.Value)
	}
	return values
}

// Args returns the flags as a command line.
func (f Flags) Args() []string {
	var args []string
	for _, flag := range f {
		args = append(args, flag.String())
	}
	return args
}

// Switches returns the admission plugins that the flags turn on and off.
func (f Flags) Switches() admission.Switches {
	return admission.Switches{Enable: f.Items(FlagEnablePlugins).Values(), Disable: f.Items(FlagDisablePlugins).Values()}
}

// OIDC returns the flags that an authentication file replaces.
func (f Flags) OIDC() authn.Flags {
	oidc := authn.Flags{}
	for _, flag := range f {
		if authn.IsOIDCFlag(flag.Name) {
			oidc[flag.Name] = append(oidc[flag.Name], yamldoc.String(flag.Value, flag.Place))
		}
	}
	return oidc
}

// GoesFirst reports whether the item was written name-=value, which puts it before the others of its name.
func (f Flag) GoesFirst() bool { return f.position == '-' }

// KeepsDefault reports whether RKE2's own value of a flag stays beside the items. The first item of that name decides.
func (f Flags) KeepsDefault(name string) bool {
	items := f.spelled(name)
	return len(items) == 0 || items[0].position != 0
}

// AsPassed returns the items of a config in the order in which RKE2 gives them to the component.
func (f Flags) AsPassed() Flags { return f.over(nil) }

// over lays the flags over RKE2's defaults, and sorts the result by name.
func (f Flags) over(defaults map[string]string) Flags {
	byName := map[string]Flags{}
	for name, value := range defaults {
		if f.KeepsDefault(name) {
			byName[name] = Flags{{Name: name, Value: value}}
		}
	}
	for _, flag := range f {
		name := flag.Spelling()
		if flag.GoesFirst() {
			byName[name] = slices.Insert(byName[name], 0, flag)
		} else {
			byName[name] = append(byName[name], flag)
		}
	}
	var all Flags
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name]...)
	}
	return all
}

// Replacing returns the flags of a component that runs, as they would be if RKE2 had been given other items.
// A default of RKE2's that only the old items replaced is not known, and is left out.
// Where the component could not start without one, the old value stands in for it.
func (f Flags) Replacing(oldItems, newItems Flags) Flags {
	defaults := map[string]string{}
	for _, flag := range f {
		name := flag.Spelling()
		isDefault := oldItems.KeepsDefault(name) && !slices.Contains(oldItems.spelled(name).Values(), flag.Value)
		isNeeded := slices.Contains([]string{"kubeconfig", "container-runtime", "container-runtime-endpoint"}, name)
		if isDefault || isNeeded {
			defaults[name] = flag.Value
		}
	}
	return newItems.over(defaults)
}

// IsStorageFlag reports whether an API server flag says where or how objects are stored. A
// wrong one can pass every probe: etcd-prefix=/other gives a healthy server on an empty cluster.
func IsStorageFlag(name string) bool {
	return hasAnyPrefix(name, "etcd-", "storage-", "encryption-provider-")
}

// IsAuthFlag reports whether an API server flag says who may do what.
func IsAuthFlag(name string) bool {
	return hasAnyPrefix(name, "anonymous-auth", "api-audiences", "authentication-", "authorization-", "client-ca-file",
		"enable-bootstrap-token-auth", "oidc-", "requestheader-", "service-account-", "token-auth-file")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
