package deploy

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// The fields of a namespace that admission reads: one annotation, and labels with a common prefix.
const (
	SelectorAnnotation = "scheduler.alpha.kubernetes.io/node-selector"
	SecurityPrefix     = "pod-security.kubernetes.io/"
)

// LabelledAnnotation says which levels the steward has labelled a namespace with. The
// API server forgets who owned a label that is removed, and this tells that from a new one.
const LabelledAnnotation = "rke2-steward/pod-security"

// DisplacedAnnotation has the values of others that the steward has replaced in a namespace, for a rollback to give back.
const DisplacedAnnotation = "rke2-steward/displaced"

// LevelLabel is the key of the label that has a mode's level.
func LevelLabel(mode string) string { return SecurityPrefix + mode }

// VersionLabel is the key of the label that has the version of a mode's level.
func VersionLabel(mode string) string { return SecurityPrefix + mode + "-version" }

// Fields are a namespace's Pod Security labels and those annotations, by key.
type Fields map[string]string

// Has reports whether a field is set, if only to nothing.
func (f Fields) Has(key string) bool {
	_, isSet := f[key]
	return isSet
}

// Selector is the annotation, or nil. An empty one is not the same as none.
func (f Fields) Selector() *string {
	if selector, annotated := f[SelectorAnnotation]; annotated {
		return &selector
	}
	return nil
}

// Level is what the labels say of a mode. Its name and its version are each empty if they have no label.
func (f Fields) Level(mode string) admission.Level {
	return admission.Level{Name: f[LevelLabel(mode)], Version: f[VersionLabel(mode)]}
}

// SetLevel sets the labels of a mode that has none yet, and brings the LabelledAnnotation up to date.
func (f Fields) SetLevel(mode string, level admission.Level) {
	f[LevelLabel(mode)] = level.Name
	if level.Version != "" {
		f[VersionLabel(mode)] = level.Version
	}
	f[LabelledAnnotation] = f.levelsInWords()
}

// RecordedLevel is what the LabelledAnnotation says of a mode, or else the zero Level.
func (f Fields) RecordedLevel(mode string) admission.Level {
	for word := range strings.SplitSeq(f[LabelledAnnotation], ",") {
		modeOfWord, level, hasMode := strings.Cut(word, "=")
		if !hasMode {
			modeOfWord, level = admission.Enforce, word
		}
		if modeOfWord == mode {
			name, version, _ := strings.Cut(level, ":")
			return admission.Level{Name: name, Version: version}
		}
	}
	return admission.Level{}
}

// levelsInWords gives the enforced level without its mode, as the first release wrote it.
func (f Fields) levelsInWords() string {
	var words []string
	for _, mode := range admission.Modes {
		switch level := f.Level(mode); {
		case level.Name == "":
		case mode == admission.Enforce:
			words = append(words, level.AsWritten())
		default:
			words = append(words, mode+"="+level.AsWritten())
		}
	}
	return strings.Join(words, ",")
}
