package protection

import (
	"maps"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Some settings can be given as a flag or in a file. Both are put as flags here, so that they compare.

func apiServerSettings(server rke2.APIServer) rke2.Reading {
	reading := rke2.KubeAPIServer.Read(server.Flags)
	fileOf := func(flag string) (doc yamldoc.Node, isNamed bool) {
		path := reading.Text(flag)
		if path == "" {
			return yamldoc.Node{}, false
		}
		parsed, _ := yamldoc.Parse(path, server.Read(path).Data) // A file with mistakes is reported elsewhere.
		return parsed.Node, true
	}
	if file, isNamed := fileOf(authn.FlagFile); isNamed && reading[authn.FlagAnonymous] == nil {
		anonymous := file.Get("anonymous")
		isOn := anonymous.Kind == yamldoc.Null || anonymous.Get("enabled").Value() == true
		reading[authn.FlagAnonymous] = rke2.Flags{{Value: strconv.FormatBool(isOn), Place: anonymous.Place}}
	}
	if file, isNamed := fileOf("authorization-config"); isNamed {
		var modes rke2.Flags
		for _, authorizer := range file.Get("authorizers").Items {
			modes = append(modes, rke2.Flag{Value: authorizer.Get("type").Text, Place: authorizer.Place})
		}
		reading[flagAuthorization] = modes
	}
	return reading
}

// kubeletFields are the fields of the kubelet's config that a guard is about, by their flags.
var kubeletFields = map[string]string{
	authn.FlagAnonymous:       "authentication.anonymous.enabled",
	flagAuthorization:         "authorization.mode",
	"read-only-port":          "readOnlyPort",
	"protect-kernel-defaults": "protectKernelDefaults",
	"seccomp-default":         "seccompDefault",
	flagTLSVersion:            "tlsMinVersion",
	flagCiphers:               "tlsCipherSuites",
}

// kubeletSettings lays the kubelet's flags over its files, and those over RKE2's own key.
func kubeletSettings(node *rke2.Snapshot) rke2.Reading {
	protects := node.Config.CIS() || node.Config.On("protect-kernel-defaults")
	reading := rke2.Reading{"protect-kernel-defaults": {{Value: strconv.FormatBool(protects)}}}
	setup := node.Kubelet()
	for _, file := range setup.Files() {
		if !file.IsRead() || file.IsGenerated {
			continue
		}
		doc, _ := yamldoc.Parse(file.Path, node.Files.Read(file.Path).Data)
		for flag, field := range kubeletFields {
			if value := doc.Get(strings.Split(field, ".")...); value.Kind != yamldoc.Null {
				reading[flag] = asFlags(value)
			}
		}
	}
	maps.Copy(reading, rke2.Kubelet.Read(setup.Flags.AsPassed()))
	return reading
}

func asFlags(field yamldoc.Node) rke2.Flags {
	var flags rke2.Flags
	for _, element := range field.Elements() {
		text := element.Text
		if isOn, isBoolean := element.Value().(bool); isBoolean {
			text = strconv.FormatBool(isOn)
		}
		flags = append(flags, rke2.Flag{Value: text, Place: element.Place})
	}
	return flags
}
