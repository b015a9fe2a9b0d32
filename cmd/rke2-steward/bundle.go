package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/show/bundle"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
)

type bundleReport struct {
	File    string           `json:"file"`
	Has     []string         `json:"has"`
	Missing []bundle.Missing `json:"missing"`
}

func (a *app) bundleCommand() *cobra.Command {
	var path string
	command := &cobra.Command{
		Use: "bundle --file FILE", Short: "Write a .tar.gz for a bug report", Args: cobra.NoArgs,
		Long: `Write a .tar.gz for a bug report: versions, status, findings, history, the config and the
policy, and the end of the logs of the steward, RKE2 and its components. It needs no API server.

Tokens, passwords and keys are masked. Names and addresses are not, so look it over before you share it.`,
		Example: "  rke2-steward bundle --file steward-bundle.tar.gz",
		RunE: func(command *cobra.Command, _ []string) error {
			if path == "" || path == "-" {
				return usageError{errors.New("name the file to write, as in --file steward-bundle.tar.gz")}
			}
			written, err := a.writeBundle(command.Context(), path)
			if err != nil {
				return err
			}
			return report(a, written, written.print, nil)
		},
	}
	command.Flags().StringVarP(&path, "file", "f", "", "write to `FILE`, which must not exist yet")
	return command
}

// writeBundle makes the file first, so that a wrong path costs no wait. Only its owner can read it.
func (a *app) writeBundle(ctx context.Context, path string) (bundleReport, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return bundleReport{}, fmt.Errorf("%s exists, and is not overwritten; give another name", path)
	}
	if err != nil {
		return bundleReport{}, fmt.Errorf("cannot create %s: %w", path, hostfs.Cause(err))
	}
	parts := a.gatherBundle(ctx)
	if err := errors.Join(ctx.Err(), parts.Write(file, secrets, time.Now()), file.Close()); err != nil {
		_ = os.Remove(path) // Half an archive is of no use.
		return bundleReport{}, fmt.Errorf("cannot write %s: %w", path, hostfs.Cause(err))
	}
	return bundleReport{File: path, Has: parts.Names(), Missing: parts.Missing()}, nil
}

// gatherBundle goes on past every error, since a node that needs a bug report is likely to have some.
func (a *app) gatherBundle(ctx context.Context) *bundle.Bundle {
	parts := &bundle.Bundle{}
	a.awaitNode()
	var node *observe.Node
	if found, err := a.engine.Look(ctx); err == nil {
		node = found.Node
		addJSON(parts, "status.json", a.statusReportOf(ctx, found), nil)
		addJSON(parts, "history.json", historyReportOf(node.State), nil)
		revision, err := inspect.Show(node.Run, "")
		addJSON(parts, "revision.json", revision, err)
	} else {
		node = a.engine.Observer.WithoutState(ctx)
		for _, name := range []string{"status.json", "history.json", "revision.json"} {
			parts.Add(name, "", err)
		}
	}
	addJSON(parts, "versions.json", versionsOf(node.Machine), nil)
	addJSON(parts, "check.json", a.checkReportOf(node, inspect.Check(node), false, ""), nil)
	addJSON(parts, "config.json", inspect.Explain(node), nil)
	shownPolicy, err := inspect.ShowPolicy(node)
	parts.Add("steward.yaml", shownPolicy, err)
	registries, _ := node.Registries(node.Base) // What is wrong with them is among the findings.
	parts.Add("registries.txt", registries.Shown(), nil)
	if node.Live && node.Role != rke2.Worker {
		cluster, err := a.clusterIfUp(ctx, node.Link)
		addJSON(parts, "cluster.json", cluster, err)
	}
	screen.Await("reading the logs", "")
	parts.AddLogs(ctx, node.Machine)
	return parts
}

// addJSON adds a report as `-o json` prints it, or else the reason why there is none.
func addJSON[T any](parts *bundle.Bundle, name string, report T, err error) {
	var text strings.Builder
	if err == nil {
		err = writeJSON(&text, report)
	}
	parts.Add(name, text.String(), err)
}

// clusterIfUp does not wait a second time for an API server that has not answered.
func (a *app) clusterIfUp(ctx context.Context, node observe.Link) (clusterReport, error) {
	if node.ClusterErr != nil {
		return clusterReport{}, node.ClusterErr
	}
	return a.readCluster(ctx)
}

type versions struct {
	Time     time.Time `json:"time"`
	Steward  string    `json:"steward"`
	Go       string    `json:"go"`
	Arch     string    `json:"arch"`
	Role     rke2.Role `json:"role"`
	RKE2     string    `json:"rke2Installed"`
	Running  string    `json:"rke2Running"`
	System   string    `json:"system"`
	Kernel   string    `json:"kernel"`
	SELinux  string    `json:"selinuxEnforcing"`
	IsOfTree bool      `json:"tree"`
}

func versionsOf(node observe.Machine) versions {
	read := func(path string) string { return strings.TrimSpace(string(node.FS.Read(path).Data)) }
	_, system, _ := strings.Cut(read("/etc/os-release"), "PRETTY_NAME=")
	system, _, _ = strings.Cut(system, "\n")
	return versions{
		Time:     node.Now,
		Steward:  buildVersion(),
		Go:       runtime.Version(),
		Arch:     runtime.GOARCH,
		Role:     node.Role,
		RKE2:     node.Version.String(),
		Running:  node.RunningVersion().String(),
		System:   strings.Trim(system, `"`),
		Kernel:   read("/proc/sys/kernel/osrelease"),
		SELinux:  read("/sys/fs/selinux/enforce"),
		IsOfTree: !node.Live,
	}
}

func (r bundleReport) print() {
	for _, missing := range r.Missing {
		printLine("left out: %s: %s", missing.Name, missing.Reason)
	}
	printLine("Wrote %s, with %s. Secrets are masked, but names and addresses are not, so look it over before you share it.",
		r.File, count(len(r.Has), "file"))
}
