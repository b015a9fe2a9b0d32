package rig

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// DefaultKubernetes is the minor that a lab runs unless told otherwise.
const DefaultKubernetes = "1.34"

// releases pins a patch release for each minor that the lab can run.
var releases = map[string]string{
	"1.25": "1.25.3", "1.29": "1.29.4", "1.30": "1.30.3", "1.31": "1.31.4", "1.32": "1.32.3", "1.33": "1.33.4", "1.34": "1.34.3",
	"1.35": "1.35.4", "1.36": "1.36.3", "1.37": "1.37.2",
}

// firstBuilt is the first minor that the lab builds from source, which takes minutes. From it on, nodes also have
// etcd 3.6 and containerd 2, as RKE2's do.
const firstBuilt = "1.35"

// isBuilt takes a minor or a release. All have two digits after the first dot, so they compare as text.
func isBuilt(release string) bool { return release >= firstBuilt }

var kubernetesPrograms = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl"}

// Minors lists the Kubernetes minors that the lab can install, oldest first.
func Minors() []string { return slices.Sorted(maps.Keys(releases)) }

func releaseOf(minor string) (string, error) {
	release, known := releases[minor]
	if !known {
		return "", fmt.Errorf("no Kubernetes %q; choose one of %s", minor, strings.Join(Minors(), ", "))
	}
	return release, nil
}

// Kubernetes returns a folder with the binaries of a minor, and fetches them the first time.
func (l Lab) Kubernetes(ctx context.Context, minor string) (string, error) {
	release, err := releaseOf(minor)
	if err != nil {
		return "", err
	}
	return l.KubernetesRelease(ctx, release)
}

// KubernetesRelease is Kubernetes for an exact release, such as 1.24.3.
func (l Lab) KubernetesRelease(ctx context.Context, release string) (string, error) {
	dir, err := cached("kubernetes-"+release, func(dir string) error {
		if isBuilt(release) {
			l.say("building Kubernetes %s, which takes some minutes", release)
			return buildKubernetes(ctx, release, dir)
		}
		l.say("fetching Kubernetes %s", release)
		if _, err := exec.LookPath("micromamba"); err == nil {
			return run(ctx, "micromamba", "create", "-y", "-p", dir, "-c", "conda-forge", "kubernetes-server="+release, "kubernetes-client="+release)
		}
		for _, name := range kubernetesPrograms {
			url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/linux/%s/%s", release, runtime.GOARCH, name)
			if err := download(ctx, url, filepath.Join(dir, "bin", name)); err != nil {
				return err
			}
		}
		return nil
	})
	return filepath.Join(dir, "bin"), err
}

// download saves a program, provided that it has the checksum published beside it.
func download(ctx context.Context, url, path string) error {
	published, err := get(ctx, url+".sha256")
	if err != nil {
		return err
	}
	program, err := get(ctx, url)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(program)
	if want, _, _ := strings.Cut(strings.TrimSpace(string(published)), " "); hex.EncodeToString(sum[:]) != want {
		return fmt.Errorf("%s: checksum is %x, but %s is published", url, sum, want)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, program, 0o755)
}

func get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	return io.ReadAll(response.Body)
}
