package policy

import (
	"fmt"
	"strings"
	"testing"
)

func namespacesOf(entries string) string {
	return "namespaces:\n  " + strings.ReplaceAll(entries, "\n", "\n  ") + "\n"
}

func TestMistakesInNamespacesAreNamed(t *testing.T) {
	for entries, want := range map[string]string{
		"team-*: {podSecurity: baseline}\n'*-prod': {podSecurity: restricted}": "both match names such as team-xx-prod, and they give enforce as baseline and as restricted",
		"team-*: {nodeSelector: env=a}\n'*-prod': {nodeSelector: env=b}":       `they give nodeSelector as "env=a" and as "env=b"`,
		"team-*: {podSecurity: baseline}\n'*-prod': {}":                        "one of them is empty",
		"team-*: {allowedSelectors: env=a}":                                    "a pattern cannot have allowedSelectors",
		"kube-*: {podSecurity: baseline}":                                      "matches only system namespaces",
		"cattle-fleet-*: {podSecurity: baseline}":                              "matches only system namespaces",
		"team-?: {podSecurity: baseline}":                                      "is not a namespace name or a pattern",
		"team-.*: {podSecurity: baseline}":                                     "is not a namespace name or a pattern",
		"team-**: {podSecurity: baseline}":                                     "is not a namespace name or a pattern",
		"Team-*: {podSecurity: baseline}":                                      "is not a namespace name or a pattern",
		"*-prod: {podSecurity: baseline}":                                      "quote a key",
		"*: {podSecurity: baseline}":                                           "quote a key",
		"team-*:":                                                              "has no value",
		"a: {podSecurity: {}}":                                                 "podSecurity has no level",
		"a: {podSecurity: {enforce: }}":                                        "has no value",
		"a: {podSecurity: {warning: baseline}}":                                "use one of audit, enforce, warn",
		"a: {podSecurity: {warn: restrictd}}":                                  "did you mean restricted?",
		"a: {podSecurity: [baseline]}":                                         "podSecurity",
		"a: {warn: restricted}":                                                "podSecurity.warn",
	} {
		p, findings := Decode("p.yaml", []byte(namespacesOf(entries)))
		if p != nil || len(findings) != 1 || !strings.Contains(findings[0].Message+"; "+findings[0].Fix, want) {
			t.Errorf("%q gives %v, want %q", entries, findings, want)
		}
	}
}

func TestPatternsMayOverlapIfOneWinsOrTheyAgree(t *testing.T) {
	for _, entries := range []string{
		"team-*: {podSecurity: baseline}\nteam-*-prod: {podSecurity: restricted}\n'*': {podSecurity: privileged}",
		"team-*: {podSecurity: baseline}\nteam-lab-*: {}",
		"team-*: {podSecurity: baseline}\n'*-prod': {podSecurity: {enforce: baseline, warn: restricted}}",
		"team-*: {podSecurity: baseline}\n'*-prod': {nodeSelector: env=prod}",
		"team-*: {podSecurity: baseline}\napp-*: {podSecurity: restricted}",
	} {
		if p, findings := Decode("p.yaml", []byte(namespacesOf(entries))); p == nil {
			t.Errorf("%q gives %v", entries, findings)
		}
	}
}

func TestTooManyPatternsAreRefused(t *testing.T) {
	var entries []string
	for i := range 1001 {
		entries = append(entries, fmt.Sprintf("t%d-*: {podSecurity: baseline}", i))
	}
	if p, findings := Decode("p.yaml", []byte(namespacesOf(strings.Join(entries, "\n")))); p != nil || findings[0].Code != "input-too-large" {
		t.Error(findings)
	}
}

func TestTheShortFormIsTheEnforcedLevel(t *testing.T) {
	short := namespacesOf("a: {podSecurity: 'baseline:v1.30'}")
	for text, isSame := range map[string]bool{
		namespacesOf("a: {podSecurity: {enforce: 'Baseline:1.30'}}"): true,
		short + "namespaceDrift: report\n":                           true,
		short + "namespaceDrift: Restore\n":                          false,
		namespacesOf("a: {podSecurity: {warn: 'baseline:v1.30'}}"):   false,
		namespacesOf("a: {podSecurity: {audit: 'baseline:v1.30'}}"):  false,
		namespacesOf("a*: {podSecurity: 'baseline:v1.30'}"):          false,
	} {
		if (digestOf(t, text) == digestOf(t, short)) != isSame {
			t.Errorf("%q means the same as the short form: %v", text, !isSame)
		}
	}
}
