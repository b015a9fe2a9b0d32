// Package standin does on a lab node what rke2 does on a real one, traps
// included. It shares no code with the product, so that each tests the other,
// and it is never made kinder to let a test pass.
package standin

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v2"
)

// Flags holds every value given for each flag, in order.
type Flags map[string][]string

func (f Flags) last(name, fallback string) string {
	if values := f[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return fallback
}

func (f Flags) on(name string) bool { return f.last(name, "") == "true" }

var flagVariables = map[string]string{
	"pod-security-admission-config-file": "RKE2_POD_SECURITY_ADMISSION_CONFIG_FILE",
	"profile":                            "RKE2_CIS_PROFILE",
	"audit-policy-file":                  "RKE2_AUDIT_POLICY_FILE",
	"kube-apiserver-extra-mount":         "RKE2_KUBE_APISERVER_EXTRA_MOUNT",
	"kube-apiserver-extra-env":           "RKE2_KUBE_APISERVER_EXTRA_ENV",
	"data-dir":                           "RKE2_DATA_DIR",
}

// loadFlags puts the files' flags ahead of the command line's, with the environment as a fallback.
func loadFlags(args []string) (Flags, error) {
	commandLine := Flags{}
	for i := 0; i < len(args); i++ {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if !hasValue {
			value = "true"
			if i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
				i++
				value = args[i]
			}
		}
		commandLine[name] = append(commandLine[name], value)
	}
	candidates := slices.Concat([]string{os.Getenv("RKE2_CONFIG_FILE")}, commandLine["config"], commandLine["c"],
		[]string{"/etc/rancher/rke2/config.yaml"})
	flags, err := ReadConfig(candidates[slices.IndexFunc(candidates, func(s string) bool { return s != "" })])
	if err != nil {
		return nil, err
	}
	for name, values := range commandLine {
		flags[name] = append(flags[name], values...)
	}
	for name, variable := range flagVariables {
		if value := os.Getenv(variable); value != "" && len(flags[name]) == 0 {
			flags[name] = []string{value}
		}
	}
	return flags, nil
}

// ReadConfig merges a config file and its drop-ins into flags.
func ReadConfig(main string) (Flags, error) {
	var files []string
	if _, err := os.Stat(main); err == nil {
		files = append(files, main)
	}
	entries, err := os.ReadDir(main + ".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if ext := strings.ToLower(filepath.Ext(entry.Name())); !entry.IsDir() && (ext == ".yaml" || ext == ".yml") {
			files = append(files, filepath.Join(main+".d", entry.Name()))
		}
	}

	merged := map[string]any{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			return Flags{}, nil // RKE2 takes this for "there is no config" and says nothing.
		} else if err != nil {
			return nil, err
		}
		var items yaml.MapSlice
		if err := yaml.Unmarshal(data, &items); err != nil {
			return nil, err
		}
		for _, item := range items {
			key, appends := strings.CutSuffix(text(item.Key), "+")
			if earlier, seen := merged[key]; seen && appends {
				merged[key] = slices.Concat(asList(earlier), asList(item.Value))
			} else {
				merged[key] = item.Value
			}
		}
	}

	flags := Flags{}
	for key, value := range merged {
		list, isList := value.([]any)
		if !isList {
			list = []any{value}
		}
		for _, item := range list {
			flags[key] = append(flags[key], text(item))
		}
	}
	return flags, nil
}

func asList(value any) []any {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		return value
	}
	return []any{value}
}

func text(value any) string {
	if list, isList := value.([]any); isList {
		value = nil
		if len(list) > 0 {
			value = list[0]
		}
	}
	if value == nil {
		return ""
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

// componentArgs lays the user's items over a component's defaults, sorted by name.
func componentArgs(defaults map[string]string, items []string) []string {
	values := map[string][]string{}
	for _, item := range items {
		name, value, hasValue := strings.Cut(strings.TrimPrefix(item, "--"), "=")
		if !hasValue {
			value = "true"
		}
		bare := strings.TrimRight(name, "+-")
		if fallback, has := defaults[bare]; has && name != bare && len(values[bare]) == 0 {
			values[bare] = []string{fallback}
		}
		if strings.HasSuffix(name, "-") {
			values[bare] = append([]string{value}, values[bare]...)
		} else {
			values[bare] = append(values[bare], value)
		}
	}
	var names, args []string
	for name, value := range defaults {
		if len(values[name]) == 0 {
			values[name] = []string{value}
		}
	}
	for name := range values {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		for _, value := range values[name] {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}
