package check

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// configFile describes a kind of file that a component decodes into one of its types.
type configFile struct {
	component rke2.Program
	kind      string
	group     string
	// versions are the versions of the group, the best first, each with the minors that have it.
	versions []apiVersion
	schema   func() yamldoc.Schema
	// isLenient is set if the component starts in spite of an unknown field.
	isLenient bool
}

// apiVersion is in Kubernetes from the minor first on. If gone is not 0, it is the first minor without it.
type apiVersion struct {
	name        string
	first, gone int
}

func (f configFile) versionsIn(minor int) []string {
	var versions []string
	for _, version := range f.versions {
		isServed := minor >= version.first && (version.gone == 0 || minor < version.gone)
		if isServed || minor == 0 {
			versions = append(versions, f.group+"/"+version.name)
		}
	}
	return versions
}

// decode judges a file's syntax, header and shape. It reports whether the content is fit to be judged further.
func (c *checker) decode(expected configFile, file hostfs.File) (yamldoc.Node, bool) {
	if file.Err != nil {
		return yamldoc.Node{}, false // the flag that names it has a finding
	}
	effect, name := wouldExit(rke2.ComponentNamed(expected.component)), filepath.Base(file.Path)
	doc, problems := yamldoc.Parse(file.Path, file.Data)
	if problems != nil {
		c.found.Add(problems[0].So("%s", effect))
		return doc.Node, false
	}
	if !c.header(expected, doc.Node, effect) {
		return doc.Node, false
	}
	isFit := true
	// A newer release, or an older version of the file, may have fields that the steward's types lack.
	mayKnowMore := c.Node.Version.Minor > rke2.NewestMinor || strings.HasPrefix(doc.Get("apiVersion").Text, "kubescheduler.config.k8s.io/v1beta")
	for _, mistake := range expected.schema().Check(doc.Node, name) {
		if mistake.Code != finding.WrongType && (expected.isLenient || mayKnowMore) {
			c.found.Add(mistake.As(finding.Warning).So("The file does not mean what it says."))
			continue
		}
		c.found.Add(mistake.So("%s", effect))
		isFit = false
	}
	return doc.Node, isFit
}

func (c *checker) header(expected configFile, doc yamldoc.Node, effect string) bool {
	name, version := filepath.Base(doc.File), doc.Get("apiVersion")
	versions := expected.versionsIn(c.Node.Version.Minor)
	switch {
	case len(versions) == 0: // the release lacks the flag too, which has a finding
	case version.Text == "" || doc.Get("kind").Text != expected.kind:
		c.found.Add(finding.InvalidValue.At(doc.Get("kind").Place, "%s does not say that its kind is %s", name, expected.kind).So("%s", effect).
			Do("begin it with apiVersion: %s and kind: %s", versions[0], expected.kind))
	case !slices.Contains(versions, version.Text):
		shown := rke2.MaskValue(version.Text)
		c.found.Add(finding.InvalidValue.At(version.Place, "%s has apiVersion %s, which this release does not read", name, shown).So("%s", effect).
			Do("%s", replace(strconv.Quote(shown), strconv.Quote(versions[0]))))
	default:
		return true
	}
	return false
}
