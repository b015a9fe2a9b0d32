package admission

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// Level is a Pod Security level at a version.
type Level struct {
	Name    string `json:"level"`
	Version string `json:"version"`
}

// String is the form that the API server's messages use, such as baseline:latest.
func (l Level) String() string { return l.Name + ":" + l.Version }

// AsWritten is the form that a policy uses, which may leave the version out.
func (l Level) AsWritten() string {
	if l.Version == "" {
		return l.Name
	}
	return l.String()
}

// Short leaves out the version where that is the latest, or makes no difference.
func (l Level) Short() string {
	if l.Version == psa.VersionLatest || l.Privileged() {
		return l.Name
	}
	return l.AsWritten()
}

// Parsed is the level as upstream's checks take it.
func (l Level) Parsed() psa.LevelVersion {
	version, _ := psa.ParseVersion(cmp.Or(l.Version, psa.VersionLatest))
	return psa.LevelVersion{Level: psa.Level(cmp.Or(l.Name, string(psa.LevelPrivileged))), Version: version}
}

// Or fills in the name and the version that a level leaves out, as a namespace takes them from the defaults.
func (l Level) Or(defaults Level) Level {
	return Level{Name: cmp.Or(l.Name, defaults.Name), Version: cmp.Or(l.Version, defaults.Version)}
}

// Privileged reports whether the level allows everything.
func (l Level) Privileged() bool { return l.Name == "" || l.Name == string(psa.LevelPrivileged) }

// WeakerThan reports whether l admits pods that other refuses: by its name, or by an older version of the same checks.
func (l Level) WeakerThan(other Level) bool {
	if other.Privileged() || l.Privileged() {
		return !other.Privileged()
	}
	if l.Name != other.Name {
		return psa.CompareLevels(psa.Level(l.Name), psa.Level(other.Name)) < 0
	}
	version, _ := psa.ParseVersion(l.Version)
	otherVersion, _ := psa.ParseVersion(other.Version)
	return version.Older(otherVersion)
}

// On returns the level as an API server of a minor applies it. It has no checks newer than itself, so its own version is the latest.
func (l Level) On(minor int) Level {
	version, _ := psa.ParseVersion(l.Version)
	if minor != 0 && !version.Older(psa.MajorMinorVersion(1, minor)) {
		l.Version = psa.VersionLatest
	}
	return l
}

// Security is what the PodSecurity plugin does in a namespace that has no labels.
type Security struct {
	Levels map[string]Level    `json:"levels"` // by mode
	Exempt map[string][]string `json:"exempt"` // by kind
}

// Enforce is the level above which pods are refused.
func (s Security) Enforce() Level { return s.Levels[Enforce] }

// Exempts reports whether a namespace is exempt.
func (s Security) Exempts(namespace string) bool {
	return slices.Contains(s.Exempt["namespaces"], namespace)
}

// Security reads the PodSecurity entry, with upstream's defaults for what it leaves out.
func (c Config) Security() Security {
	settings := c.Entry(PodSecurity).Settings
	security := Security{Levels: map[string]Level{}, Exempt: map[string][]string{}}
	for _, mode := range Modes {
		security.Levels[mode] = Level{
			Name:    cmp.Or(settings.Get("defaults", mode).Text, string(psa.LevelPrivileged)),
			Version: cmp.Or(settings.Get("defaults", mode+"-version").Text, psa.VersionLatest),
		}
	}
	for _, kind := range ExemptionKinds {
		security.Exempt[kind] = settings.Get("exemptions", kind).Texts()
	}
	return security
}

// SortedSet returns names as a list, sorted and without repeats; of repeats, the first keeps its place.
func SortedSet(names []yamldoc.Node) yamldoc.Node {
	names = slices.Clone(names)
	slices.SortStableFunc(names, func(a, b yamldoc.Node) int { return strings.Compare(a.Text, b.Text) })
	return yamldoc.Node{Kind: yamldoc.List, Items: slices.CompactFunc(names, func(a, b yamldoc.Node) bool { return a.Text == b.Text })}
}

