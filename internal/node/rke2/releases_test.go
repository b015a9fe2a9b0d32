package rke2

import (
	"fmt"
	"strings"
	"testing"
)

func TestWhichReleasesHaveABehaviour(t *testing.T) {
	for behaviour, c := range map[Behaviour]struct{ with, without string }{
		TypesMounts:               {"1.27.13 1.28.9 1.29.4 1.30.0 unknown", "1.25.16 1.26.15 1.27.12 1.28.8 1.29.3"},
		CarriesMountTypeOver:      {"1.27.16 1.28.15 1.29.12 1.30.0 1.30.8 1.31.4 1.32.0", "1.26.15 1.29.3 1.29.13 1.30.9 1.31.5 1.32.1 1.33.0 unknown"},
		YieldsToAuthFiles:         {"1.31.10 1.32.6 1.33.2 1.34.1 1.32", "1.30.14 1.31.9 1.32.5 1.33.1"},
		HeedsAuditLogPath:         {"1.25.9 1.26.4 1.27.1", "1.25.8 1.26.3"},
		OmitsAuditLogPath:         {"1.25.10 1.25.11 1.26.6 1.27.2 1.27.3", "1.25.9 1.25.12 1.26.7 1.27.1 1.27.4 1.28.1"},
		AcceptsCIS123Profile:      {"1.25.0 1.29.15", "1.30.0 1.34.1"},
		ExemptsCISOperator:        {"1.25.0 1.32.13+rke2r2 1.33.9", "1.33.10 1.36.0"},
		ExemptsComplianceOperator: {"1.32.13+rke2r2 1.33.10 1.36.0", "1.31.14 1.32.13+rke2r1 1.35.2"},
	} {
		for want, releases := range map[bool]string{true: c.with, false: c.without} {
			for release := range strings.FieldsSeq(releases) {
				if version, _ := ParseVersion(release); version.Has(behaviour) != want {
					t.Errorf("%s has behaviour %d: %t", release, behaviour, !want)
				}
			}
		}
	}
}

func TestTheFirstItemDecidesWhetherADefaultStays(t *testing.T) {
	for items, want := range map[string]string{
		"a=1": "[--a=1]", "a+=1": "[--a=0 --a=1]", "a-=1": "[--a=1 --a=0]", "a+=1, a=2": "[--a=0 --a=1 --a=2]", "a=1, a-=2": "[--a=2 --a=1]",
	} {
		flags := snapshot(t, "", files{"config.yaml": "kube-apiserver-arg: [" + items + "]"}).Config.Flags(KeyAPIServerArg)
		if got := fmt.Sprint(flags.over(map[string]string{"a": "0"}).Args()); got != want {
			t.Errorf("%s gives %s, want %s", items, got, want)
		}
	}
}

func TestRKE2sOwnValueComesBackWhenAnItemGoes(t *testing.T) {
	const manifest = "/var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml"
	for _, c := range []struct{ name, base, item, running, want string }{
		{"advertise-address", "node-ip: 192.0.2.7,2001:db8::7", "=192.0.2.9", "=192.0.2.9", "[192.0.2.7]"},
		{"advertise-address", "node-ip: 192.0.2.7\nnode-external-ip: 192.0.2.8", "=192.0.2.9", "=192.0.2.9", "[192.0.2.8]"},
		{"advertise-address", "", "=192.0.2.9", "=192.0.2.9", "[]"},
		{"service-account-issuer", "", "-=https://new", "=https://new, --service-account-issuer=https://own", "[https://own]"},
	} {
		running := "spec: {containers: [{args: [--" + c.name + c.running + "]}]}"
		loaded := snapshot(t, "", files{"config.yaml": c.base + "\nkube-apiserver-arg: " + c.name + c.item})
		after := snapshot(t, "", files{"config.yaml": c.base, manifest: running})
		if got := fmt.Sprint(after.WholeAPIServer(after.Config, loaded.Config).Flags.All(c.name).Values()); got != c.want {
			t.Errorf("%s over %q: %s, want %s", c.name, c.base, got, c.want)
		}
	}
}
