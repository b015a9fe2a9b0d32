// Package rehearse starts the node's own kube-apiserver binary with the flags
// that a change would give it, while the live server goes on serving. The
// binary sets up admission before it needs etcd, so it can judge a config alone.
package rehearse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/store"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// The results of a rehearsal.
const (
	Passed      = "passed"
	Failed      = "failed"
	Unavailable = "unavailable"
)

const (
	scratchDir = "/run/rke2-steward"
	// limit is ten times what a busy node takes. A PodNodeSelector file can make the server hang for ever.
	limit        = 30 * time.Second
	pollInterval = 100 * time.Millisecond
)

var admissionLoaded = regexp.MustCompile(`Loaded \d+ validating admission controller`)

// Run rehearses the config of after. loaded is the node as the running API server was made of it.
func Run(ctx context.Context, after, loaded *rke2.Snapshot) store.Rehearsal {
	unavailable := func(format string, args ...any) store.Rehearsal {
		return store.Rehearsal{Result: Unavailable, Detail: after.Config.Redact(fmt.Sprintf(format, args...))}
	}
	process, running := after.Manifest.Process()
	if !running {
		return unavailable("no kube-apiserver runs here to take the binary from")
	} else if after.Version.Differs(after.Manifest.Version) {
		return unavailable("the binary that runs is of %s, not of %s", after.Manifest.Version, after.Version)
	}
	refusal, err := try(ctx, process, after, loaded.Config)
	if err != nil {
		return unavailable("%v", err)
	} else if refusal == "" {
		return store.Rehearsal{Result: Passed, Detail: fmt.Sprintf("kube-apiserver %s accepts the new flags", after.Manifest.Version)}
	}
	// What is live must pass, or the fault is the rehearsal's.
	if liveRefusal, err := try(ctx, process, loaded, loaded.Config); err != nil {
		return unavailable("%v", err)
	} else if liveRefusal != "" {
		return unavailable("the flags that are live fail it too: %s", liveRefusal)
	}
	return store.Rehearsal{Result: Failed, Detail: after.Config.Redact(refusal)}
}

// try returns the server's reason for not starting, or "". Its error is for what kept us from asking.
func try(ctx context.Context, process rke2.Process, node *rke2.Snapshot, loaded rke2.Config) (refusal string, err error) {
	name := "rke2-steward-rehearsal-" + strings.ToLower(rand.Text()[:8])
	dir := filepath.Join(scratchDir, name)
	sweep()
	if err := os.MkdirAll(dir+"/root", 0o700); err != nil {
		return "", fmt.Errorf("cannot create %s: %w", dir, hostfs.Cause(err))
	}
	defer os.RemoveAll(dir)

	server := node.WholeAPIServer(node.Config, loaded)
	sandbox := systemd.Sandbox{
		Name: name + ".service", Program: fmt.Sprintf("/proc/%d/exe", process.PID), Args: isolated(server.Flags).Args(),
		Env: environment(node.Config), Root: dir + "/root", Output: dir + "/output", Limit: limit + 5*time.Second,
	}
	if sandbox.Binds, err = binds(node, server, dir); err != nil {
		return "", err
	}
	if err := sandbox.Start(ctx); err != nil {
		return "", fmt.Errorf("systemd cannot start it: %w", err)
	}
	defer sandbox.Stop(context.WithoutCancel(ctx))
	return await(ctx, sandbox)
}

// sweep removes what a rehearsal that was killed left behind.
func sweep() {
	dirs, _ := filepath.Glob(scratchDir + "/rke2-steward-rehearsal-*")
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > 2*limit {
			_ = os.RemoveAll(dir)
		}
	}
}

// isolated points the flags that would reach outside the sandbox at nothing.
func isolated(flags rke2.Flags) rke2.Flags {
	kept := rke2.Flags{{Name: "etcd-servers", Value: "https://127.0.0.1:1"}, {Name: "cert-dir", Value: "/tmp/certs"}}
	for _, flag := range flags {
		switch flag.Name {
		case "etcd-servers", "etcd-servers-overrides", "cert-dir", "advertise-port", "basic-auth-file":
			continue
		case "audit-log-path", "log-file":
			flag.Value = "/tmp/" + flag.Name
		case "bind-address":
			if net.ParseIP(flag.Value) != nil {
				flag.Value = "127.0.0.1"
			}
		}
		kept = append(kept, flag)
	}
	return kept
}

// environment has the extra variables that steer the server itself. Others may be secrets, and any user can read a unit's.
func environment(config rke2.Config) []string {
	env := []string{"HOME=/tmp"}
	for _, pair := range config.Texts("kube-apiserver-extra-env") {
		if strings.HasPrefix(pair, "GODEBUG=") || strings.HasPrefix(pair, "KUBE_FEATURE_") {
			env = append(env, pair)
		}
	}
	return env
}

// binds are the pod's mounts. A file that is not on the disk as the pod would see it comes from a copy in dir.
func binds(node *rke2.Snapshot, server rke2.APIServer, dir string) ([]systemd.Bind, error) {
	// RKE2's own binary is static, but another build may need the host's loader.
	binds := []systemd.Bind{{From: "/lib", To: "/lib"}, {From: "/lib64", To: "/lib64"}}
	for i, mount := range server.Mounts {
		bind := systemd.Bind{From: mount.Host, To: mount.Pod}
		data, planned := node.Files.Planned(mount.Host)
		switch {
		case server.Creates(mount.Host) && mount.Host == rke2.DefaultPodSecurityFile:
			data, planned = node.Version.DefaultPodSecurity(node.Config.CIS()), true
		case server.Creates(mount.Host) && !node.Files.Exists(mount.Host):
			data, planned = []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n"), true
		}
		if planned {
			bind.From = filepath.Join(dir, fmt.Sprint("file", i))
			if err := os.WriteFile(bind.From, data, 0o600); err != nil {
				return nil, fmt.Errorf("cannot write in %s: %w", scratchDir, hostfs.Cause(err))
			}
		}
		binds = append(binds, bind)
	}
	return binds, nil
}

func await(ctx context.Context, sandbox systemd.Sandbox) (refusal string, err error) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); {
		unit, err := systemd.Look(ctx, sandbox.Name)
		if err != nil {
			return "", err
		}
		output, _ := os.ReadFile(sandbox.Output)
		if admissionLoaded.Match(output) {
			return "", nil
		}
		if unit.Stopped() {
			lines := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
			if words, found := rke2.LastError(lines); found {
				return words, nil
			} else if len(lines) > 0 {
				return lines[len(lines)-1], nil
			}
			return "", errors.New("it ended without a word; see `journalctl -u " + sandbox.Name + "`")
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(pollInterval):
		}
	}
	return fmt.Sprintf("it neither loads its admission plugins nor exits within %s", limit), nil
}
