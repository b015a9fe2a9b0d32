package rehearse

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// sandbox lays out in dir what the trial needs.
func (t trial) sandbox(name, dir string) (systemd.Sandbox, error) {
	// systemd reaches the open file through this process.
	program := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), t.program.Fd())
	sandbox := systemd.Sandbox{
		Name: name + ".service", Program: program, Args: t.flags.Args(), Env: t.env,
		Root: dir + "/root", Output: dir + "/output", Limit: limit + 5*time.Second,
	}
	if err := os.MkdirAll(sandbox.Root, 0o700); err != nil {
		return sandbox, fmt.Errorf("cannot create %s: %w", dir, hostfs.Cause(err))
	}
	var err error
	if sandbox.Binds, err = t.binds(dir); err != nil {
		return sandbox, fmt.Errorf("cannot write in %s: %w", scratchDir, hostfs.Cause(err))
	}
	if selinuxEnforces() {
		sandbox.Program = "/" + string(t.name)
		if err := copyLabelled(program, sandbox.Root+sandbox.Program); err != nil {
			return sandbox, fmt.Errorf("cannot put a labelled copy of it in %s: %w", scratchDir, hostfs.Cause(err))
		}
	}
	return sandbox, nil
}

// binds are the trial's mounts and files. What is not on the disk as the component would see it comes from a copy in dir.
func (t trial) binds(dir string) ([]systemd.Bind, error) {
	// RKE2's own binaries are static, but another build may need the host's loader.
	binds := []systemd.Bind{{From: "/lib", To: "/lib"}, {From: "/lib64", To: "/lib64"}}
	var errs []error
	nextCopy := func() string { return filepath.Join(dir, fmt.Sprint("mount", len(binds))) }
	for _, mount := range t.mounts {
		bind := systemd.Bind{From: mount.Host, To: mount.Pod}
		switch data, isPlanned := t.tree.Planned(mount.Host); {
		case isPlanned:
			bind.From = nextCopy()
			errs = append(errs, os.WriteFile(bind.From, data, 0o600))
		case hostfs.Within(mount.Host, deploy.RevisionsDir) && mount.Kind() == corev1.HostPathDirectory:
			bind.From = nextCopy()
			errs = append(errs, copyFolder(t.tree, mount.Host, bind.From))
		}
		binds = append(binds, bind)
	}
	for path, data := range t.files {
		bind := systemd.Bind{From: nextCopy(), To: path}
		errs = append(errs, os.WriteFile(bind.From, data, 0o600))
		binds = append(binds, bind)
	}
	var safe []systemd.Bind
	for _, bind := range binds {
		safe = append(safe, unfolded(bind, binds)...)
	}
	return safe, errors.Join(errs...)
}

// unfolded replaces the bind of a folder by binds of its entries, if another bind goes where the folder has nothing yet.
// systemd would otherwise create that mount point in the node's own folder, as when an operator mounts /etc/rancher/rke2.
func unfolded(bind systemd.Bind, all []systemd.Bind) []systemd.Bind {
	lacksMountPoint := slices.ContainsFunc(all, func(other systemd.Bind) bool {
		below, isBelow := strings.CutPrefix(other.To, filepath.Clean(bind.To)+"/")
		_, err := os.Stat(filepath.Join(bind.From, below))
		return isBelow && err != nil
	})
	if !lacksMountPoint {
		return []systemd.Bind{bind}
	}
	var parts []systemd.Bind
	entries, _ := os.ReadDir(bind.From)
	for _, entry := range entries {
		part := systemd.Bind{From: filepath.Join(bind.From, entry.Name()), To: filepath.Join(bind.To, entry.Name())}
		if !slices.ContainsFunc(all, func(other systemd.Bind) bool { return other.To == part.To }) {
			parts = append(parts, unfolded(part, all)...)
		}
	}
	return parts
}

// copyFolder writes a folder of a revision as it would be, since its files are not on the disk before the commit.
func copyFolder(files *hostfs.View, from, to string) error {
	errs := []error{os.Mkdir(to, 0o700)}
	entries, _ := files.List(from)
	for _, entry := range entries {
		errs = append(errs, os.WriteFile(filepath.Join(to, entry.Name), files.Read(filepath.Join(from, entry.Name)).Data, 0o600))
	}
	return errors.Join(errs...)
}

func selinuxEnforces() bool {
	mode, _ := os.ReadFile("/sys/fs/selinux/enforce")
	return strings.TrimSpace(string(mode)) == "1"
}

// copyLabelled copies a container's program to where SELinux lets systemd run it. The policy has no rule for systemd to
// execute a container's file, and runs a file of type bin_t as an unconfined service, under NoNewPrivileges too.
func copyLabelled(from, to string) error {
	const label = "system_u:object_r:bin_t:s0"
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	if err := errors.Join(err, copied.Close()); err != nil {
		return err
	}
	return unix.Setxattr(to, "security.selinux", []byte(label), 0)
}
