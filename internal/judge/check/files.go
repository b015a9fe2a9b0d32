package check

import (
	"path/filepath"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// needsItsFile reports whether a flag names a file whose absence is a finding.
// It leaves out a component's config file, which has checks of its own, and the files that are left to the rehearsal.
func needsItsFile(flag rke2.Flag) bool {
	isLeftToRehearsal := strings.HasSuffix(flag.Name, "kubeconfig") || flag.Name == "image-credential-provider-config"
	return flag.FileKind() != rke2.NoFile && flag.Name != "config" && !isLeftToRehearsal
}

// flagFiles finds files that a flag names and the API server will not find.
func (c *checker) flagFiles() {
	for _, flag := range c.server.Flags {
		what := "the file of " + flag.Name
		switch {
		case !needsItsFile(flag) || flag.Value == "" || c.server.Creates(flag.Value):
		case rke2.KubeAPIServer.TakesOneValue(flag.Name) && flag != c.server.Flags.Last(flag.Name):
		case !filepath.IsAbs(flag.Value):
			c.found.Add(finding.FileNotMounted.At(flag.Place, "%s, %s, is not an absolute path", what, flag.Value).
				So("RKE2 would not mount it, and the API server would exit at start.").Do("write the whole path"))
		case flag.Name == rke2.FlagAdmissionFile: // loadAdmission has read it
		case strings.HasSuffix(flag.Name, "-webhook-config-file"):
			c.kubeconfig(flag.Value, flag.Place, what)
		default:
			c.visible(flag.Value, flag.Place, what)
		}
	}
}

// visible reports whether a file exists and the pod sees it, and adds a finding if not.
func (c *checker) visible(path string, place finding.Place, what string) bool {
	host, seen := c.server.Sees(path)
	file := c.Node.Files.Stat(host)
	generated := c.config.IsServerCredential(host)
	switch {
	case file.Missing() && generated && !c.Node.Files.Exists(filepath.Dir(host)): // RKE2 has yet to make it
	case file.Err != nil:
		c.found.Add(admission.Unreadable(place, what, file))
	case file.Mode.IsDir():
		c.found.Add(finding.FileMissing.At(place, "%s, %s, is a folder", what, path).So(apiServerExits).Do("name a file"))
	case !seen:
		c.found.Add(finding.FileNotMounted.At(place, "%s, %s, is not visible inside the API server's pod", what, path).
			So("RKE2 mounts only files that a flag names, so the API server would exit at start.").
			Do("put it in a folder of its own and add FOLDER:FOLDER:ro to %s, or move the settings into the policy", rke2.KeyAPIServerMount))
	default:
		return true
	}
	return false
}

func (c *checker) kubeconfig(path string, place finding.Place, what string) {
	if !c.visible(path, place, what) {
		return
	}
	doc, problems := yamldoc.Parse(path, c.server.Read(path).Data)
	c.found.Add(problems...)
	admission.MapKubeconfigFiles(doc.Node, func(key string, named yamldoc.Node) string {
		c.visible(named.Text, named.Place, "the kubeconfig's "+key)
		return named.Text
	})
}
