package finding

// Subject is the one thing that a finding is about. Logic goes by it, and never by a finding's words.
type Subject struct {
	Kind SubjectKind
	Name string
	// Program is set for a flag.
	Program string
}

// SubjectKind says what the Name of a Subject is.
type SubjectKind int

// The kinds. A finding need not have a subject.
const (
	NoSubject SubjectKind = iota
	OfFlag
	OfPlugin
	// OfLevel is the default level of a mode of Pod Security.
	OfLevel
	OfNamespace
	// OfSelector is a node selector, as label=value. With no Name it is the cluster's default selector.
	OfSelector
	// OfSection is all that the policy has under a key.
	OfSection
	// OfTwin is what a twin has shown of the node's whole config. It has no Name.
	OfTwin
	// OfRule is one of admission.policies.
	OfRule
	// OfPendingKey is a key of RKE2's config with an edit that RKE2 has not loaded.
	OfPendingKey
	// OfOtherEdit is a hand edit that no policy can say. It has no Name.
	OfOtherEdit
)

// Named returns the subject of this kind that has a name.
func (k SubjectKind) Named(name string) Subject { return Subject{Kind: k, Name: name} }

// FlagOf returns the subject that is a program's flag.
func FlagOf[Program ~string](program Program, name string) Subject {
	return Subject{Kind: OfFlag, Name: name, Program: string(program)}
}
