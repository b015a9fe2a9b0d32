package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// target is the node that a command works on, as its flags name it. With none, it is this machine.
type target struct {
	root, configDir string
	version, role   string
	previous, node  string
}

// unitOfRole has the values of --role, which are RKE2's own subcommands.
var unitOfRole = map[string]string{"server": rke2.ServerUnit, "agent": rke2.AgentUnit}

// addConfigDirFlags is for the commands that only read.
func (t *target) addConfigDirFlags(command *cobra.Command) {
	command.Flags().StringVar(&t.configDir, "config-dir", "", "read `DIR` as "+rke2.ConfigDir+", as in a Git repository: no node is needed")
	command.Flags().StringVar(&t.role, "role", "", "with --config-dir, whether the files are for a `server` (the default) or an agent")
	command.Flags().StringVar(&t.previous, "previous", "", "with --config-dir, take the policy in `FILE` to be in force, and compare with that")
}

func (t *target) isLive() bool { return t.root == "" && t.configDir == "" }

func (t *target) newEngine() (*change.Engine, error) {
	engine, err := t.engineForFiles()
	if err != nil {
		return nil, err
	}
	if t.version != "" {
		if engine.Observer.Version, err = rke2.ParseVersion(t.version); err != nil {
			return nil, err
		}
	}
	engine.Observer.Unit = unitOfRole[t.role]
	engine.Observer.NodeName = t.node
	switch {
	case t.node != "" && t.isLive():
		return nil, errors.New("--node goes with --root or --config-dir; a node knows its own name")
	case t.role != "" && t.configDir == "":
		return nil, errors.New("--role goes with --config-dir; a node shows its own role")
	case t.role != "" && engine.Observer.Unit == "":
		return nil, fmt.Errorf("--role is server or agent, not %q", t.role)
	case t.previous != "" && t.configDir == "":
		return nil, errors.New("--previous goes with --config-dir; a node knows its own policy in force")
	}
	engine.Observer.Previous, err = readDraft(t.previous)
	return engine, err
}

func (t *target) engineForFiles() (*change.Engine, error) {
	if t.isLive() {
		return change.ForMachine(), nil
	}
	root, err := folderOf("--root", t.root)
	if err != nil {
		return nil, err
	}
	if t.configDir == "" {
		return change.ForTree(root), nil
	}
	graft := hostfs.Graft{At: rke2.ConfigDir}
	if root != "" {
		graft.Rest = hostfs.New(root)
	}
	graft.Dir, err = folderOf("--config-dir", t.configDir)
	return change.ForReading(graft), err
}

// folderOf returns the absolute path of a flag's folder, or "" if the flag is not given.
func folderOf(flag, path string) (string, error) {
	if path == "" {
		return "", nil
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s %s is not a folder", flag, path)
	}
	return filepath.Abs(path)
}

// needLive refuses --root, for what only a running node can do.
func (t *target) needLive(what string) error {
	if !t.isLive() {
		return usageError{fmt.Errorf("%s needs a running node, and not a tree of files", what)}
	}
	return nil
}

// spell gives a command as it is to be typed for the same node. Without the flags, advice on a tree would act on this machine.
func (t *target) spell(command string) string {
	words := []string{"rke2-steward", command}
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, shellWord(value))
		}
	}
	add("--root", t.root)
	add("--config-dir", t.configDir)
	add("--role", t.role)
	add("--node", t.node)
	add("--previous", t.previous)
	if !t.isLive() {
		add("--rke2-version", t.version)
	}
	return "`" + strings.Join(words, " ") + "`"
}

var needsNoQuotes = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func shellWord(text string) string {
	if needsNoQuotes.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
