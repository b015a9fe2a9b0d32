package render

import (
	"fmt"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
)

// attach copies a plugin's kubeconfig, and the files that it names, into the revision, and mounts
// them. RKE2 would do neither, and would not restart the API server when one changed.
func (r *renderer) attach(entry admission.Entry) yamldoc.Node {
	path, named := entry.Kubeconfig()
	if !named {
		return entry.Settings
	}
	data, ok := r.read(path, entry.Name+"'s kubeconfig")
	if !ok {
		return entry.Settings
	}
	kubeconfig, problems := yamldoc.Parse(path.Text, data)
	r.Findings.Add(problems...)

	prefix, count := strings.ToLower(entry.Name), 0
	copied := admission.MapKubeconfigFiles(kubeconfig.Node, func(key string, path yamldoc.Node) string {
		count++
		data, _ := r.read(path, "the kubeconfig's "+key)
		return r.mounted(fmt.Sprintf("%s-%d-%s", prefix, count, strings.ToLower(key)), data)
	})
	if data = []byte{}; copied.Kind != yamldoc.Null {
		data = copied.Bytes()
	}
	return entry.WithKubeconfig(yamldoc.String(r.mounted(prefix+".kubeconfig", data), path.Place))
}

// read returns a file that the policy names.
func (r *renderer) read(path yamldoc.Node, what string) ([]byte, bool) {
	file := r.node.Files.Read(path.Text)
	if file.Err != nil {
		r.Findings.Add(admission.Unreadable(path.Place, what, file))
	}
	r.attached[path.Text] = file.Data
	return append([]byte{}, file.Data...), file.Err == nil
}

func (r *renderer) mounted(name string, data []byte) string {
	path := r.secretFile(name, data)
	r.mounts = append(r.mounts, path+":"+path+":ro")
	return path
}
