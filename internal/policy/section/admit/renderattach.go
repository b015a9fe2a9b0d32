package admit

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// attach copies a plugin's kubeconfig, and the files that it names, into the revision, and mounts
// them. RKE2 would do neither, and would not restart the API server when one changed.
func (r *renderer) attach(entry admission.Entry) yamldoc.Node {
	path, named := entry.Kubeconfig()
	if !named {
		return entry.Settings
	}
	data, ok := r.CopyForAPIServer(path, entry.Name+"'s kubeconfig")
	if !ok {
		return entry.Settings
	}
	kubeconfig, problems := yamldoc.Parse(path.Text, data)
	r.Findings.Add(problems...)

	prefix, count := strings.ToLower(entry.Name), 0
	copied := admission.MapKubeconfigFiles(kubeconfig.Node, func(key string, path yamldoc.Node) string {
		count++
		data, _ := r.CopyForAPIServer(path, "the kubeconfig's "+key)
		return r.mounted(fmt.Sprintf("%s-%d-%s", prefix, count, strings.ToLower(key)), data)
	})
	data = []byte{}
	if copied.Kind != yamldoc.Null {
		data = copied.Bytes()
	}
	return entry.WithKubeconfig(yamldoc.String(r.mounted(prefix+".kubeconfig", data), path.Place))
}

// mountedDir is the folder of a revision that the API server's pod sees. The rest may hold registry passwords.
const mountedDir = "mounted"

// mounted adds a file that the API server must see, and returns its path.
func (r *renderer) mounted(name string, data []byte) string {
	if r.Rendering == deploy.FileMounts {
		path := r.SecretFile(part.Description{Name: name, Target: rke2.KubeAPIServer}, data)
		r.mounts = append(r.mounts, path+":"+path+":ro")
		return path
	}
	r.mounts = []string{r.folderMount()}
	return r.SecretFile(part.Description{Name: mountedDir + "/" + name, Target: rke2.KubeAPIServer}, data)
}

// folderMount is a folder since older releases of RKE2 cannot mount a single file.
func (r *renderer) folderMount() string {
	dir := r.Revision.Path(mountedDir)
	mount := dir + ":" + dir + ":ro"
	earlier := r.Base.ExtraMounts()
	followsFile := len(earlier) > 0 && earlier[len(earlier)-1].Kind() != corev1.HostPathDirectory
	if followsFile && r.Node.Version.Has(rke2.CarriesMountTypeOver) {
		// RKE2 ignores ro where the type is named, so it is named only where it has to be.
		return mount + ":" + string(corev1.HostPathDirectory)
	}
	return mount
}
