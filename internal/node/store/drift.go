package store

// Drift is what the steward remembers of the files that RKE2 generates.
type Drift struct {
	// Originals are the static pod manifests as RKE2 wrote them, by path.
	Originals map[string]Original `json:"originals,omitempty"`
	// Edits are the hand edits that were seen and are not in the policy yet, even if RKE2 has wiped them since.
	Edits []HandEdit `json:"edits,omitempty"`
	// Saved has, for each edited file, a digest of the version of which a copy was last saved.
	Saved map[string]string `json:"saved,omitempty"`
}

// Original is one manifest.
type Original struct {
	Data []byte `json:"data"`
	// Found is the invocation of RKE2 during which the steward first came upon the file, which may have been edited by then.
	Found string `json:"found,omitempty"`
}

// EditKind is what a hand edit does.
type EditKind string

// The kinds of hand edit. A policy can say all but the last.
const (
	EnablesPlugin  EditKind = "enable"
	DisablesPlugin EditKind = "disable"
	SetsFlag       EditKind = "flag"
	SetsLevel      EditKind = "level"    // Name is the mode
	Exempts        EditKind = "exempt"   // Name is the kind of exemption
	Unexempts      EditKind = "unexempt" // a namespace
	SetsSelector   EditKind = "selector" // Name is a namespace, or the key of the default
	Configures     EditKind = "settings" // Value is YAML
	SetsKey        EditKind = "key"      // Name is a key of RKE2's, and Value its value or one item of its list
	OtherEdit      EditKind = "other"
)

// HandEdit is one change that someone made to a file that RKE2 generates.
type HandEdit struct {
	File  string   `json:"file"`
	Line  int      `json:"line,omitempty"`
	Kind  EditKind `json:"kind"`
	Name  string   `json:"name"`
	Value string   `json:"value,omitempty"`
	// What says it in words, with no secret. Instead is the lasting way, for what a policy cannot say.
	What    string `json:"what"`
	Instead string `json:"instead,omitempty"`
	// Invocation is that of RKE2 when the edit was last seen.
	Invocation string `json:"invocation,omitempty"`
}

// Same reports whether two edits are of one setting.
func (e HandEdit) Same(other HandEdit) bool {
	isNamedInFull := e.Kind != Exempts && e.Kind != OtherEdit && e.Kind != SetsKey
	return e.Kind == other.Kind && e.Name == other.Name && (isNamedInFull || e.Value == other.Value && e.File == other.File)
}
