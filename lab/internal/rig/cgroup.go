package rig

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// cgroup is a path below each hierarchy that systemd tracks processes in.
type cgroup string

func (c cgroup) child(name string) cgroup { return c + "/" + cgroup(name) }

func (c cgroup) dirs() []string {
	const root = "/sys/fs/cgroup"
	var dirs []string
	for _, hierarchy := range []string{root, root + "/systemd", root + "/unified"} {
		if _, err := os.Stat(hierarchy + "/cgroup.procs"); err == nil {
			dirs = append(dirs, filepath.Join(hierarchy, string(c)))
		}
	}
	return dirs
}

// subtree lists the cgroup's folders, parents first.
func (c cgroup) subtree() []string {
	var dirs []string
	for _, dir := range c.dirs() {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil // cgroups come and go during the walk
		})
	}
	return dirs
}

func (c cgroup) processes() []int {
	var pids []int
	for _, dir := range c.subtree() {
		list, _ := os.ReadFile(dir + "/cgroup.procs")
		for field := range strings.FieldsSeq(string(list)) {
			if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// spawn starts a shell script in the cgroup and in new namespaces. It outlives this process.
func (c cgroup) spawn(namespaces uintptr, log *os.File, script string, args ...string) error {
	var enter strings.Builder
	for _, dir := range c.dirs() {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		enter.WriteString("echo $$ >'" + dir + "/cgroup.procs'\n")
	}
	shell := exec.Command("sh", append([]string{"-ec", enter.String() + script, "sh"}, args...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Unshareflags: namespaces}
	shell.Dir = "/"
	if log != nil {
		shell.Stdout, shell.Stderr = log, log
	}
	if err := shell.Start(); err != nil {
		return err
	}
	go func() { _ = shell.Wait() }()
	return nil
}

// destroy kills the cgroup's processes and removes it.
func (c cgroup) destroy() error {
	return Until(context.Background(), time.Minute, func() error {
		for _, pid := range c.processes() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		var errs []error
		for _, dir := range slices.Backward(c.subtree()) {
			errs = append(errs, os.Remove(dir))
		}
		return errors.Join(errs...)
	})
}
