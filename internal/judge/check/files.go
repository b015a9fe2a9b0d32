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

// mountForm finds an extra mount that RKE2 skips, or that makes its pod invalid.
func (c *checker) mountForm(key string, item rke2.Value) {
	mount, ok := c.Node.Version.ParseMount(item)
	isCreated := c.Node.Role.HasAPIServer() && c.server.Creates(mount.Host)
	looksLikeFile := filepath.Ext(mount.Host) != "" && !strings.HasSuffix(mount.Host, ".d")
	switch shown := rke2.Mask(key, item.Text); {
	case !ok:
		c.found.Add(finding.MountInvalid.At(item.Place, "%q is not a mount that this release of RKE2 takes", shown).So("RKE2 logs it and goes on without it.").
			Do("write HOST:POD or HOST:POD:ro"))
	case !filepath.IsAbs(mount.Host) || mount.Pod == "":
		c.found.Add(finding.MountInvalid.At(item.Place, "%q needs two absolute paths", shown).As(finding.Error).
			So("The pod would not start.").Do("write /HOST:/POD"))
	case looksLikeFile && !isCreated && !c.Node.Files.Exists(mount.Host):
		c.found.Add(finding.FileMissing.At(item.Place, "the source of a mount, %s, does not exist", mount.Host).As(finding.Warning).
			ForLackOf(mount.Host).So("RKE2 would create a folder of that name.").Do("put the file there before RKE2 starts"))
	}
}

// mounts finds paths that are mounted twice in the API server's pod.
func (c *checker) mounts() {
	first := map[string]rke2.Mount{}
	for _, mount := range c.server.Mounts {
		earlier, mounted := first[mount.Pod]
		if !mounted {
			first[mount.Pod] = mount
		} else if mount.File != "" {
			by := "by RKE2 itself"
			if earlier.File != "" {
				by = "at " + earlier.Place.String()
			}
			c.found.Add(finding.MountedTwice.At(mount.Place, "%s is mounted here, and also %s", mount.Pod, by).
				So("The kubelet refuses such a pod, so the API server would not start.").Do("remove this item"))
		}
	}
}

// mountTypes finds extra mounts that the release gives a type that their source does not have.
func (c *checker) mountTypes() {
	version := c.Node.Version
	for _, mount := range c.server.MistypedMounts() {
		cause, fix := "the item says so", "take the fourth field out, or correct it"
		switch {
		case !version.Has(rke2.TypesMounts):
			cause = "RKE2 " + version.String() + " takes every extra mount for a folder"
			fix = "put it in a folder of its own, and mount that"
		case version.Has(rke2.CarriesMountTypeOver):
			cause = "RKE2 " + version.String() + " gives a mount that names no type the type of the one before it"
			fix = "mount only folders, or name each mount's type, as in HOST:POD:rw:File"
		}
		c.found.Add(finding.MountWrongType.At(mount.Place, "%s would be mounted as a %s, which it is not: %s", mount.Host, mount.Kind(), cause).
			So("The kubelet would not start the API server's pod, and would say why only in its own log.").Do("%s", fix))
	}
}
