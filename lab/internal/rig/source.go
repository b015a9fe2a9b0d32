package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// No package has the newest releases, so the lab builds them as Go tools, from their modules.
const (
	etcdVersion       = "v3.6.17"
	containerdVersion = "v2.2.10"
)

// recipe says how to build the commands of one Go module.
type recipe struct {
	module, version string
	commands        map[string]string // each program's package, below the module, by the program's name
	replacements    []string          // lines of go.mod
	tags, ldflags   string
}

// build leaves the programs in dir/bin. It works in a module of its own, since `go install` refuses one that has replacements.
func (r recipe) build(ctx context.Context, dir string) error {
	goMod := fmt.Sprintf("module scratch\n\ngo 1.26.0\n\nrequire %s %s\n%s", r.module, r.version, strings.Join(r.replacements, "\n"))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod+"\n"), 0o644); err != nil {
		return err
	}
	for name, path := range r.commands {
		// Leaving out the debug information saves a fifth of the time.
		build := goCommand(ctx, dir, "build", "-mod=mod", "-trimpath", "-tags="+r.tags, "-gcflags=all=-dwarf=false",
			"-ldflags=-s -w "+r.ldflags, "-o", filepath.Join("bin", name), r.module+path)
		if _, err := output(build); err != nil {
			return err
		}
	}
	return nil
}

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "go", args...)
	command.Dir = dir
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false", "GOWORK=off")
	return command
}

// buildKubernetes builds the six programs of a release, such as 1.36.3.
func buildKubernetes(ctx context.Context, release, dir string) error {
	r := recipe{module: "k8s.io/kubernetes", version: "v" + release, commands: map[string]string{}}
	for _, name := range kubernetesPrograms {
		r.commands[name] = "/cmd/" + name
	}
	staged, err := stagedModules(ctx, r.module+"@"+r.version)
	if err != nil {
		return err
	}
	minorAndPatch := strings.TrimPrefix(release, "1.")
	for _, module := range staged {
		r.replacements = append(r.replacements, fmt.Sprintf("replace %[1]s => %[1]s v0.%[2]s", module, minorAndPatch))
	}
	minor, _, _ := strings.Cut(minorAndPatch, ".")
	for _, stamped := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		r.ldflags += fmt.Sprintf(" -X %[1]s.gitVersion=%[2]s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s", stamped, r.version, minor)
	}
	return r.build(ctx, dir)
}

// stagedModules lists the modules that Kubernetes takes from its own tree. Each is also published by itself.
func stagedModules(ctx context.Context, kubernetes string) ([]string, error) {
	var downloaded struct{ GoMod string }
	if err := askGo(ctx, &downloaded, "mod", "download", "-json", kubernetes); err != nil {
		return nil, err
	}
	var goMod struct {
		Replace []struct{ Old struct{ Path string } }
	}
	if err := askGo(ctx, &goMod, "mod", "edit", "-json", downloaded.GoMod); err != nil {
		return nil, err
	}
	var modules []string
	for _, replacement := range goMod.Replace {
		modules = append(modules, replacement.Old.Path)
	}
	return modules, nil
}

func askGo[T any](ctx context.Context, answer *T, args ...string) error {
	printed, err := goCommand(ctx, os.TempDir(), args...).Output()
	if err != nil {
		return fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, printed)
	}
	return json.Unmarshal(printed, answer)
}

// built returns the folder with a recipe's programs, and builds them the first time.
func (l Lab) built(ctx context.Context, name string, r recipe) (string, error) {
	dir, err := cached(name+"-"+r.version, func(dir string) error {
		l.say("building %s %s", name, r.version)
		return r.build(ctx, dir)
	})
	return filepath.Join(dir, "bin"), err
}

func (l Lab) newEtcd(ctx context.Context) (string, error) {
	return l.built(ctx, "etcd", recipe{
		module:   "go.etcd.io/etcd/server/v3",
		version:  etcdVersion,
		commands: map[string]string{"etcd": ""},
	})
}

func (l Lab) newContainerd(ctx context.Context) (string, error) {
	return l.built(ctx, "containerd", recipe{
		module:  "github.com/containerd/containerd/v2",
		version: containerdVersion,
		tags:    "no_btrfs",
		commands: map[string]string{
			"containerd":              "/cmd/containerd",
			"containerd-shim-runc-v2": "/cmd/containerd-shim-runc-v2",
			"ctr":                     "/cmd/ctr",
		},
	})
}
