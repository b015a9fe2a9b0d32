package rke2

import (
	"bytes"
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	unitfile "github.com/coreos/go-systemd/v22/unit"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
)

// The two units of RKE2.
const (
	ServerUnit = "rke2-server.service"
	AgentUnit  = "rke2-agent.service"
)

// unitDirs are where systemd looks for units, the strongest first.
var unitDirs = []string{
	"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/lib/systemd/system", "/usr/lib/systemd/system",
}

// Unit is what RKE2's systemd unit adds to its config.
type Unit struct {
	Name      string
	Installed bool   // it has a unit file, even a masked one
	Binary    string // empty if no unit file was found
	Args      []Entry
	Env       map[string]Value
	EnvFiles  []string
}

// unitOf picks the role from what is enabled, and failing that from what RKE2 has left on the disk.
func unitOf(files *hostfs.View) string {
	enabled := func(name string) bool {
		link := files.Stat("/etc/systemd/system/multi-user.target.wants/" + name)
		return link.Symlink || !link.Missing()
	}
	ranAsAgent := files.Exists(defaultDataDir+"/agent/kubelet.kubeconfig") && !files.Exists(defaultDataDir+"/server/tls")
	if !enabled(ServerUnit) && (enabled(AgentUnit) || ranAsAgent) {
		return AgentUnit
	}
	return ServerUnit
}

// commentLine matches what systemd drops before it joins continued lines. The parser that we use would join a comment too.
var commentLine = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)

func readUnit(files *hostfs.View, name string) Unit {
	unit := Unit{Name: name, Env: map[string]Value{}}
	short := strings.TrimSuffix(name, ".service")
	main, dropIns := unitFiles(files, name)
	if main == "" { // a tree of config files alone
		unit.EnvFiles = []string{
			"/etc/default/" + short, "/etc/sysconfig/" + short,
			"/usr/local/lib/systemd/system/" + short + ".env", "/usr/lib/systemd/system/" + short + ".env",
		}
	} else {
		unit.Installed = true
		dropIns = append([]string{main}, dropIns...)
	}

	var command Value
	for _, path := range dropIns {
		data := lineend.ToLF(files.Read(path).Data)
		withoutComments := commentLine.ReplaceAll(data, nil)
		withBlankComments := commentLine.ReplaceAll(data, []byte("\n"))
		options, _ := unitfile.DeserializeOptions(bytes.NewReader(withoutComments)) // systemd, too, uses what it can
		for _, option := range options {
			if option.Section != "Service" {
				continue
			}
			text := strings.NewReplacer("%N", short, "%n", name, "%p", short, "%%", "%", "\\\n", " ").Replace(option.Value)
			value := textAt(text, finding.Place{File: path, Line: lineOf(withBlankComments, option.Name+"="+option.Value)})
			if option.Name == "ExecStart" {
				command = value
			}
			unit.setEnvironment(option.Name, value)
		}
	}
	for _, path := range unit.EnvFiles {
		maps.Copy(unit.Env, parseEnvFile(files.Read(path)))
	}
	unit.setCommand(command)
	return unit
}

func unitFiles(files *hostfs.View, name string) (main string, dropIns []string) {
	byName := map[string]string{}
	for _, dir := range slices.Backward(unitDirs) {
		if path := filepath.Join(dir, name); files.Exists(path) {
			main = path
		}
		entries, _ := files.List(filepath.Join(dir, name+".d"))
		for _, entry := range entries {
			if strings.HasSuffix(entry.Name, ".conf") {
				byName[entry.Name] = filepath.Join(dir, name+".d", entry.Name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		dropIns = append(dropIns, byName[name])
	}
	return main, dropIns
}

// lineOf finds where a setting begins. It looks only for the first line, since a comment may stand between continued ones.
func lineOf(data []byte, text string) int {
	first, _, _ := strings.Cut(text, "\n")
	before, _, found := bytes.Cut(data, []byte(first))
	if !found {
		return 0
	}
	return bytes.Count(before, []byte("\n")) + 1
}

func (u *Unit) setCommand(command Value) {
	var words []string
	for _, word := range splitWords(strings.TrimLeft(command.Text, "-@:+!")) {
		if name, whole := strings.CutPrefix(word, "$"); whole && !strings.HasPrefix(name, "{") {
			words = append(words, splitWords(u.Env[name].Text)...)
			continue
		}
		for name, value := range u.Env {
			word = strings.ReplaceAll(word, "${"+name+"}", value.Text)
		}
		words = append(words, word)
	}
	for i := 0; i < len(words); i++ {
		if i == 0 {
			u.Binary = words[0]
		}
		if !strings.HasPrefix(words[i], "-") {
			continue
		}
		key, text, hasText := strings.Cut(strings.TrimLeft(words[i], "-"), "=")
		key = cmp.Or(shortKeys[key], key)
		if !hasText && TypeOf(key) == BoolKey {
			text = "true"
		} else if !hasText && i+1 < len(words) {
			i++
			text = words[i]
		}
		u.Args = append(u.Args, Entry{Key: key, Written: key, Place: command.Place, Values: []Value{textAt(text, command.Place)}})
	}
}

// HasArg reports whether a key is given on RKE2's command line.
func (u Unit) HasArg(key string) bool {
	return slices.ContainsFunc(u.Args, func(arg Entry) bool { return arg.Key == key })
}

// configPath is the main config file. The variable beats the flag.
func (u Unit) configPath() string {
	path := u.Env["RKE2_CONFIG_FILE"].Text
	for _, arg := range u.Args {
		if arg.Key == "config" {
			path = cmp.Or(path, arg.Values[0].Text)
		}
	}
	return filepath.Join("/", cmp.Or(path, DefaultConfigFile))
}

func (u *Unit) setEnvironment(option string, value Value) {
	switch {
	case option == "EnvironmentFile" && value.Text == "":
		u.EnvFiles = nil
	case option == "EnvironmentFile":
		u.EnvFiles = append(u.EnvFiles, strings.TrimPrefix(value.Text, "-"))
	case option == "Environment" && value.Text == "":
		clear(u.Env)
	case option == "Environment":
		for _, word := range splitWords(value.Text) {
			if name, text, ok := strings.Cut(word, "="); ok {
				u.Env[name] = textAt(text, value.Place)
			}
		}
	}
}

// parseEnvFile follows systemd, not the shell: `export NAME=value` sets nothing.
func parseEnvFile(file hostfs.File) map[string]Value {
	env := map[string]Value{}
	lines := lineend.Split(string(file.Data))
	for i := 0; i < len(lines); i++ {
		line, place := strings.TrimSpace(lines[i]), finding.Place{File: file.Path, Line: i + 1}
		for strings.HasSuffix(line, `\`) && i+1 < len(lines) {
			i++
			line = strings.TrimSuffix(line, `\`) + lines[i]
		}
		name, text, ok := strings.Cut(line, "=")
		if name, text = strings.TrimSpace(name), strings.TrimSpace(text); ok && !strings.ContainsAny(name, "#; \t") {
			if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
				text = strings.Join(splitWords(text), " ")
			}
			env[name] = textAt(text, place)
		}
	}
	return env
}

// splitWords splits at spaces outside quotes.
func splitWords(text string) []string {
	var words []string
	var word strings.Builder
	var quote rune
	begun, escaped := false, false
	for _, r := range text + " " {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			begun, escaped = true, true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			begun, quote = true, r
		case quote != 0 || r != ' ' && r != '\t':
			begun = true
			word.WriteRune(r)
		case begun:
			words, begun = append(words, word.String()), false
			word.Reset()
		}
	}
	return words
}