// In returns the levels that apply in a namespace with these labels.
func (s Security) In(namespace string, labels map[string]string) psa.Policy {
	if s.Levels == nil || s.Exempts(namespace) { // the plugin is off, or looks away
		s, labels = Security{}, nil
	}
	defaults := psa.Policy{Enforce: s.Levels[Enforce].Parsed(), Audit: s.Levels[Audit].Parsed(), Warn: s.Levels[Warn].Parsed()}
	levels, _ := psa.PolicyToEvaluate(labels, defaults)
	return levels
}

// LevelsIn is In by mode.
func (s Security) LevelsIn(namespace string, labels map[string]string) map[string]Level {
	levels := s.In(namespace, labels)
	return map[string]Level{Enforce: levelOf(levels.Enforce), Audit: levelOf(levels.Audit), Warn: levelOf(levels.Warn)}
}

func levelOf(level psa.LevelVersion) Level {
	return Level{Name: string(level.Level), Version: level.Version.String()}
}

// Normal returns the config with every Pod Security level and list written out, and
// sorted, so that files that mean the same give the same bytes.
func (c Config) Normal() Config {
	given, security := c.Entry(PodSecurity).Settings, c.Security()
	settings := yamldoc.Node{Place: given.Place}
	for _, mode := range Modes {
		for key, text := range map[string]string{mode: security.Levels[mode].Name, mode + "-version": security.Levels[mode].Version} {
			value := yamldoc.String(text, finding.Place{})
			if written := given.Get("defaults", key); written.Text != "" {
				value.Place = written.Place
			}
			settings = settings.With(value, "defaults", key)
		}
	}
	for _, kind := range ExemptionKinds {
		settings = settings.With(SortedSet(given.Get("exemptions", kind).Items), "exemptions", kind)
	}
	return c.With(PodSecurity, Typed(PodSecurity, settings))
}

var evaluator = sync.OnceValue(func() policy.Evaluator {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic("admission: upstream's own checks are valid: " + err.Error())
	}
	return evaluator
})

// Breach is how a pod fails a level. It has no Checks if the pod meets it.
type Breach struct {
	Checks []string
	// Fields says, for each check, what to change in the pod.
	Fields []string
}

// breachOf judges a pod as the API server of a minor does. Minor 0 is the newest.
func breachOf(level psa.LevelVersion, minor int, pod *corev1.PodTemplateSpec) Breach {
	if server := psa.MajorMinorVersion(1, minor); minor != 0 && server.Older(level.Version) {
		level.Version = server // it has no checks newer than itself
	}
	result := policy.AggregateCheckResults(evaluator().EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	return Breach{Checks: result.ForbiddenReasons, Fields: result.ForbiddenDetails}
}

// Violations names the checks of a level that a pod fails.
func Violations(level psa.LevelVersion, minor int, pod *corev1.PodTemplateSpec) []string {
	return breachOf(level, minor, pod).Checks
}

// Strictest is the strictest level that a pod meets.
func Strictest(minor int, pod *corev1.PodTemplateSpec) psa.Level {
	for _, level := range []psa.Level{psa.LevelRestricted, psa.LevelBaseline} {
		if len(Violations(psa.LevelVersion{Level: level, Version: psa.LatestVersion()}, minor, pod)) == 0 {
			return level
		}
	}
	return psa.LevelPrivileged
}

// Judge says how a pod fails a level, unless its runtime class is exempt.
func (s Security) Judge(level psa.LevelVersion, minor int, pod *corev1.PodTemplateSpec) Breach {
	if class := pod.Spec.RuntimeClassName; class != nil && slices.Contains(s.Exempt["runtimeClasses"], *class) {
		return Breach{}
	}
	return breachOf(level, minor, pod)
}

// Refusals names the checks for which a pod is refused in a namespace with these labels.
func (s Security) Refusals(namespace string, labels map[string]string, minor int, pod *corev1.PodTemplateSpec) []string {
	return s.Judge(s.In(namespace, labels).Enforce, minor, pod).Checks
}
