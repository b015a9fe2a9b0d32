package section

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// Renderer is what a section renders from, and collects what it renders to. It writes nothing.
type Renderer struct {
	Node *rke2.Snapshot
	// Base is the API server that the node would have without the steward.
	Base rke2.APIServer
	// Cluster is nil where there is none to ask.
	Cluster *kube.Cluster
	// InForce is the deployment that the node has now, if any.
	InForce deploy.Deployment
	// Given is the whole policy, and PolicyFile its file.
	Given      Given
	PolicyFile string
	Rendering  deploy.Rendering
	Revision   deploy.Revision

	Parts    part.List
	Findings finding.List
	// Copied has the files that the policy names, as they were read.
	Copied map[string][]byte
	// Presets and Widened go into the Deployment, which documents them.
	Presets string
	Widened bool
	// Admission and Registries are those two files with each value at its origin, so that the checks can point there.
	Admission  *admission.Config
	Registries *registries.Config
}

// Flag gives a component a flag.
func (r *Renderer) Flag(component rke2.Program, name, value string, origin finding.Place) {
	r.Parts = append(r.Parts, part.NewFlag(component, name+"="+value, origin))
}

// Key sets a key of RKE2's config. With a key that ends in +, it adds one item to that list.
func (r *Renderer) Key(target rke2.Program, key, value string, origin finding.Place) {
	r.Parts = append(r.Parts, part.Part{Kind: part.Key, Target: target, Origin: origin, Key: key, Value: value})
}

// File adds a file to the revision, and returns its path. A key or a flag must name a path in the revision.
func (r *Renderer) File(file part.Description, data []byte) string {
	return r.add(part.Part{File: file, Data: data})
}

// SecretFile is File for content that may hold credentials, which is deleted once nothing runs the revision.
func (r *Renderer) SecretFile(file part.Description, data []byte) string {
	return r.add(part.Part{File: file, Data: data, IsSecret: true})
}

// Document is File for settings in YAML.
func (r *Renderer) Document(file part.Description, doc yamldoc.Node) string {
	return r.add(part.Part{File: file, Data: block.WithHeader(doc.Bytes()), Document: doc, Origin: doc.Place})
}

func (r *Renderer) add(file part.Part) string {
	file.Kind = part.File
	file.Target = file.File.Target
	r.Parts = append(r.Parts, file)
	return r.Revision.Path(file.File.Name)
}

// Objects adds what belongs in the cluster.
func (r *Renderer) Objects(objects deploy.Objects) {
	r.Parts = append(r.Parts, part.Part{Kind: part.Objects, Target: part.Cluster, Objects: objects})
}

// WhyNoRules says why the API server would enforce no ValidatingAdmissionPolicy, or is "". It goes by the parts that have been rendered.
func (r *Renderer) WhyNoRules() string {
	if !r.Node.Version.Has(rke2.HasAdmissionPolicies) {
		return fmt.Sprintf("ValidatingAdmissionPolicy came with Kubernetes 1.30, and this node has %s", r.Node.Version)
	}
	flags := slices.Concat(r.Base.Flags, r.Parts.Flags(rke2.KubeAPIServer))
	if !flags.Switches().On(admission.ValidatingAdmissionPolicy) {
		return "the admission plugin ValidatingAdmissionPolicy is disabled"
	}
	return ""
}

// Copy reads a file that the policy names. A change of that file then counts as a change of the policy.
func (r *Renderer) Copy(path string) hostfs.File {
	file := r.Node.Files.Read(path)
	r.Copied[path] = file.Data
	return file
}

// CopyForAPIServer is Copy, with a finding if the file cannot be read. what names the file in that finding.
func (r *Renderer) CopyForAPIServer(path yamldoc.Node, what string) (data []byte, isRead bool) {
	file := r.Copy(path.Text)
	if file.Err != nil {
		r.Findings.Add(admission.Unreadable(path.Place, what, file))
	}
	return append([]byte{}, file.Data...), file.Err == nil
}

// Replaces tells that a section's key takes the place of a file of the operator's.
func (r *Renderer) Replaces(place finding.Place, key, path string) {
	r.Findings.Add(finding.OwnSettingReplaced.At(place, "the section %s takes the place of %s, which RKE2's config names", key, path).
		So("Nothing of that file applies, until the section is removed.").Do("copy what you need of it into the policy, and take it out of RKE2's config"))
}
