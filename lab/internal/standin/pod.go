package standin

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

type podSpec struct {
	name, image           string
	args                  []string
	probe                 *corev1.ProbeHandler
	privileged            bool
	dirs, files, unhashed []string
	extraMounts, extraEnv []string
	// credentials are files that the pod reads through one of its dirs, and that are in its hash all the same.
	credentials []string
}

func (n *node) manifestPath(name string) string { return n.data("agent/pod-manifests", name+".yaml") }

func (n *node) writePod(spec podSpec) error {
	files := append(slices.Clone(spec.files), namedFiles(spec.args, spec.unhashed)...)
	hash := sha256.New()
	for _, file := range slices.Concat(files, spec.credentials) {
		content, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		hash.Write(content)
	}
	container := corev1.Container{
		Name: spec.name, Image: spec.image, ImagePullPolicy: corev1.PullIfNotPresent,
		Command: []string{spec.name}, Args: spec.args,
		Env: []corev1.EnvVar{{Name: "FILE_HASH", Value: fmt.Sprintf("%x", hash.Sum(nil))}},
	}
	for _, pair := range spec.extraEnv {
		if name, value, ok := strings.Cut(pair, "="); ok {
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: value})
		}
	}
	if spec.privileged {
		container.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	}
	if spec.probe != nil {
		handler := *spec.probe
		container.StartupProbe = &corev1.Probe{ProbeHandler: handler, InitialDelaySeconds: 10, PeriodSeconds: 10, FailureThreshold: 24, TimeoutSeconds: 15}
		container.LivenessProbe = &corev1.Probe{ProbeHandler: handler, InitialDelaySeconds: 10, PeriodSeconds: 10, FailureThreshold: 8, TimeoutSeconds: 15}
	}
	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: spec.name, Namespace: "kube-system", Labels: map[string]string{"component": spec.name, "tier": "control-plane"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{container}, HostNetwork: true, PriorityClassName: "system-cluster-critical"},
	}
	for i, dir := range spec.dirs {
		mount(pod, fmt.Sprint("dir", i), dir, dir, corev1.HostPathDirectoryOrCreate, false)
	}
	for i, file := range files {
		mount(pod, fmt.Sprint("file", i), file, file, corev1.HostPathFile, true)
	}
	n.mountExtras(pod, spec.extraMounts)
	pod.UID = types.UID(fmt.Sprintf("%x", md5.Sum([]byte(pod.String()+n.manifestPath(spec.name)))))

	manifest, err := yaml.Marshal(pod)
	if err != nil {
		return err
	}
	present, _ := os.ReadFile(n.manifestPath(spec.name))
	if string(present) == string(manifest) {
		return nil
	}
	mode := os.FileMode(0o644)
	if n.flags.last("profile", "") != "" {
		mode = 0o600
	}
	return writeFile(n.manifestPath(spec.name), string(manifest), mode)
}

// namedFiles are the arguments' values that happen to be absolute paths of existing files.
func namedFiles(args, except []string) []string {
	var files []string
	for _, arg := range args {
		_, value, _ := strings.Cut(arg, "=")
		if info, err := os.Stat(value); err == nil && filepath.IsAbs(value) && !info.IsDir() && !slices.Contains(except, value) {
			files = append(files, value)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func (r release) mountExtras(pod *corev1.Pod, entries []string) {
	var kind corev1.HostPathType // outlives an entry on the releases that forget to reset it
	for i, entry := range entries {
		if r.resetsMountType() {
			kind = corev1.HostPathUnset
		}
		fields := strings.Split(entry, ":")
		readOnly := len(fields) == 3 && strings.EqualFold(fields[2], "ro")
		switch {
		case len(fields) == 2, readOnly, len(fields) == 3 && strings.EqualFold(fields[2], "rw"):
		case len(fields) == 4 && r.detectsMountTypes():
			kind = corev1.HostPathType(fields[3])
		default:
			log.Printf("Extra mount for pod %s %s was not valid", pod.Name, entry)
			continue
		}
		if kind == corev1.HostPathUnset {
			kind = r.mountTypeOf(fields[0])
		}
		mount(pod, fmt.Sprint("extra-mount-", i), fields[0], fields[1], kind, readOnly)
	}
}

func (r release) mountTypeOf(path string) corev1.HostPathType {
	info, err := os.Stat(path)
	switch {
	case err != nil || !r.detectsMountTypes():
		return corev1.HostPathDirectoryOrCreate
	case info.IsDir():
		return corev1.HostPathDirectory
	case info.Mode().Type() == os.ModeSocket:
		return corev1.HostPathSocket
	}
	return corev1.HostPathFile
}

func mount(pod *corev1.Pod, name, source, target string, kind corev1.HostPathType, readOnly bool) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
		Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: source, Type: &kind}},
	})
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: target, ReadOnly: readOnly})
}
