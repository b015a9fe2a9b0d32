package main

import (
	"fmt"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
)

// enforcement is what the node enforces now. A folder of a repository is no node, so there it is what the policy would bring.
func (a *app) enforcement(node *observe.Node) inspect.Enforcement {
	if a.configDir != "" {
		return inspect.EnforcedByPolicy(node)
	}
	return inspect.Enforced(node)
}

func (a *app) printEnforcement(enforced inspect.Enforcement) {
	switch {
	case enforced.Basis == inspect.NoAPIServer:
		fmt.Fprint(stdout, "This node has no API server. Pod Security, plugins and auditing are up to the servers that have one.\n\n")
		return
	case enforced.Basis == inspect.OfRunning:
		printLine("This server enforces now:")
	case enforced.Basis == inspect.OfPolicy:
		printLine("With this policy, the server would enforce:")
	case enforced.Unseen != "":
		fmt.Fprintf(stdout, "It is not known which API server runs, since %s.\nBy RKE2's config, it would enforce:\n", enforced.Unseen)
	case a.isLive():
		printLine("No API server was found running from this node's manifest. By RKE2's config, it would enforce:")
	default:
		printLine("By RKE2's config, this server would enforce:")
	}
	printTable(rowsOf(enforced))
	fmt.Fprintln(stdout)
}

func rowsOf(enforced inspect.Enforcement) (rows [][]string) {
	add := func(title string, names ...inspect.SettingName) {
		for _, setting := range enforced.Named(names...) {
			rows = append(rows, []string{"  " + title, describeSetting(setting)})
			title = ""
		}
	}
	add("Pod Security", inspect.PodSecurityOff, inspect.PodSecurityUnknown, inspect.EnforceLevel, inspect.WarnLevel, inspect.AuditLevel, inspect.OwnLevel)
	exemptions := []inspect.SettingName{inspect.ExemptNamespaces, inspect.ExemptUsernames, inspect.ExemptRuntimeClasses}
	add("Exempt", exemptions...)
	if enforced.Named(inspect.EnforceLevel) != nil && enforced.Named(exemptions...) == nil {
		rows = append(rows, []string{"  Exempt", "nothing"})
	}
	if enforced.Named(inspect.EnabledPlugins, inspect.DisabledPlugins) != nil {
		rows = append(rows, []string{"  Plugins", "those that Kubernetes turns on by itself"})
		add("", inspect.EnabledPlugins, inspect.DisabledPlugins)
	}
	add("Rules", inspect.Rules)
	add("Audit log", inspect.AuditLog, inspect.AuditLogOff, inspect.AuditLogUnknown)
	return rows
}

var settingFormats = map[inspect.SettingName]string{
	inspect.EnforceLevel:         "%s",
	inspect.WarnLevel:            "warns of pods that do not meet %s",
	inspect.AuditLevel:           "marks pods that do not meet %s, for the audit log",
	inspect.OwnLevel:             " in %s",
	inspect.PodSecurityOff:       "off, since %s",
	inspect.PodSecurityUnknown:   "not known, since %s",
	inspect.ExemptNamespaces:     "%s",
	inspect.ExemptUsernames:      "as users, %s",
	inspect.ExemptRuntimeClasses: "as runtime classes, %s",
	inspect.EnabledPlugins:       "and %s",
	inspect.DisabledPlugins:      "but not %s",
	inspect.Rules:                "%s",
	inspect.AuditLog:             "on, to %s",
	inspect.AuditLogOff:          "off, since %s",
	inspect.AuditLogUnknown:      "not known, since %s",
}

func describeSetting(setting inspect.Setting) string {
	text := setting.Level + fmt.Sprintf(settingFormats[setting.Name], finding.Some(setting.Values))
	if setting.Name == inspect.EnforceLevel && setting.Values[0] == "privileged" {
		text += ", which refuses no pod"
	}
	if setting.Source != "" {
		text += " (" + setting.Source + ")"
	}
	return text
}
