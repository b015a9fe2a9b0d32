package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// Revision is a deployment as `show` prints it. It holds no secret.
type Revision struct {
	Revision deploy.Revision     `json:"revision"`
	Policy   deploy.PolicyDigest `json:"policy"`
	InForce  bool                `json:"inForce"`
	Files    []ShownFile         `json:"files"`
}

// ShownFile is the policy, the block or a rendered file. Note says why its Content is not the file's, or is missing.
type ShownFile struct {
	Name    string `json:"name"`
	Content string `json:"content"`
	Note    string `json:"note,omitempty"`
}

// The names of what is no file of the revision's folder.
const (
	policyName = "steward.yaml"
	blockName  = "block"
)

// Show finds a deployment by the beginning of its revision or of its policy's digest. With no name it is the one in force.
func Show(node observe.Run, name string) (Revision, error) {
	inForce := pending.InForce(node)
	found, err := find(node.State, inForce, name)
	if err != nil {
		return Revision{}, err
	}
	deployment, err := found.Recall(node.FS)
	if err != nil {
		return Revision{}, err
	}
	shown := Revision{Revision: deployment.Revision, Policy: deployment.Policy, InForce: deployment.Is(inForce), Files: []ShownFile{}}
	if deployment.Policy != "" || deployment.Revision != "" {
		shown.Files = append(shown.Files, shownPolicy(node.Machine, deployment))
	}
	if len(deployment.Settings) > 0 {
		shown.Files = append(shown.Files, ShownFile{Name: blockName, Content: shownSettings(deployment.Settings)})
	}
	for _, file := range policy.Sections.PartsOf(deployment).Of(part.File) {
		shown.Files = append(shown.Files, shownFile(node.Machine, file))
	}
	return shown, nil
}

func find(state *store.State, inForce deploy.Deployment, name string) (store.Earlier, error) {
	if name == "" {
		return store.Earlier{Deployment: inForce}, nil
	}
	return plan.Named(state, inForce, name)
}

func shownPolicy(node observe.Machine, deployment deploy.Deployment) ShownFile {
	switch {
	case deployment.Source != nil:
		return ShownFile{Name: policyName, Content: masked(node, string(deployment.Source))}
	case deployment.MaskedSource != nil:
		return ShownFile{Name: policyName, Content: masked(node, string(deployment.MaskedSource))}
	case deployment.Policy == "":
		return ShownFile{Name: policyName, Note: "not known, since the block was found on the disk"}
	}
	return ShownFile{Name: policyName, Note: "not kept, since it had credentials in it"}
}

// ShowPolicy returns the node's policy file without its comments, and with secrets masked.
func ShowPolicy(node *observe.Node) (string, error) {
	switch {
	case node.Policy == nil && node.HasPolicyFile():
		return "", errors.New("it is not valid, so its secrets cannot be told from the rest; the findings name each line")
	case node.Policy == nil:
		return "", errors.New("the node has no policy")
	}
	return masked(node.Machine, string(node.Policy.Source)+string(node.Policy.MaskedSource)), nil // A policy has only one of the two.
}

func shownFile(node observe.Machine, file part.Part) ShownFile {
	name, data := file.File.Name, file.Data
	switch {
	case !file.IsSecret:
		return ShownFile{Name: name, Content: masked(node, string(data))}
	case data == nil:
		return ShownFile{Name: name, Note: "deleted when the revision was left, since it may have had credentials"}
	case file.File.Summary != nil:
		return ShownFile{Name: name, Content: file.File.Summary(data), Note: "summed up, since it may have credentials"}
	}
	return ShownFile{Name: name, Note: "not shown, since it may have credentials"}
}

// masked has the filter learn the text first, since an earlier policy's secrets are in no file that has been read.
func masked(node observe.Machine, text string) string {
	node.Secrets.Learn(text)
	return node.Secrets.Scrub(secret.MaskYAML(text))
}

// Compare returns a diff for each file that differs between two revisions, or that cannot be compared.
func Compare(from, to Revision) []FileChange {
	changes := []FileChange{}
	if from.Revision == to.Revision && from.Policy == to.Policy {
		return changes
	}
	var names []string
	for _, file := range slices.Concat(from.Files, to.Files) {
		if !slices.Contains(names, file.Name) {
			names = append(names, file.Name)
		}
	}
	for _, name := range names {
		before, after := from.file(name), to.file(name)
		oldPath, newPath := from.Revision.Name()+"/"+name, to.Revision.Name()+"/"+name
		diff := unified(oldPath, newPath, before.Content, after.Content)
		if missing := cmp.Or(before.whyMissing(), after.whyMissing()); missing != "" {
			diff = fmt.Sprintf("--- %s\n+++ %s\n(cannot be compared: %s)\n", oldPath, newPath, missing)
		}
		if diff != "" {
			changes = append(changes, FileChange{name, diff})
		}
	}
	return changes
}

func (r Revision) file(name string) ShownFile {
	if i := slices.IndexFunc(r.Files, func(file ShownFile) bool { return file.Name == name }); i >= 0 {
		return r.Files[i]
	}
	return ShownFile{}
}

func (f ShownFile) whyMissing() string {
	if f.Content != "" {
		return ""
	}
	return f.Note
}
