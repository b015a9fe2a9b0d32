package rig

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// parts are what nodes are made of, as paths on the host.
type parts struct{ base, bundle, standIn, deb string }

// nodePackages are what a node is made of, and then the tools that tests run on one.
const nodePackages = "systemd,systemd-sysv,dbus,containerd,runc,containernetworking-plugins,iproute2,etcd-server,etcd-client,busybox-static," +
	"curl,procps,docker-registry,ansible-core,python3-apt,openssh-server,prometheus,rpm,rpmlint,lintian"

func (l Lab) prepare(ctx context.Context, options Options) (parts, error) {
	var p parts
	release, err := releaseOf(options.Kubernetes)
	if err != nil {
		return p, err
	}
	if p.base, err = l.baseTree(ctx); err != nil {
		return p, err
	}
	version := "v" + release + "+rke2r1"
	if p.bundle, err = l.bundle(ctx, p.base, options.Kubernetes, version); err != nil {
		return p, err
	}

	l.say("building the stand-in and the package")
	module, err := ModuleDir(ctx)
	if err != nil {
		return p, err
	}
	p.standIn = l.dir("rke2")
	err = builtOnce(ctx, module, "rke2-"+version, p.standIn, func(path string) error {
		build := exec.CommandContext(ctx, "go", "build", "-C", module, "-trimpath", "-ldflags=-s -X main.version="+version, "-o", path, "./lab/rke2")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		_, err := output(build)
		return err
	})
	if err != nil || options.NoSteward {
		return p, err
	}
	p.deb = l.dir("rke2-steward.deb")
	return p, builtOnce(ctx, module, "rke2-steward.deb", p.deb, func(path string) error {
		return Building(func() error { return run(ctx, "make", "-C", module, "deb", "DEB="+path) })
	})
}

// built has the files that this process has built, by path.
var built sync.Map

// builtOnce copies a file of the checkout's bin/lab to a lab. The first lab of this process to need it builds it.
func builtOnce(ctx context.Context, module, name, target string, build func(path string) error) error {
	path := filepath.Join(module, "bin/lab", name)
	return exclusively("build-"+name, func() error {
		if _, isDone := built.Load(path); !isDone {
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			if err := build(path); err != nil {
				return err
			}
			built.Store(path, true)
		}
		return run(ctx, "install", "-D", path, target)
	})
}

// Building runs one make at a time, since they share the checkout's bin/ and the build tools.
func Building(do func() error) error { return exclusively("make", do) }

// ModuleDir is the root of the checkout that the lab runs from.
func ModuleDir(ctx context.Context) (string, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(goMod))), err
}

func (l Lab) installHostPackages(ctx context.Context) error {
	var missing []string
	for name, sign := range map[string]string{
		"mmdebstrap": "/usr/bin/mmdebstrap", "systemd-container": "/usr/bin/systemd-nspawn", "iproute2": "/bin/ip",
		"debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
	} {
		if _, err := os.Stat(sign); err != nil {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	l.say("installing %s", strings.Join(missing, ", "))
	// One unreachable source fails the update, and says nothing about the packages we need.
	updateErr := run(ctx, "apt-get", "update")
	install := append([]string{"DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "--no-install-recommends"}, missing...)
	if err := run(ctx, "env", install...); err != nil {
		return errors.Join(updateErr, err)
	}
	return nil
}

func (l Lab) baseTree(ctx context.Context) (string, error) {
	if err := exclusively("host", func() error { return l.installHostPackages(ctx) }); err != nil {
		return "", err
	}
	digest := sha256.Sum256([]byte(nodePackages))
	return cached(fmt.Sprintf("debian-%x", digest[:4]), func(dir string) error {
		l.say("building a Debian tree for the nodes")
		return run(ctx, "unshare", "--mount", "mmdebstrap", "--variant=essential", "--include="+nodePackages,
			"--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
			`--customize-hook=chroot "$1" systemctl disable etcd containerd docker-registry prometheus ssh`,
			`--customize-hook=: >"$1/etc/machine-id"`,
			"bookworm", dir, "http://deb.debian.org/debian")
	})
}

// bundle holds what a real rke2 would unpack or pull: the node's binaries and the pods' images.
// The number in its name goes up when its content changes, since it is cached.
func (l Lab) bundle(ctx context.Context, base, minor, version string) (string, error) {
	binaries, err := l.Kubernetes(ctx, minor)
	if err != nil {
		return "", err
	}
	etcd := base + "/usr/bin"
	programs := []string{binaries + "/kubelet", binaries + "/kubectl"}
	if isBuilt(minor) {
		if etcd, err = l.newEtcd(ctx); err != nil {
			return "", err
		}
		containerd, err := l.newContainerd(ctx)
		if err != nil {
			return "", err
		}
		programs = append(programs, containerd+"/containerd", containerd+"/containerd-shim-runc-v2", containerd+"/ctr")
	}
	return cached("bundle-3-"+version+"-"+filepath.Base(base), func(dir string) error {
		l.say("building the images")
		if err := os.MkdirAll(dir+"/bin", 0o755); err != nil {
			return err
		}
		if err := run(ctx, "cp", append([]string{"-L", "-t", dir + "/bin"}, programs...)...); err != nil {
			return err
		}
		controlPlane := image{name: standin.KubernetesImage(version), programs: []string{base + "/bin/busybox"}, scripts: idleIPTables()}
		for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubectl"} {
			controlPlane.programs = append(controlPlane.programs, filepath.Join(binaries, name))
		}
		err := writeImages(dir+"/images.tar", base, controlPlane,
			image{name: standin.EtcdImage, programs: []string{etcd + "/etcd"}},
			image{
				name: standin.PauseImage, programs: []string{base + "/bin/busybox"},
				entrypoint: []string{"busybox", "sh", "-c", "trap exit TERM; busybox sleep 2147483647 & wait"},
			})
		if err != nil {
			return err
		}
		return unpackImages(ctx, base, dir)
	})
}
