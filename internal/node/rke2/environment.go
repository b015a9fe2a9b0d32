package rke2

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
)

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
